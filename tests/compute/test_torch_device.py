"""PyTorch must agree with NumPy: on its CPU always, and on a GPU where there is one."""

import sys
from functools import partial
from operator import attrgetter

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification

import elmsight as es
from elmsight.compute import gram
from elmsight.compute.device import get_device
from elmsight.pictures.synthetic import render

torch = pytest.importorskip("torch")
torch_device = pytest.importorskip("elmsight.compute.gpu.torch_device")


@pytest.fixture(params=["torch:cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


def compute_relative_error(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2) / expected.var(0).mean())


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 1e-2)])
@pytest.mark.parametrize("n_rows", [150, 5000])
@pytest.mark.parametrize(
    "model",
    [
        es.ELMClassifier(300, random_state=0),
        es.ELMClassifier(300, "sigmoid", class_weight="balanced", random_state=0),
        es.ELMClassifier(30, "relu", alpha=0, random_state=0),
        es.ELMRegressor(300, "tanh", random_state=0),
        es.KernelELMClassifier(n_landmarks=300),
        es.AdaBoostELMClassifier(1, 100, random_state=0),
        es.DeepELM((10, 10, 6), random_state=0),
    ],
    ids=repr,
)
def test_estimators_agree(device, model, n_rows, dtype, tolerance):
    X, y = make_classification(n_rows + 200, 12, n_informative=6, n_classes=3, random_state=0)
    X = X.astype(dtype)
    method = next(m for m in ("decision_function", "transform", "predict") if hasattr(model, m))
    actual, expected = (
        getattr(clone(model).set_params(device=name).fit(X[200:], y[200:]), method)(X[:200])
        for name in (device, "cpu")
    )
    assert compute_relative_error(actual, expected) < tolerance


@pytest.mark.parametrize(
    "model",
    [
        es.ELMClassifier(100, random_state=0),
        es.KernelELMRegressor(),
        es.AdaBoostELMClassifier(3, 20, random_state=0),
        es.DeepELM((10, 6), random_state=0),
    ],
    ids=repr,
)
def test_autocast_has_no_effect_and_stays_enabled(device, model):
    X, y = make_classification(300, 12, random_state=0)
    X, device_type = X.astype(np.float32), device.removeprefix("torch:")
    method = next(m for m in ("decision_function", "transform", "predict") if hasattr(model, m))
    model = clone(model).set_params(device=device)
    expected = getattr(model.fit(X, y), method)(X)
    with torch.autocast(device_type):
        assert getattr(model.fit(X, y), method)(X) == pytest.approx(expected, abs=1e-5)
        assert torch.is_autocast_enabled(device_type)


def test_paper_features_agree_without_triton_and_under_autocast(device, monkeypatch):
    frames = [es.Frame(depth=render(i, 0, 40 * i, 45, size=24).depth) for i in range(4)]
    model = es.LDELMFeatures("paper", 0, n_patches=1000).fit(frames)
    expected = model.transform(frames)
    monkeypatch.setattr(get_device(device), "has_triton", False)
    monkeypatch.setitem(sys.modules, "elmsight.compute.gpu.cuda_kernels", None)
    with torch.autocast(device.removeprefix("torch:")):
        actual = model.set_params(device=device).transform(frames)
    assert compute_relative_error(actual, expected) < (1e-2 if device == "cuda" else 1e-3)


def test_float16_is_activated_in_float32_without_triton():
    Z, bias = torch.tensor([[1e-3, 2e-3]]).half(), torch.full((2,), 3.0)
    H = get_device("torch:cpu").apply_activation(Z, "sigmoid", bias, torch.sigmoid(bias))
    assert H.dtype == torch.float16
    assert H[0].tolist() == pytest.approx([4.516e-5, 9.027e-5], rel=0.01)


def test_a_sparse_stream_agrees(device):
    X = sparse.random_array((5000, 300), density=0.02, format="csr", rng=0)
    y = X @ np.arange(300)
    actual, expected = (
        es.ELMRegressor(50, random_state=0, device=name) for name in (device, "cpu")
    )
    for model in (actual, expected):
        model.partial_fit(X[:4500], y[:4500]).partial_fit(X[4500:], y[4500:])
    assert compute_relative_error(actual.predict(X[:99]), expected.predict(X[:99])) < 1e-6


@pytest.mark.parametrize("preset", ["paper", "paper-fast"])
def test_frames_of_different_sizes_agree_in_one_batch(device, preset):
    frames = [render(i, 0, 40 * i, 45, size=24 + 5 * i).crop((0, 0, 99, 30 + i)) for i in range(6)]
    frames = [es.Frame(depth=frame.depth) for frame in frames]
    model = es.LDELMFeatures(preset, 0, device, n_patches=2000).fit(frames)
    actual = model.transform(frames)
    expected = model.set_params(device="cpu").transform(frames)
    assert compute_relative_error(actual, expected) < (1e-2 if device == "cuda" else 1e-3)


def test_saved_model_loads_on_the_cpu(device, tmp_path):
    frames = [render(i % 2, 0, 40 * i, 45) for i in range(6)]
    model = es.ObjectRecognizer(random_state=0, device=device).fit(frames, [0, 1] * 3)
    es.save(model, tmp_path / "model.elm")
    loaded = es.load(tmp_path / "model.elm")
    assert loaded.device == loaded.features_.device == "cpu"
    assert loaded.predict_proba(frames) == pytest.approx(model.predict_proba(frames), abs=1e-3)


def test_letter_labels_agree_except_for_near_ties(device, data):
    table = np.load(data / "tables/letter.npz")
    actual, expected = (
        es.ELMClassifier(random_state=0, device=name)
        .fit(table["X_train"], table["y_train"])
        .decision_function(table["X_test"])
        for name in (device, "cpu")
    )
    mismatches = actual.argmax(1) != expected.argmax(1)
    margins = np.diff(np.sort(expected)[:, -2:])[:, 0]
    assert mismatches.mean() < 0.005
    assert margins[mismatches].max(initial=0) < 0.05


def test_missing_gpu_raises_instead_of_falling_back():
    with pytest.raises(ValueError, match="CUDA build of PyTorch"):
        es.ELMRegressor(device="cuda:99").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("row_count", [100, 4096, 9000])
def test_half_precision_gram_matrix_is_that_of_the_rounded_rows(device, row_count):
    H = np.random.default_rng(0).standard_normal((row_count, 601), np.float32)
    with get_device(device) as target:
        block, _, _ = gram.create_block(
            *H.shape, row_count, "float32", target, allow_half_precision=True
        )
        strips = gram.allocate_strips(601, target)
        rounded = target.to_host(block.store_tile(0, target.to_device(H))).astype(float)
        block.add_to(strips, row_count)
    expected = rounded.T @ rounded
    assert abs(target.to_host(strips[0]) - expected[:512, :512]).max() < 3e-5 * row_count
    assert abs(target.to_host(strips[1]) - expected[512:]).max() < 3e-5 * row_count


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("cuda.matmul.allow_tf32", True),
        ("cuda.matmul.fp32_precision", "tf32"),
        ("mkldnn.matmul.fp32_precision", "bf16"),
        ("cuda.matmul.allow_fp16_accumulation", True),
        ("cuda.matmul.allow_fp16_reduced_precision_reduction", True),
    ],
)
def test_reduced_precision_flag_has_no_effect_and_stays_set(device, flag, value, request):
    X, y = make_classification(5000, 128, random_state=0)
    X, model = X.astype(np.float32), es.ELMRegressor(200, "tanh", random_state=0, device=device)
    expected = model.fit(X, y).predict(X)
    path, _, name = flag.rpartition(".")
    backend = attrgetter(path)(torch.backends)
    request.addfinalizer(partial(setattr, backend, name, getattr(backend, name)))
    setattr(backend, name, value)
    assert model.fit(X, y).predict(X) == pytest.approx(expected, abs=1e-6)
    with get_device(device):
        with get_device(device):
            pass
        assert torch.backends.cuda.matmul.fp32_precision in ("ieee", "none")
        assert torch.backends.mkldnn.matmul.fp32_precision in ("ieee", "none")
        assert not torch.backends.cuda.matmul.allow_fp16_accumulation
        assert not torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction
    assert getattr(backend, name) == value


@pytest.mark.parametrize(
    ("capability", "hip", "expected"),
    [((6, 1), None, False), ((7, 0), None, True), ((9, 0), None, True), ((9, 4), "6.4", False)],
)
def test_float16_and_triton_need_cuda_capability_7(monkeypatch, capability, hip, expected):
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**30, 2**30))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch_device, "find_spec", lambda name: name)
    device = torch_device.TorchDevice("cuda")
    assert device.has_triton == expected
    assert (device.to_half_precision(torch.ones(1)).dtype == torch.float16) == expected
