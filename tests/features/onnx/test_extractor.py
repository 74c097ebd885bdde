"""ONNX features match NumPy, and an unsupported network raises an actionable error."""

import subprocess
import sys
import warnings

import networks
import numpy as np
import pytest
from networks import (
    FILTERS,
    REJECTED_NETWORKS,
    build_convolving_network,
    build_flattening_network,
    build_network,
    write_network,
)
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper
from PIL import Image

import elmsight as es
from elmsight.features.onnx.extractor import ONNXFeatures
from elmsight.features.onnx.pretrained import NETWORKS

pytestmark = pytest.mark.filterwarnings("ignore:.* gets pixels from 0 to 1")

RGB = np.random.default_rng(1).integers(0, 256, (16, 16, 3), np.uint8)
PLANES = RGB.transpose(2, 0, 1) / 255


def normalize_vector(values):
    return np.ravel(values) / np.linalg.norm(values)


@pytest.fixture
def extract_features(tmp_path):
    def extract_features(network, image=RGB, **options):
        extractor = ONNXFeatures(write_network(network, tmp_path), **options)
        return extractor.fit().transform([image])[0]

    return extract_features


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((1, 3, 16, 16), TensorProto.FLOAT, PLANES),
        (("batch", 16, 16, 3), TensorProto.FLOAT, RGB),
        ((1, 16, 16, 3), TensorProto.UINT8, RGB),
        ((1, 3, 16, 16), TensorProto.FLOAT16, PLANES),
        ((1, 3, 16, 16), TensorProto.DOUBLE, PLANES),
        ((1, 1, 16, 16), TensorProto.FLOAT, np.asarray(Image.fromarray(RGB).convert("L"))),
        ((1, 16, 16, 1), TensorProto.FLOAT, np.asarray(Image.fromarray(RGB).convert("L"))),
        ((1, 4, 10, 3), TensorProto.FLOAT, np.asarray(Image.fromarray(RGB).resize((10, 4), 2))),
    ],
)
def test_the_input_is_what_the_graph_declares(extract_features, shape, dtype, expected):
    assert_allclose(
        extract_features(build_flattening_network(shape, dtype)),
        normalize_vector(expected),
        atol=5e-4,
    )


def test_pixels_range_from_0_to_1_before_the_mean_and_the_scale(extract_features):
    mean, scale = np.array([0.5, 0.4, 0.1]), np.array([0.2, 0.3, 2])
    nodes = [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("Exp", ["flat"], ["y"])]
    assert_allclose(
        extract_features(build_network(nodes)), normalize_vector(np.exp(PLANES)), atol=1e-6
    )
    expected = np.exp((PLANES - mean[:, None, None]) / scale[:, None, None])
    assert_allclose(
        extract_features(build_network(nodes), mean=mean, scale=scale),
        normalize_vector(expected),
        atol=1e-6,
    )


def test_dynamic_axes_default_to_224_or_use_size(extract_features):
    dynamic_shape = ("batch", "channels", "height", "width")
    assert_allclose(
        extract_features(build_flattening_network(dynamic_shape), size=16),
        normalize_vector(PLANES),
        atol=1e-6,
    )
    assert len(extract_features(build_flattening_network(dynamic_shape), size=(5, 7))) == 3 * 5 * 7
    with pytest.raises(ValueError, match=f"{3 * 224 * 224:,} features"):
        extract_features(build_flattening_network(dynamic_shape))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_map_is_averaged_over_the_mask_with_center_weighting(extract_features, order):
    network = build_convolving_network()
    network.graph.node.append(helper.make_node("Transpose", ["y"], ["map"], perm=order))
    network.graph.output[0].name = "map"
    cells = np.einsum("fcij,cyixj->fyx", FILTERS, PLANES.reshape(3, 4, 4, 4, 4)).clip(0)
    axis_weights = np.exp(-(np.array([-0.75, -0.25, 0.25, 0.75]) ** 2))
    weighted, left = cells * np.outer(axis_weights, axis_weights), np.indices((16, 16))[1] < 8
    expected_unmasked, expected_masked = (
        normalize_vector(np.sqrt(part.sum((1, 2)))) for part in (weighted, weighted[..., :2])
    )
    assert_allclose(extract_features(network), expected_unmasked, atol=1e-5)
    assert_allclose(extract_features(network, es.Frame(RGB, mask=left)), expected_masked, atol=2e-3)
    assert_allclose(
        extract_features(network, es.Frame(RGB, mask=left & False)), expected_unmasked, atol=1e-5
    )


def test_a_map_of_one_row_keeps_its_channels(extract_features):
    network = build_network([helper.make_node("Reshape", ["x", "to"], ["y"])], to=[1, 96, 1, 8])
    assert len(extract_features(network)) == 96


def test_tokens_are_averaged_and_another_output_can_be_named(extract_features):
    nodes = [
        helper.make_node("Reshape", ["x", "to"], ["tokens"]),
        helper.make_node("Flatten", ["x"], ["flat"]),
    ]
    network = build_network(nodes, outputs=("tokens", "flat"), to=[1, 48, 16])
    assert_allclose(
        extract_features(network), normalize_vector(PLANES.reshape(48, 16).mean(0)), atol=1e-6
    )
    assert_allclose(extract_features(network, output="flat"), normalize_vector(PLANES), atol=1e-6)


def test_local_functions_are_inlined(extract_features):
    assert_array_equal(
        extract_features(networks.wrap_in_function(build_convolving_network())),
        extract_features(build_convolving_network()),
    )


@pytest.mark.parametrize("wrap", [lambda network: network, networks.wrap_in_function])
@pytest.mark.parametrize(("build_invalid_network", "message"), REJECTED_NETWORKS[:3])
def test_external_data_and_control_flow_are_rejected(
    extract_features, tmp_path, monkeypatch, wrap, build_invalid_network, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.bin").write_bytes(FILTERS.tobytes())
    with pytest.raises(ValueError, match=message):
        extract_features(wrap(build_invalid_network()))


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (networks.build_custom_operator_network(), {}, "standard ONNX operators"),
        (build_flattening_network((1, 768)), {}, "one input of floats"),
        (build_flattening_network(dtype=TensorProto.INT64), {}, "one input of floats"),
        (build_flattening_network((8, 3, 16, 16)), {}, "one RGB or gray image"),
        (build_flattening_network((1, 4, 16, 16)), {}, "one RGB or gray image"),
        (build_flattening_network((1, 3, 4000, 4000)), {}, "limit of 2048"),
        (build_flattening_network(), {"size": 8}, "omit size=8"),
        (build_flattening_network(), {"size": (1, 2, 3)}, "one integer"),
        (build_flattening_network(), {"mean": (0.5, 0.5)}, "one per channel"),
        (build_flattening_network(), {"mean": 127.5}, "by 255"),
        (build_flattening_network(), {"scale": 0}, "above 0"),
        (build_flattening_network(), {"output": "logits"}, r"choose among \['y'\]"),
        (
            build_flattening_network(dtype=TensorProto.UINT8),
            {"mean": 0.5},
            "omit `mean` and `scale`",
        ),
        (build_network([helper.make_node("ReduceMean", ["x"], ["y"])]), {}, "has 1 features"),
        (build_network([helper.make_node("IsNaN", ["x"], ["y"])]), {}, "not a numeric vector"),
        (build_network([helper.make_node("Log", ["x"], ["y"])]), {"mean": 1}, "NaN or infinity"),
        (build_network([helper.make_node("Nonsense", ["x"], ["y"])]), {}, "cannot load"),
        (
            build_network(
                [helper.make_node("Reshape", ["x", "to"], ["y"])], (1, 3, "h", "w"), to=[1, 768]
            ),
            {},
            "pass `size`",
        ),
    ],
)
def test_unsupported_networks_and_options_raise_actionable_errors(
    extract_features, network, options, message
):
    with pytest.raises(ValueError, match=message):
        extract_features(network, **options)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text.onnx", b"version https://git-lfs", "not an ONNX graph"),
        ("empty.onnx", b"", "not an ONNX graph"),
        ("network.pt", b"", "is not 'mobilenet', .* an existing .onnx file"),
    ],
)
def test_files_that_are_not_onnx_graphs_are_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        ONNXFeatures(tmp_path / name).fit()


def test_an_unstated_normalization_is_reported(tmp_path):
    path = write_network(build_flattening_network(), tmp_path)
    with pytest.warns(UserWarning, match="gets pixels from 0 to 1.*`mean` and `scale`"):
        ONNXFeatures(path).fit()
    with warnings.catch_warnings(action="error"):
        ONNXFeatures(path, mean=0, scale=1).fit()
        uint8_network = build_flattening_network(dtype=TensorProto.UINT8)
        ONNXFeatures(write_network(uint8_network, tmp_path)).fit()


def test_a_directory_must_contain_the_published_weights(tmp_path):
    with pytest.raises(ValueError, match=r"lacks the weights .* MobileNet's .* DINOv2's"):
        ONNXFeatures(tmp_path).fit()
    (tmp_path / "model.safetensors").write_bytes(bytes(NETWORKS["mobilenet"].file_bytes))
    with pytest.raises(ValueError, match="SHA-256"):
        ONNXFeatures(tmp_path).fit()


def test_a_failed_download_suggests_a_local_directory(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OSError, match=r"--features \./DIRECTORY"):
        ONNXFeatures("mobilenet").fit()


def test_cached_weights_need_no_network_access(tmp_path):
    mobilenet = NETWORKS["mobilenet"]
    repository = "models--" + mobilenet.repository.replace("/", "--")
    snapshot = tmp_path / "hub" / repository / "snapshots" / mobilenet.revision
    snapshot.mkdir(parents=True)
    write_network(build_convolving_network(), snapshot, "model.safetensors")
    use_generated_network = (
        "from elmsight.features.onnx import graph, pretrained; "
        "pretrained.PretrainedNetwork.load_graph = "
        "lambda self, path: graph.Graph.from_file(path / 'model.safetensors')"
    )
    networks.assert_mobilenet_runs_offline(tmp_path, tmp_path / "hub", use_generated_network)


@pytest.mark.parametrize("module", ["onnx", "onnxruntime", "huggingface_hub"])
def test_a_missing_dependency_names_the_extra(module, monkeypatch, tmp_path):
    path = write_network(build_flattening_network(), tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf'{module}.*pip install "\.\[pretrained\]"'):
        ONNXFeatures("mobilenet" if module == "huggingface_hub" else path).fit()


def test_telemetry_is_disabled_if_onnxruntime_is_already_imported(extract_features, monkeypatch):
    extract_features(build_flattening_network())
    calls = []
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: calls.append("disable"))
    extract_features(build_flattening_network())
    assert calls == ["disable"]


def test_persistence_does_not_import_the_optional_dependencies():
    code = (
        "import sys, elmsight.persistence.model_store; "
        "sys.exit(bool({'onnx', 'onnxruntime', 'huggingface_hub'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
