"""Assign samples to cross-validation folds, keeping near duplicates together."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmsight.elm.rows import rank_within_class
from elmsight.recognition.samples import SampleTable

N_FOLDS = 3
_POWER_ITERATIONS = 8


@dataclass(frozen=True)
class Folds:
    """A class's groups are dealt into the folds. If it has one group, that group's thirds are.

    The thirds lie along the group's first principal axis. Consecutive video frames are near
    duplicates, so random thirds would be optimistic.

    Attributes
    ----------
    fold : array of shape (n_rows,)
        The fold that holds out each row, or -1 for the background and a class of one sample.
    thirds_by_group : dict
        A cache for the next fit, keyed by the IDs of a group's samples.
    """

    fold: np.ndarray
    thirds_by_group: dict[bytes, np.ndarray]

    @classmethod
    def from_samples(cls, samples: SampleTable, previous: "Folds | None" = None) -> Self:
        rows, cached = samples.original_rows, previous.thirds_by_group if previous else {}
        y = samples.y[rows]
        # Each class deals its groups in the same order, so that a fold holds out one session, such
        # as every class's video 2. That order is by the name's last number, then by lowest ID.
        codes, first_indices, groups = np.unique(samples.groups[rows], True, True)
        order = np.lexsort((first_indices[groups], codes[groups] >> 32, y))
        starts = np.flatnonzero(np.diff(y[order] * len(codes) + groups[order], prepend=-1))
        group_classes = y[order[starts]]
        fold, thirds_by_group = np.full(len(y), -1), {}
        ranks, group_counts = rank_within_class(group_classes), np.bincount(group_classes)
        for indices, rank in zip(np.split(order, starts[1:]), ranks, strict=True):
            if group_counts[y[indices[0]]] > 1:
                fold[indices] = rank % N_FOLDS
            elif len(indices) > 1:
                ids = samples.ids[rows[indices]].tobytes()
                if (thirds := cached.get(ids)) is None:
                    thirds = _split_into_thirds(samples.get_features(rows[indices]))
                fold[indices] = thirds_by_group[ids] = thirds
        fold[~samples.is_labeled[y]] = -1
        return cls(fold[samples.sample_indices], thirds_by_group)


def _split_into_thirds(X: np.ndarray) -> np.ndarray:
    """Rank the rows along their first principal axis, found by power iteration."""
    X = X - X.mean(0, dtype=float).astype(np.float32)
    X /= X.std(0) + 1e-3 * X.std() + np.float32(1e-30)  # so that no single block sets the axis
    projection = np.vecdot(X, X[np.vecdot(X, X).argmax()])
    for _ in range(_POWER_ITERATIONS):
        projection = np.vecdot(X, np.einsum("i,ij", projection, X))
        projection /= np.abs(projection).max() or 1
    return np.argsort(np.argsort(projection, kind="stable")) * N_FOLDS // len(X)
