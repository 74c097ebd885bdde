import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import elmsight as es
from elmsight.compute.cpu.kernels import multiply_few_columns
from elmsight.compute.device import CPU


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-7), (np.float64, 1e-15)])
@pytest.mark.parametrize(
    ("name", "reference"), [("sigmoid", expit), ("tanh", np.tanh), ("relu", lambda z: z.clip(0))]
)
def test_activations_match_float64(name, reference, dtype, tolerance):
    Z = np.r_[np.linspace(-30, 30, 998), -1e30, 1e30].astype(dtype).reshape(-1, 4)
    bias, offset = np.full(4, 0.25, dtype), np.full(4, 0.5, dtype)
    expected = reference((Z + bias).astype(float)) - 0.5
    assert_allclose(
        CPU.apply_activation(Z, name, bias, offset), expected, atol=tolerance, rtol=tolerance
    )


def test_patches_are_the_sliding_windows():
    maps = np.random.default_rng(0).random((2, 7, 9), np.float32)
    assert_array_equal(
        CPU.extract_patches(maps, 4), sliding_window_view(maps, (1, 4, 4)).reshape(-1, 16)
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "rbf"])
def test_fused_scores_equal_hidden_output_times_weights(activation, dtype):
    X = np.random.default_rng(0).normal(size=(1250, 5)).astype(dtype)
    model = es.ELMRegressor(203, activation, alpha=1.0, random_state=0).fit(X, np.sin(X[:, :2]))
    expected = model.hidden_output(X) @ model.output_weights_.astype(float) + model.intercept_
    assert_allclose(model.predict(X), expected, atol=100 * np.finfo(dtype).eps)
    assert_allclose(model.predict(X[:3]), expected[:3], atol=100 * np.finfo(dtype).eps)


def test_big_endian_input_gives_the_same_scores():
    X = np.random.default_rng(0).normal(size=(300, 5))
    model = es.ELMRegressor(20, random_state=0).fit(X, X[:, 0] ** 2)
    assert_allclose(model.predict(X.astype(">f8")), model.predict(X), atol=1e-9)


def test_multiply_few_columns_rejects_mismatched_shapes():
    with pytest.raises(ValueError, match="Shape mismatch"):
        multiply_few_columns(np.ones((2, 9)), np.ones((3, 1)), np.empty((2, 3)))
