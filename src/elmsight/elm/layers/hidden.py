"""Draw the weights ``W`` and biases ``b`` of a sigmoid, tanh or ReLU layer ``H = g(XW + b)``.

Only NumPy is used here, so that a seed gives the same layer on every device.
"""

import numpy as np
from numpy.random import Generator

from elmsight.compute import thread_pool
from elmsight.compute.device import CPU, Array, to_dense
from elmsight.elm.network import Layer, compute_squared_norms

HIDDEN_INITS = ("random", "orthogonal", "pca")
PROBE_ROWS = 256  # enough to estimate the mean and variance of a neuron
_GAINS = {"sigmoid": 2.0, "tanh": 1.0, "relu": 1.0}  # standard deviation of the pre-activation


def draw_layer(
    Z: Array, labels: np.ndarray | None, n_neurons: int, activation: str, init: str, rng: Generator
) -> Layer:
    """Draw a layer for the scaled rows `Z`, whose class indices, if any, are `labels`."""
    probes = Z[:PROBE_ROWS]
    if init == "pca":  # PCA-ELM: W holds the principal axes, and b centers the data
        W = compute_principal_axes(Z, n_neurons)
        W /= _compute_pooled_std(probes @ W)
        return Layer.from_weights(W, -(Z.mean(0) @ W), activation).center_outputs(probes)
    first, second = (draw_anchor_rows(Z, labels, n_neurons, rng) for _ in range(2))
    steps, n_features = to_dense(first - second), Z.shape[1]
    if init == "orthogonal":
        W = draw_orthogonal_matrix(n_neurons, n_features, rng).astype(Z.dtype)
        W *= _GAINS[activation] / _compute_pooled_std(probes @ W.T)
    else:
        # Noise plus the direction between two rows: in high dimensions, noise alone would be
        # almost orthogonal to the directions in which the data varies.
        W = rng.standard_normal((n_neurons, n_features), np.float32) / Z.dtype.type(n_features**0.5)
        lengths = np.sqrt(compute_squared_norms(steps) + 1e-30)
        W += min(1, n_features / 100) * steps / lengths[:, None]
        std = CPU.multiply_matrices(probes, W.T).std(0)
        W *= (_GAINS[activation] / np.where(std > 0, std, 1))[:, None]
    # Each neuron's hyperplane passes through a random point between its two anchor rows.
    b = rng.random(n_neurons) * np.vecdot(steps, W) - (first * W).sum(1)
    return Layer.from_weights(W.T, b, activation).center_outputs(probes)


def draw_anchor_rows(Z: Array, labels: np.ndarray | None, count: int, rng: Generator) -> Array:
    """Draw `count` rows, without repeats until all are used, and with priority for rare classes."""
    class_sizes = 1 if labels is None else np.bincount(labels)[labels]
    order = np.argsort(rng.exponential(size=Z.shape[0]) * class_sizes)
    return Z[rng.permutation(np.resize(order[:count], count))]


@thread_pool.restore_blas_threads()
def draw_orthogonal_matrix(n_rows: int, n_columns: int, rng: Generator) -> np.ndarray:
    """Draw a matrix with orthonormal columns, or with orthonormal rows if it is wide."""
    Q, R = np.linalg.qr(rng.standard_normal((max(n_rows, n_columns), min(n_rows, n_columns))))
    Q *= np.sign(R.diagonal())
    return np.ascontiguousarray(Q if n_rows >= n_columns else Q.T)


@thread_pool.restore_blas_threads()
def compute_principal_axes(Z: Array, max_axes: int) -> np.ndarray:
    """Return up to `max_axes` principal axes of `Z` as columns, from the smaller Gram matrix."""
    is_wide = Z.shape[0] < Z.shape[1]
    if is_wide:
        gram = CPU.outer(Z).astype(np.float64)
        gram -= gram.mean(0)
        gram -= gram.mean(1)[:, None]
    else:
        gram = np.atleast_2d(np.cov(to_dense(Z), rowvar=False, bias=True))
    values, vectors = np.linalg.eigh(gram)
    rank = np.count_nonzero(values > 100 * np.finfo(Z.dtype).eps * max(values[-1], 0))
    if not (n_axes := min(rank, max_axes)):
        return np.eye(Z.shape[1], 1, dtype=Z.dtype)
    values, vectors = values[::-1][:n_axes], vectors[:, ::-1][:, :n_axes]
    # Fix the arbitrary sign of each eigenvector, which rounding could otherwise flip.
    vectors = vectors * np.sign(np.cos(np.arange(len(vectors))) @ vectors + 1e-30)
    axes = Z.T @ (vectors / np.sqrt(values)).astype(Z.dtype) if is_wide else vectors
    return np.ascontiguousarray(axes, Z.dtype)


def compute_squared_distances(A: Array, B: Array) -> np.ndarray:
    """Return ``|a - b|^2`` for each row ``a`` of `A` and each row ``b`` of `B`."""
    distances = CPU.multiply_matrices(A, B.T)
    distances *= -2
    distances += compute_squared_norms(A)[:, None]
    distances += compute_squared_norms(B)
    return np.maximum(distances, 0, out=distances)


def _compute_pooled_std(outputs: np.ndarray) -> float:
    return float(np.sqrt(outputs.var(0).mean())) or 1.0
