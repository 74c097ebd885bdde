"""A model file holds its network, holds our own transformers, and knows the user's again."""

import sys
import zlib

import networks
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import make_portraits, make_views
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

import elmsight as es
from elmsight.cli.info import summarize_model
from elmsight.detection.base import CascadeDetector
from elmsight.features.adapter import Probe
from elmsight.features.base import FeatureExtractor
from elmsight.features.onnx.extractor import ONNXFeatures
from elmsight.persistence import container
from elmsight.recognition.presets import PRESETS, Preset


def save_model(model, directory):
    es.save(model, directory / "model.elm")
    return directory / "model.elm"


def make_transformer(function):
    return FunctionTransformer(lambda frames: np.array([function(frame) for frame in frames]))


@pytest.fixture
def faces(tmp_path):
    """The file of a face model whose network's own file is gone."""
    network = networks.write_network(networks.build_convolving_network(), tmp_path)
    features = ONNXFeatures(network, mean=(0.5, 0.4, 0.3), scale=0.25)
    model = es.FaceRecognizer(random_state=0, features=features).fit(*make_portraits(0))
    network.unlink()
    return model, save_model(model, tmp_path)


def test_a_model_needs_no_other_file_to_predict_or_to_be_fitted_again(faces, tmp_path):
    (model, path), images = faces, make_portraits(1)[0]
    loaded = es.load(path)
    assert loaded.identify(images) == model.identify(images)
    assert clone(loaded).fit(*make_portraits(0)).identify(images) == model.identify(images)
    assert str(tmp_path).encode() not in path.read_bytes()
    with pytest.raises(ValueError, match="needs no `features`"):
        es.load(path, features=model.features_)


def test_a_network_is_saved_by_itself_too(faces, tmp_path):
    features, images = faces[0].features_, make_portraits(1)[0]
    loaded = es.load(save_model(features, tmp_path))
    assert_array_equal(loaded.transform(images), features.transform(images))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        *networks.REJECTED_NETWORKS,
        (lambda: networks.wrap_in_function(networks.build_convolving_network()), "domain 'own'"),
        (networks.build_flattening_network, "corrupt"),
    ],
)
def test_loading_checks_the_graph_in_the_file(faces, make, words):
    _, text, tensors = container.read_container(path := faces[1])
    graph = np.frombuffer(make().SerializeToString(), np.uint8)
    container.write_container(
        path, text, tensors | {"state.components.pipeline.extractor.graph.data": graph}
    )
    with pytest.raises(ValueError, match=words):
        es.load(path)


def test_without_the_extra_a_file_is_described_and_loading_says_what_to_install(faces, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert summarize_model(faces[1])["network"] == "tiny.onnx"
    with pytest.raises(ValueError, match=r'pip install "\.\[pretrained\]"'):
        es.load(faces[1])


@pytest.mark.parametrize(
    "other",
    [
        lambda frame: frame.rgb.mean((0, 1))[::-1],
        lambda frame: frame.rgb.mean((0, 1)) / 255,
        lambda frame: frame.rgb[frame.mask].mean(0),
        lambda frame: np.median(frame.rgb, (0, 1)),
    ],
)
def test_another_transformer_of_equal_width_is_refused(tmp_path, other):
    own = make_transformer(lambda frame: frame.rgb.mean((0, 1)))
    model = es.ObjectRecognizer(features=own).fit(*make_views(35, [0, 1], 2))
    rounded = make_transformer(lambda frame: frame.rgb.mean((0, 1)).astype(np.float16))
    assert es.load(save_model(model, tmp_path), rounded).score(*make_views(35, [0, 1], 2)) == 1
    with pytest.raises(ValueError, match="test image"):
        es.load(tmp_path / "model.elm", make_transformer(other))


def test_a_transformer_of_one_size_of_image_is_checked_too(tmp_path):
    model = es.FaceRecognizer(features=make_transformer(lambda f: f.grey.ravel())).fit(
        *make_portraits(0)
    )
    with pytest.raises(ValueError, match="test image"):
        es.load(save_model(model, tmp_path), make_transformer(lambda f: f.grey.T.ravel()))


@pytest.mark.parametrize(
    "extract",
    [
        lambda frame: {"a": [0, 1], "b": [1, 0]}[frame.name],
        lambda frame: np.random.default_rng().normal(100 * np.eye(2)[int(frame.name == "a")], 9),
    ],
    ids=["by name", "random"],
)
def test_a_transformer_that_cannot_be_checked_still_loads(tmp_path, extract):
    frames = [es.Frame(np.full((8, 8), ord(name), np.uint8), name=name) for name in "ab"]
    model = es.ObjectRecognizer(features=make_transformer(extract)).fit(frames, ["a", "b"])
    assert es.load(save_model(model, tmp_path), model.features_).score(frames, ["a", "b"]) == 1


def test_the_test_image_is_the_one_that_saved_models_rely_on():
    frame = Probe(48, 70, True, True, True, np.empty(0)).generate_frame()
    parts = frame.rgb, np.rint(1000 * frame.depth).astype("<u2"), frame.mask
    assert zlib.crc32(b"".join(part.tobytes() for part in parts)) == 737219753


@pytest.mark.parametrize("ours", [es.LBPFeatures(windows=2), es.LDELMFeatures(n_patches=500)])
def test_our_own_transformers_are_saved_whole(tmp_path, ours):
    model, images = (
        es.FaceRecognizer(features=ours).fit(*make_portraits(0, [0, 1])),
        make_portraits(1)[0],
    )
    path = save_model(model, tmp_path)
    loaded = es.load(path)
    assert loaded.identify(images) == model.identify(images)
    assert loaded.features.get_params() == model.features_.get_params()


def test_the_features_of_one_model_with_a_network_serve_another(tmp_path):
    network, (images, labels) = (
        networks.write_network(networks.build_convolving_network(), tmp_path),
        make_views(35, [0]),
    )
    first = es.ObjectRecognizer(features=network).fit(images[:1], "box")
    second = es.ObjectRecognizer(features=es.load(save_model(first, tmp_path)).features_)
    second.fit(images, labels)
    assert es.load(save_model(second, tmp_path)).identify(images) == second.identify(images)


class Thumbnail(FeatureExtractor):
    stored_as, stored, blocks_ = "thumbnail", {}, {"pixels": 30}

    def extract_features(self, frames, device="cpu"):
        return np.float32([frame.grey[::10, ::10].ravel() for frame in frames])


def test_a_model_needs_its_extractor_class_but_not_its_preset(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS["face"], "thumbnail", Preset(Thumbnail(), CascadeDetector()))
        path = save_model(es.FaceRecognizer("thumbnail").fit(*make_portraits(0, [0, 1])), tmp_path)
    assert es.load(path).teach(*make_portraits(0, [2])).score(*make_portraits(0, range(3))) == 1
    monkeypatch.setattr(Thumbnail, "stored_as", "other")
    with pytest.raises(ValueError, match=r"'thumbnail', .* import the module that defines it"):
        es.load(path)
