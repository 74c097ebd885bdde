"""The published weights. These tests download 103 MB, so `make test` excludes them."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.constants import HF_HUB_CACHE
from networks import assert_mobilenet_runs_offline
from numpy.testing import assert_allclose, assert_array_equal
from samples import make_views
from skimage.data import astronaut

import elmsight as es
from elmsight.cli.info import summarize_model
from elmsight.features.onnx.extractor import ONNXFeatures
from elmsight.features.onnx.pretrained import NETWORKS, PretrainedNetwork

PHOTO = astronaut()[:224, 112:336]


@cache
def load_features(name):
    return ONNXFeatures(name).fit()


@pytest.fixture
def run_timm(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks import timm_network

    def run_timm(name, image, **options):
        """Return the input tensor of `image`, and timm's output for it."""
        reference = timm_network.load_network(NETWORKS[name].repository.split("/")[1], **options)
        pixels = (image / 255 - reference.pretrained_cfg["mean"]) / reference.pretrained_cfg["std"]
        batch = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
        with torch.inference_mode():
            return batch, reference.forward_features(torch.from_numpy(batch)).numpy()

    return run_timm


def test_mobilenet_matches_timm(run_timm):
    features, (_, expected) = load_features("mobilenet"), run_timm("mobilenet", PHOTO)
    actual = features.graph_.run({"pixels": features.input_(es.Frame(PHOTO))}, features.output_)
    assert_allclose(actual, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("shape", [(168, 168), (70, 210)])
def test_dinov2_matches_timm(run_timm, shape):
    features, image = load_features("dinov2"), PHOTO[: shape[0], : shape[1]]
    batch, (tokens,) = run_timm("dinov2", image, img_size=shape)
    if shape[0] == shape[1]:
        assert_allclose(features.input_(es.Frame(image)), batch, atol=1e-5)
    (actual,), (patches,) = (
        features.graph_.run({"pixels": batch}, name) for name in ("features", "patch_tokens")
    )
    assert_array_equal(actual[:384], patches)
    expected = np.hstack([tokens[1:], np.broadcast_to(tokens[0], tokens[1:].shape)])
    expected = expected.T.reshape(768, shape[0] // 14, shape[1] // 14)
    # The weights are stored in 16 bits.
    assert np.linalg.norm(actual - expected) < 0.005 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", ["mobilenet", "dinov2"])
def test_a_directory_with_the_weights_gives_the_same_features(name, tmp_path):
    shutil.copy(NETWORKS[name].download_weights() / "model.safetensors", tmp_path)
    local = ONNXFeatures(tmp_path).fit()
    assert_array_equal(load_features(name).transform([PHOTO]), local.transform([PHOTO]))


@pytest.mark.parametrize("name", ["mobilenet", "dinov2"])
def test_a_saved_model_can_be_extended_without_a_download(name, tmp_path, monkeypatch):
    model = es.ObjectRecognizer(random_state=0, features=name).fit(*make_views(35, [0, 1], 3))
    es.save(model, path := tmp_path / "model.elm")
    monkeypatch.setattr(PretrainedNetwork, "download_weights", None)
    assert es.load(path).teach(*make_views(35, [3], 3)).score(*make_views(40, [0, 1, 3], 3)) == 1
    summary = summarize_model(path)
    assert (summary["network"], summary["licence"]) == (NETWORKS[name].repository, "Apache-2.0")


def test_dinov2_runs_once_for_an_image_and_all_its_augmented_variants(monkeypatch):
    features, shapes = load_features("dinov2"), []
    run_network = ONNXFeatures._run_network
    monkeypatch.setattr(
        ONNXFeatures,
        "_run_network",
        lambda self, frame: shapes.append(frame.shape) or run_network(self, frame),
    )
    es.ObjectRecognizer(features=ONNXFeatures(features.graph_)).fit(*make_views(35, [0, 1], 1))
    assert len(shapes) == 3  # one more measures the width


def test_cached_weights_need_no_network_access(tmp_path):
    NETWORKS["mobilenet"].download_weights()
    assert_mobilenet_runs_offline(tmp_path, HF_HUB_CACHE)
