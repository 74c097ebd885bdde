"""Stratified subsampling."""

from bisect import bisect

import numpy as np

from elmsight.elm.rows import rank_within_class


def subsample_by_class(y: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` indices: all of a small class, evenly spaced ones of a large."""
    if len(y) <= max_count:
        return np.arange(len(y))
    sizes, rank = np.bincount(y), rank_within_class(y)
    if np.count_nonzero(sizes) > max_count:
        first_indices = np.flatnonzero(rank == 0)
        return first_indices[np.linspace(0, len(first_indices) - 1, max_count, dtype=int)]
    # Scale each class's ranks down to the quota, and keep the first row at each integer.
    quota = compute_class_quota(sizes, max_count)
    return np.flatnonzero(rank * quota // sizes[y] > (rank - 1) * quota // sizes[y])


def compute_class_quota(sizes: np.ndarray, total: int) -> int:
    """Return the largest cap on the class `sizes` that keeps their sum within `total`."""
    return bisect(range(1, total + 1), total, key=lambda quota: np.minimum(sizes, quota).sum())
