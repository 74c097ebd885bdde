"""A fitted ELM: the hidden layer, its output weights and an optional direct linear path."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elmsight.compute import thread_pool
from elmsight.compute.device import Array, Device
from elmsight.compute.jit import kernel
from elmsight.elm.network import Network

_TILE_VALUES = 2**18  # input values converted to float64 at once


@dataclass(frozen=True)
class LinearPath:
    """The direct input-output link of an RVFL network.

    With ``C = clip(X, *bounds)`` it computes ``(C - center) slopes' + (X - C) trend'``, so `slopes`
    applies within the training range and `trend` outside it. Both have the shape
    (n_outputs, n_features), except that an all-zero `trend` has no rows.
    """

    center: np.ndarray
    bounds: np.ndarray
    slopes: np.ndarray
    trend: np.ndarray

    def add_scores(self, X: Array, scores: np.ndarray) -> np.ndarray:
        """Add the output for `X` to the float64 `scores` in place, and return them."""

        def add_tile(span: slice) -> None:
            tile = X[span].astype(np.float64, "C")
            _add_linear(scores[span], tile, self.center, self.bounds, self.slopes, self.trend)

        if type(X) is not np.ndarray:
            # The output for an all-zero row, plus the contribution of each stored value.
            clipped_zero = np.clip(0, *self.bounds)
            values = X.data.clip(*self.bounds[:, X.indices]) - clipped_zero[X.indices]
            clipped = sparse.csr_array((values, X.indices, X.indptr), X.shape)
            output = clipped @ self.slopes.T + self.slopes @ (clipped_zero - self.center)
            if len(self.trend):
                output += (X - clipped) @ self.trend.T - self.trend @ clipped_zero
            scores += output
        elif X.size <= _TILE_VALUES:
            add_tile(slice(None))
        else:
            spans = thread_pool.split_range(len(X), _TILE_VALUES // X.shape[1])
            list(thread_pool.map_ordered(add_tile, spans))
        return scores


@dataclass(frozen=True)
class Model:
    """The scores ``network(X) coef + linear_path(X) + intercept``.

    ``softmax(inverse_temperature * scores)`` gives calibrated class probabilities.
    """

    network: Network
    coef: np.ndarray
    intercept: np.ndarray
    alpha: float
    inverse_temperature: float = 1.0
    linear_path: LinearPath | None = None

    def compute_scores(self, X: Array, device: Device) -> np.ndarray:
        scores = self.network.apply(X, device, self.coef) + self.intercept
        return self.linear_path.add_scores(X, scores) if self.linear_path else scores


@kernel
def _add_linear(
    scores: Array, X: Array, center: Array, bounds: Array, slopes: Array, trend: Array
) -> None:
    # Compiled, because NumPy's call overhead would be a third of a single row's prediction time.
    inside, outside = np.empty(len(center)), np.empty(len(center))
    for i in range(len(X)):
        for j in range(len(center)):
            clipped = min(max(X[i, j], bounds[0, j]), bounds[1, j])
            inside[j], outside[j] = clipped - center[j], X[i, j] - clipped
        for k in range(len(slopes)):
            total = 0.0
            for j in range(len(center)):
                total += inside[j] * slopes[k, j]
            if len(trend):
                for j in range(len(center)):
                    total += outside[j] * trend[k, j]
            scores[i, k] += total
