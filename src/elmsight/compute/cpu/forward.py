"""A fused forward pass for many rows of few columns, which keeps the hidden output in cache.

Rows lie along the vector lanes, so both products vectorize for any number of outputs.
"""

import numpy as np

from elmsight.compute.cpu.kernels import logistic, radial
from elmsight.compute.cpu.products import make_offsets, multiply_indexed
from elmsight.compute.jit import kernel

ACTIVATIONS = ("sigmoid", "tanh", "relu", "rbf")
_TILE_ROWS, _TILE_NEURONS = 48, 96


@kernel
def compute_layer_scores(
    X: np.ndarray,
    norms: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    offset: np.ndarray,
    gamma: np.ndarray,
    activation: int,
    coef: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute ``out = (g(X weights' + bias) - offset) coef``, for ``g = ACTIVATIONS[activation]``.

    Radial neuron ``j`` also subtracts ``gamma[j] * norms[:, j % M]``, for M columns of `norms`.
    """
    (size, width), n_outputs, metric_count = weights.shape, coef.shape[1], norms.shape[1]
    if X.shape[1] != width or not len(bias) == len(offset) == len(gamma) == len(coef) == size:
        raise ValueError("Shape mismatch between weights and X, bias, offset, gamma or coef.")
    inputs = np.zeros((width, _TILE_ROWS), X.dtype)
    squares = np.zeros((metric_count, _TILE_ROWS), X.dtype)
    H = np.empty((_TILE_NEURONS, _TILE_ROWS), X.dtype)
    partial_scores = np.empty((n_outputs, _TILE_ROWS), X.dtype)
    neurons, columns = make_offsets(size, width), make_offsets(width, 1)
    outputs, coef_rows = make_offsets(n_outputs, 1), make_offsets(size, n_outputs)
    flat_weights, flat_coef = weights.reshape(-1), coef.reshape(-1)
    for top in range(0, len(X), _TILE_ROWS):
        count, scores = min(_TILE_ROWS, len(X) - top), np.zeros(partial_scores.shape, X.dtype)
        for i in range(count):
            for k in range(width):
                inputs[k, i] = X[top + i, k]
            for m in range(metric_count):
                squares[m, i] = norms[top + i, m]
        for first in range(0, size, _TILE_NEURONS):
            stop = min(first + _TILE_NEURONS, size)
            multiply_indexed(flat_weights, neurons[first:stop], columns, inputs, H)
            _apply_activation(H, first, stop, activation, (bias, offset, gamma, squares))
            multiply_indexed(flat_coef, outputs, coef_rows[first:stop], H, partial_scores)
            for k in range(n_outputs):
                for i in range(_TILE_ROWS):
                    scores[k, i] += partial_scores[k, i]
        for i in range(count):
            for k in range(n_outputs):
                out[top + i, k] = scores[k, i]


@kernel
def _apply_activation(H: np.ndarray, first: int, stop: int, activation: int, layer: tuple) -> None:
    biases, offsets, gammas, squares = layer
    zero, one, two = np.float32(0), np.float32(1), np.float32(2)
    for j in range(first, stop):
        row, bias, offset = np.uint64(j - first), biases[j], offsets[j]
        if activation == 0:
            for i in range(H.shape[1]):
                H[row, i] = logistic(H[row, i] + bias) - offset
        elif activation == 1:
            for i in range(H.shape[1]):
                H[row, i] = two * logistic(two * (H[row, i] + bias)) - one - offset
        elif activation == 2:
            for i in range(H.shape[1]):
                H[row, i] = max(H[row, i] + bias, zero) - offset
        else:
            metric, gamma = np.uint64(j % len(squares)), gammas[j]
            for i in range(H.shape[1]):
                H[row, i] = radial(H[row, i] + bias - gamma * squares[metric, i]) - offset
