"""Ridge regression by conjugate gradients, for data with too many rows and columns to factorize.

The Krylov subspace of ``Z'Z + alpha I`` does not depend on ``alpha``, so one run solves for every
penalty: in the basis of the normalized gradients, ``Z'Z`` is the tridiagonal Lanczos matrix.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from elmsight.compute.device import Array
from elmsight.elm.rows import Rows

_LANCZOS_STEPS = 12
_MAX_ITERATIONS = 40
_TOLERANCE = 1e-2  # relative to the norm of the first gradient
_RELATIVE_ALPHAS = 2.0 ** np.arange(-10, 5)  # times the curvature along the first gradient


def solve_ridge(rows: Rows, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the intercept for one penalty."""
    mean, target_mean = _compute_means(rows)
    steps = islice(_iterate_cgls(rows, alpha, mean, target_mean), _MAX_ITERATIONS)
    _, first_norms, _, coef = next(steps)
    for _, norms, _, coef in steps:  # noqa: B007
        if norms.sum() <= _TOLERANCE**2 * first_norms.sum():
            break
    return coef, target_mean - mean @ coef


def iterate_ridge_path(rows: Rows, X: Array) -> Iterator[tuple[float, np.ndarray]]:
    """Yield a range of penalties, each with the scores for `X` of its fit to `rows`."""
    mean, target_mean = _compute_means(rows)
    steps = islice(_iterate_cgls(rows, 0.0, mean, target_mean), _LANCZOS_STEPS)
    history = [((X @ g - mean @ g) / np.sqrt(norm), norm, size) for g, norm, size, _ in steps]
    projections, norms, sizes = (np.array(values).T for values in zip(*history, strict=True))
    norms, sizes = norms.astype(float), sizes.astype(float)  # (n_outputs, n_steps)
    beta, index = norms[:, 1:] / norms[:, :-1], np.arange(_LANCZOS_STEPS)
    lanczos = np.zeros((len(norms), _LANCZOS_STEPS, _LANCZOS_STEPS))
    lanczos[:, index, index] = 1 / sizes
    lanczos[:, index[1:], index[1:]] += beta / sizes[:, :-1]
    lanczos[:, index[1:], index[:-1]] = -np.sqrt(beta) / sizes[:, :-1]
    values, vectors = np.linalg.eigh(lanczos)
    # Each eigenvector's contribution to the scores, before division by its eigenvalue.
    terms = projections @ (vectors * vectors[:, :1] * norms[:, :1, None] ** 0.5)
    for alpha in _RELATIVE_ALPHAS * norms[:, 0].sum() / (norms[:, 0] @ sizes[:, 0]):
        yield float(alpha), np.vecdot(terms, 1 / (values[:, None] + alpha)).T + target_mean


def _compute_means(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    weight = rows.weight / rows.weight.sum()
    return weight.astype(rows.X.dtype) @ rows.X, weight @ rows.y


def _iterate_cgls(rows: Rows, alpha: float, mean: Array, target_mean: Array) -> Iterator[tuple]:
    """Yield each CGLS step's gradient, squared gradient norms, step sizes and coefficients."""
    Z = rows.X
    weight, residual = rows.weight.astype(Z.dtype), (rows.y - target_mean).astype(Z.dtype)
    coef = np.zeros((Z.shape[1], rows.n_outputs), Z.dtype)
    direction, previous_norms = np.zeros_like(coef), 1.0
    tiny = np.finfo(Z.dtype).tiny ** 0.5  # avoids 0 / 0 for an output that has converged
    while True:
        # The weighted residuals sum to zero, so Z' needs no centering.
        gradient = Z.T @ (weight[:, None] * residual) - alpha * coef
        norms = np.einsum("ij,ij->j", gradient, gradient) + tiny
        direction = gradient + norms / previous_norms * direction
        change = Z @ direction - mean @ direction
        curvature = weight @ change**2 + alpha * np.einsum("ij,ij->j", direction, direction)
        sizes = norms / (curvature + tiny)
        coef, residual, previous_norms = coef + sizes * direction, residual - sizes * change, norms
        yield gradient, norms, sizes, coef
