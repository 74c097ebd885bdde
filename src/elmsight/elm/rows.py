"""Training rows, and a bottom-k hash sample that is independent of their order and batching."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from elmsight.compute import thread_pool
from elmsight.compute.device import Array, to_dense
from elmsight.compute.jit import kernel

SAMPLE_SIZE = 4096  # distinct rows that determine the scaling and the hidden layer


@dataclass(frozen=True)
class Rows:
    """Inputs with their targets and sample weights.

    `y` is a target matrix, or a vector of class indices that represents one-hot rows. `count` is
    the number of observations that a row represents; leave-one-out removes one of them.
    """

    X: Array
    y: np.ndarray
    n_outputs: int
    weight: np.ndarray
    count: np.ndarray

    @staticmethod
    def from_arrays(
        X: Array, y: np.ndarray, n_outputs: int, weight: np.ndarray | None = None
    ) -> "Rows":
        """Wrap arrays. Integer weights that include a 1 are treated as repeat counts."""
        ones = np.broadcast_to(1.0, len(y))
        if weight is None:
            return Rows(X, y, n_outputs, ones, ones)
        are_counts = (weight == 1).any() and (weight % 1 == 0).all()
        return Rows(X, y, n_outputs, weight, weight if are_counts else ones)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: slice | np.ndarray) -> "Rows":
        X, y = self.X[index], self.y[index]
        return Rows(X, y, self.n_outputs, self.weight[index], self.count[index])

    @property
    def targets(self) -> np.ndarray:
        if self.y.ndim == 2:
            return self.y
        return (self.y[:, None] == np.arange(self.n_outputs)).astype(np.float64)

    def apply_class_weights(self, factors: np.ndarray | None) -> Self:
        return self if factors is None else replace(self, weight=self.weight * factors[self.y])

    def expand_outputs(self, columns: np.ndarray, n_outputs: int) -> Self:
        """Return a copy with `n_outputs` outputs, in which output ``i`` is ``columns[i]``."""
        y = columns[self.y] if self.y.ndim == 1 else scatter_columns(self.y, columns, n_outputs)
        return replace(self, y=y, n_outputs=n_outputs)


@dataclass(frozen=True)
class RowSample(Rows):
    """The distinct rows with the smallest `hashes` in hash order, then rows of rare classes.

    Duplicate inputs are merged into one row with their summed weight and mean target, which leaves
    the least-squares solution unchanged. A `complete` sample is thus equivalent to all the data.
    `scatter` is the weighted sum of squares of each row's merged targets about their mean, and
    `bounds` holds each column's minimum and maximum over all the data.
    """

    hashes: np.ndarray
    complete: bool
    scatter: np.ndarray
    bounds: np.ndarray

    def filter_rows(self, mask: np.ndarray) -> Self:
        if mask.all():
            return self
        hashes, scatter = self.hashes[mask], self.scatter[mask]
        return replace(self, **vars(self[mask]), hashes=hashes, scatter=scatter)

    def truncate_to(self, size: int, by_class: bool) -> Self:
        """Return the sample of about `size` rows of the same data."""
        if len(self) <= size:
            return self
        mask = _select_rows(len(self), self.y if by_class else None, size, self.n_outputs)
        return replace(self.filter_rows(mask), complete=self.complete and bool(mask.all()))

    def estimate_distinct_count(self) -> int:
        """Count the data's distinct rows; from the hash density if the sample is incomplete."""
        rank = min(len(self), SAMPLE_SIZE) - 1
        return len(self) if self.complete else int(rank * 2**64 / (int(self.hashes[rank]) + 1))


def scatter_columns(matrix: np.ndarray, columns: np.ndarray, width: int) -> np.ndarray:
    """Copy the last axis of `matrix` to `columns` of a zero array of the given `width`."""
    result = np.zeros((*matrix.shape[:-1], width))
    result[..., columns] = matrix
    return result


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    """Copy `parts` into one batch."""
    if any(sparse.issparse(part.X) for part in parts):
        X = sparse.vstack([sparse.csr_array(part.X) for part in parts], format="csr")
    else:
        X = np.concatenate([part.X for part in parts])
    has_indices = all(part.y.ndim == 1 for part in parts)
    y = np.concatenate([part.y if has_indices else part.targets for part in parts])
    weight = np.concatenate([part.weight for part in parts])
    return Rows(X, y, parts[0].n_outputs, weight, np.concatenate([part.count for part in parts]))


def sample_rows(rows: Rows, size: int, by_class: bool) -> RowSample:
    """Sample about `size` distinct rows; with `by_class`, include rows of every class."""
    X = rows.X if rows.weight.all() or not rows.weight.any() else rows.X[rows.weight > 0]
    scatter = np.broadcast_to(0.0, len(rows))
    return _build_sample(rows, _hash_rows(rows.X), scatter, size, by_class, compute_bounds(X))


def merge_samples(parts: Sequence[RowSample], size: int, by_class: bool) -> RowSample:
    """Return the sample of the union of the data that `parts` were sampled from."""
    parts = [part for part in parts if part] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    hashes = np.concatenate([part.hashes for part in parts])
    scatter = np.concatenate([part.scatter for part in parts])
    bounds = compute_bounds(np.concatenate([part.bounds for part in parts]))
    merged = _build_sample(concatenate_rows(parts), hashes, scatter, size, by_class, bounds)
    return replace(merged, complete=merged.complete and all(part.complete for part in parts))


def compute_bounds(X: Array) -> np.ndarray:
    """Return the column minima and maxima, with shape (2, n_features)."""
    return np.stack([to_dense(bound).ravel() for bound in (X.min(0), X.max(0))], dtype=np.float64)


def _build_sample(
    rows: Rows, hashes: np.ndarray, scatter: np.ndarray, size: int, by_class: bool, bounds: Array
) -> RowSample:
    """Sort `rows` by hash, merge duplicates, and retain about `size` rows of nonzero weight."""
    order = np.flatnonzero(rows.weight)
    order = order[np.argsort(hashes[order])]
    starts = np.flatnonzero(np.r_[True, np.diff(hashes[order]) != 0][: len(order)])
    labels = rows.y[order[starts]] if by_class and len(starts) > size else None
    selected = _select_rows(len(starts), labels, size, rows.n_outputs)
    repeats = np.diff(starts, append=len(order))
    members, firsts = order[np.repeat(selected, repeats)], order[starts[selected]]
    n_groups = len(firsts)
    groups = np.repeat(np.arange(n_groups), repeats[selected])  # the merged row of each member
    weights, y = rows.weight[members], rows.y[members]
    weight = np.bincount(groups, weights, n_groups)
    if y.ndim == 1:
        sums = sparse.coo_array((weights, (groups, y)), (n_groups, rows.n_outputs))
        targets = sums.toarray() / weight[:, None]
        squares = 1 - 2 * targets[groups, y] + np.vecdot(targets, targets)[groups]
    else:
        membership = sparse.csr_array((weights, (groups, np.arange(len(y)))), (n_groups, len(y)))
        targets = membership @ y / weight[:, None]
        squares = np.square(y - targets[groups]).sum(1)
    scatter = np.bincount(groups, scatter[members] + weights * squares.clip(0), n_groups)
    count = np.bincount(groups, rows.count[members], n_groups)
    merged = (rows.X[firsts], targets, rows.n_outputs, weight, count, hashes[firsts])
    return RowSample(*merged, bool(selected.all()), scatter, bounds)


def _select_rows(n_rows: int, y: np.ndarray | None, size: int, n_classes: int) -> np.ndarray:
    """Mask the first `size` rows and, given the classes `y`, the first rows of each class."""
    selected = np.arange(n_rows) < size
    if y is not None:
        ranks = rank_within_class(y if y.ndim == 1 else y.argmax(1))
        selected |= ranks < max(size // (8 * n_classes), 1)
    return selected


def rank_within_class(labels: np.ndarray) -> np.ndarray:
    """For each class index in `labels`, count the equal indices that precede it."""
    order = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
    sizes = np.bincount(labels)
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def _hash_rows(X: Array) -> np.ndarray:
    """Return a 64-bit hash of each row's values, independent of dtype and sparse format."""

    def hash_tile(span: slice) -> np.ndarray:
        tile = X[span]
        if sparse.issparse(tile):
            values, indices, indptr = tile.data, tile.indices.astype(int), tile.indptr.astype(int)
        else:
            values, indices = tile.ravel(), np.empty(0, int)
            indptr = np.arange(0, tile.size + 1, tile.shape[1])
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        return _hash_csr(np.require(values, dtype, ["C", "W"]), indices, indptr)

    spans = thread_pool.split_range(X.shape[0], 2**20 * X.shape[0] // max(X.size, 1))
    return np.concatenate(list(thread_pool.map_ordered(hash_tile, spans)))


@kernel
def _hash_csr(values: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    # Sum splitmix64(value, column) over each row's nonzero values. Empty `indices` means dense.
    u64 = np.uint64
    hashes = np.empty(len(indptr) - 1, np.uint64)
    for i in range(len(hashes)):
        total, start = u64(0), u64(indptr[i])
        for k in range(start, u64(indptr[i + 1])):
            column = u64(indices[k]) if len(indices) else k - start
            bits = np.float64(values[k]).view(np.uint64)
            z = bits + (column + u64(1)) * u64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
            total += z ^ (z >> u64(31)) if bits << u64(1) else u64(0)
        hashes[i] = total
    return hashes
