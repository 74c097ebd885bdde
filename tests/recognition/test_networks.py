"""A pretrained network under the recognizers' head."""

import pickle

import numpy as np
import pytest
from networks import build_convolving_network, build_flattening_network, write_network
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_portraits, make_views
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

import elmsight as es
from elmsight.features.onnx.extractor import ONNXFeatures

pytestmark = pytest.mark.filterwarnings("ignore:.* gets pixels from 0 to 1")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return write_network(
        build_convolving_network(), tmp_path_factory.mktemp("network"), "TINY.ONNX"
    )


@pytest.fixture(scope="module")
def model(network):
    return es.ObjectRecognizer(random_state=0, features=network).fit(*make_views(35, [0, 1], 3))


def test_the_network_is_one_more_block_beside_the_defaults(model, network):
    images, labels = make_views(45, [0, 1], 3)
    default = es.ObjectRecognizer(random_state=0).fit(images[:1], "box")
    parts = default.features_, ONNXFeatures(network).fit()
    assert list(model.features_.blocks_) == ["colour", "texture", "edges", "shape", "network"]
    expected = np.hstack([part.transform(images) for part in parts])
    assert_allclose(model.features_.transform(images), expected, atol=1e-6)
    assert_array_equal(model.predict(images), labels)


def test_a_pickle_predicts_the_same_and_a_clone_has_the_same_network(model, network):
    images = make_views(45, [0, 1], 2)[0]
    assert pickle.loads(pickle.dumps(model)).identify(images) == model.identify(images)
    assert clone(model).features == network


def test_a_face_network_repositions_the_patterns(tmp_path):
    features = ONNXFeatures(write_network(build_flattening_network(), tmp_path), mean=0.4)
    model = es.FaceRecognizer(features=features).fit(*make_portraits(0))
    assert model.features_.blocks_ == {"network": 768}
    assert model.score(*make_portraits(1)) == 1
    assert not hasattr(features, "width_")


def test_depth_alone_is_refused(network):
    frames, labels = make_views(35, [0, 1], 1)
    with pytest.raises(ValueError, match="no color, which the network needs"):
        es.ObjectRecognizer(features=network).fit([es.Frame(depth=f.depth) for f in frames], labels)


@pytest.mark.parametrize("n_classes", [1, 3])
@pytest.mark.parametrize("is_onnx", [True, False])
def test_one_image_a_class_is_enough_without_augmentation(n_classes, is_onnx, tmp_path):
    features = ONNXFeatures(write_network(build_flattening_network(), tmp_path), mean=0.5)
    features = features if is_onnx else FunctionTransformer(features.fit().transform)
    rng, expected = np.random.default_rng(0), np.arange(20) % 4
    patterns = rng.integers(30, 226, (4, 16, 16, 3))
    images, queries = np.uint8(patterns[expected] + rng.integers(-5, 6, (2, 20, 16, 16, 3)))
    labels = expected[:n_classes]
    model = es.FaceRecognizer(features=features).fit(list(images[:n_classes]), labels)
    results = np.array([identity.label for identity in model.identify(list(queries))])
    is_known = np.isin(expected, labels)
    assert np.mean(results[is_known] == expected[is_known]) == 1
    assert set(results[~is_known]) == {None}
