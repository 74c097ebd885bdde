"""Fit a robust scaling of the input columns."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from elmsight.compute import thread_pool
from elmsight.compute.device import Array, to_dense
from elmsight.elm.network import Scaling, mask_off_center, subtract_center
from elmsight.elm.rows import RowSample

_SPARSE_MARGIN = 4  # times a sparse column's maximum
_MAX_SPARSE_DENSITY = 0.05  # word counts are far below this, and images of digits are above it


def fit_scaling(X: Array, by_column: bool, dtype: str) -> Scaling:
    """Center each column on its median and, if `by_column`, normalize its spread.

    The spread is the 90th percentile of the nonzero absolute deviations. Unlike the standard
    deviation, it ignores outliers and does not amplify an almost constant column.
    """
    X = X[:2048].tocsc() if sparse.issparse(X) else X[: np.clip(2**23 // X.shape[1], 256, 2048)]

    def measure_columns(columns: slice) -> np.ndarray:
        values = np.array(to_dense(X[:, columns]).T, np.float64, order="C")
        values.sort()
        median = values[:, values.shape[1] // 2].copy()
        values = np.sort(np.abs(values - median[:, None]))
        rank = values.shape[1] - 1 - np.count_nonzero(values, axis=1) // 10
        return np.stack([median, values[np.arange(len(values)), rank]])

    spans = thread_pool.split_range(X.shape[1], 2**18 // X.shape[0])
    center, spread = np.hstack(list(thread_pool.map_ordered(measure_columns, spans)))
    fallback = np.median(spread[spread > 0]) if spread.any() else 1.0
    factor = 0.5 / np.where(spread > 0, spread, fallback) if by_column else np.ones(len(spread))
    return Scaling(center.copy(), factor, by_column, dtype)


def shift_center(scaling: Scaling, X: Array) -> Scaling:
    """Shift the center slightly if it equals a row of `X`, since a model must store no row.

    That is common with few rows. Sparse and ignored columns keep their center.
    """
    if mask_off_center(X, scaling.center).sum(1).all():
        return scaling
    step = 0.01 * abs(subtract_center(X, scaling.center)).mean(0)
    return replace(scaling, center=scaling.center + step * (scaling.center * scaling.factor != 0))


def compute_padded_bounds(sample: RowSample) -> np.ndarray:
    """Return each column's range, with a margin for sampling error."""
    margin = np.ptp(sample.bounds, axis=0) * (0.01 + 1 / len(sample))
    if is_mostly_zero(sample.X):  # one or two occurrences of a word underestimate its range
        margin += _SPARSE_MARGIN * sample.bounds[1] * (sample.bounds[0] == 0)
    return sample.bounds + np.outer([-1, 1], margin)


def is_mostly_zero(X: Array) -> bool:
    """Whether `X` is as sparse as word counts, regardless of its storage format."""
    head = X[:256]
    return bool((head != 0).sum() < _MAX_SPARSE_DENSITY * head.shape[0] * head.shape[1])
