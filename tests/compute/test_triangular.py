import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular

from elmsight.compute.device import CPU


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 70, 777])
def test_factor_solutions_and_inverse_match_lapack(size, dtype):
    rng, tolerance = np.random.default_rng(size), {"atol": 2000 * np.finfo(dtype).eps}
    H = (rng.normal(size=(size, 300)) / 300**0.5).astype(dtype)
    gram = CPU.outer(H)
    assert_allclose(gram, H.astype(float) @ H.T, **tolerance)
    expected = np.linalg.cholesky(gram.astype(float) + np.eye(size))
    lower = CPU.cholesky(np.where(np.tri(size), gram, np.nan).astype(dtype), 1.0)
    assert_allclose(np.tril(lower), expected, **tolerance)
    assert_allclose(CPU.invert_lower(lower), np.linalg.inv(expected), **tolerance)
    for columns in (1, 300):
        B = rng.normal(size=(size, columns)).astype(dtype)
        for transposed in (False, True):
            solution = solve_triangular(expected, B, int(transposed), lower=True)
            assert_allclose(CPU.solve_lower(lower, B, transposed), solution, **tolerance)


@pytest.mark.parametrize("index", [0, 599])
def test_an_indefinite_matrix_has_no_factor(index):
    gram = np.eye(600)
    gram[index, index] = -2
    assert CPU.cholesky(gram, 1.0) is None
    assert CPU.cholesky(gram, 3.0)[index, index] == 1
