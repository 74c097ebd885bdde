import numpy as np
import pytest

from elmsight.features.ldelm.matrix_roots import compute_fourth_root


def compute_reference_root(A, ridge):
    values, vectors = np.linalg.eigh(A.astype(float) / A.trace())
    return (vectors * (values + ridge) ** 0.25) @ vectors.T


@pytest.mark.parametrize("size", [5, 40, 48])
@pytest.mark.parametrize("decay", [0, 0.3, 2, 50])
def test_the_root_matches_the_eigendecomposition(size, decay):
    basis = np.linalg.qr(np.random.default_rng(size).normal(size=(size, size)))[0]
    A = ((basis * 7 * np.exp(-decay * np.arange(size))) @ basis.T).astype(np.float32)
    expected = compute_reference_root(A, 1e-6)
    assert np.linalg.norm(compute_fourth_root(A) - expected) < 3e-3 * np.linalg.norm(expected)


def test_a_slightly_negative_eigenvalue_increases_the_ridge():
    A = np.diag(np.float32([1, *[0] * 18, -2e-6]))
    assert compute_fourth_root(A) == pytest.approx(compute_reference_root(A, 4e-6), abs=2e-3)


def test_the_root_of_a_zero_matrix_is_zero():
    assert not compute_fourth_root(np.zeros((20, 20), np.float32)).any()
