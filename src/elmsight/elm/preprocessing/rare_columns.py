"""Rare columns, which are almost constant, such as a flag that is set on a few rows.

A sample has too few of their other values to position neurons or to validate a penalty. The main
model therefore ignores these columns (their scaling factor is zero) and is fitted without the
"rare rows" in which they deviate. Each rare column then gets a slope fitted to the residuals there.
"""

from dataclasses import replace

import numpy as np

from elmsight.compute.device import to_dense
from elmsight.elm.network import Scaling, mask_off_center, subtract_center
from elmsight.elm.rows import Rows, RowSample, sample_rows

MAX_RARE_FRACTION = 0.02  # of the rows, over all rare columns
RARE_SAMPLE_SIZE = 2**14
_MAX_DEVIATING_ROWS = 24  # per rare column, in the sample
_MAX_RARE_COLUMNS = 64  # more indicate a sparse encoding, such as word counts
_SHRINKAGE_THRESHOLD = 2.0  # squared standard errors; smaller effects are shrunk to zero


def find_rare_columns(sample: RowSample, scaling: Scaling) -> np.ndarray:
    """Return the indices of the non-constant columns that seldom deviate from their center."""
    if not scaling.asinh:  # with scale=False, the columns are components of one vector
        return np.empty(0, int)
    deviates = mask_off_center(sample.X, scaling.center)
    is_candidate = (deviates.sum(0) <= _MAX_DEVIATING_ROWS) & (np.ptp(sample.bounds, axis=0) > 0)
    columns, fractions = np.flatnonzero(is_candidate), np.ones(deviates.shape[1])
    fractions[columns] = sample.count @ deviates[:, columns] / sample.count.sum()
    columns = np.flatnonzero(fractions < MAX_RARE_FRACTION)
    if len(columns) > _MAX_RARE_COLUMNS:
        return columns[:0]
    columns = columns[np.argsort(fractions[columns], kind="stable")]
    return columns[np.cumsum(fractions[columns]) < MAX_RARE_FRACTION]


def mask_rare_rows(rows: Rows, scaling: Scaling | None) -> np.ndarray:
    """Mask the rows that deviate from the center in a column that `scaling` ignores."""
    if scaling is None or not len(columns := np.flatnonzero(scaling.factor == 0)):
        return np.zeros(len(rows), bool)
    return mask_off_center(rows.X[:, columns], scaling.center[columns]).sum(1) > 0


def drop_rare_rows(sample: RowSample, scaling: Scaling | None) -> RowSample:
    return sample.filter_rows(~mask_rare_rows(sample, scaling))


def split_rare_rows(rows: Rows, scaling: Scaling | None) -> tuple[Rows, RowSample | None]:
    """Return `rows` with zero weight on the rare rows, and a sample of the rare rows."""
    is_rare = mask_rare_rows(rows, scaling)
    if not rows.weight[is_rare].any():
        return rows, None
    rare_rows = sample_rows(rows[is_rare], RARE_SAMPLE_SIZE, by_class=False)
    return replace(rows, weight=rows.weight * ~is_rare), rare_rows


def fit_slopes(rows: Rows, residuals: np.ndarray, noise: float, scaling: Scaling) -> np.ndarray:
    """Regress a model's `residuals` on the rare columns; return (n_features, n_outputs) slopes.

    `noise` is that model's mean squared error on the other rows, summed over the outputs.
    """
    columns = np.flatnonzero(scaling.factor == 0)
    offsets = to_dense(subtract_center(rows.X[:, columns], scaling.center[columns]))
    units = np.abs(offsets).max(0)
    units[units == 0] = 1
    A, sqrt_weight = offsets / units, np.sqrt(rows.weight)[:, None]
    effects = np.linalg.lstsq(A * sqrt_weight, residuals * sqrt_weight, rcond=1e-6)[0]
    signal = (rows.count @ A**2) * np.vecdot(effects, effects)
    shrinkage = (signal - _SHRINKAGE_THRESHOLD * noise).clip(0) / np.where(signal > 0, signal, 1)
    slopes = np.zeros((len(scaling.center), rows.n_outputs))
    slopes[columns] = effects * (shrinkage / units)[:, None]
    return slopes
