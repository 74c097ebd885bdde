"""The weighted ridge problem of each feature block, on all rows or with a fold left out.

With few rows it is solved in the dual. With many it is solved from the Gram matrices ``X'WX``,
which the next edit updates with only the rows whose weight changes.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from elmsight.compute import gram
from elmsight.compute.device import CPU
from elmsight.compute.jit import kernel
from elmsight.elm.network import Network, Scaling
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.ridge import Dual, Primal, Solution, System
from elmsight.elm.solvers.statistics import SufficientStatistics, accumulate_statistics
from elmsight.recognition.samples import SampleTable

Strips = tuple[np.ndarray, ...]  # the lower triangle of a Gram matrix

# The penalty, in mean squared distances of a sample from the center. Past _MAX_EFFECTIVE_SAMPLES it
# grows with the sample count, or it would fall to the rounding error of the sums.
_ALPHA, _MAX_EFFECTIVE_SAMPLES = 0.03, 1024


@dataclass(frozen=True)
class GramMatrices:
    """``X'WX`` of the rows of `samples` about `origin`, for each block and then each partition.

    `weights` has the shape (n_partitions, n_rows): what each row adds to each partition.
    """

    samples: SampleTable
    origin: np.ndarray
    weights: np.ndarray
    strips: list[list[Strips]]

    @classmethod
    def from_samples(
        cls,
        samples: SampleTable,
        blocks: np.ndarray,
        weights: np.ndarray,
        previous: "GramMatrices | None",
    ) -> Self:
        """Compute the matrices, from `previous` at a cost that grows with the rows that differ."""
        if previous is None or len(previous.weights) != len(weights):
            origin = samples.get_features(slice(None, None, 1 + len(samples) // 256)).mean(0)
            strips = [[gram.allocate_strips(b - a, CPU) for _ in weights] for a, b in blocks]
            updates = [(samples, weights)]
        else:
            origin, strips = previous.origin, [list(each) for each in previous.strips]
            old_keys, new_keys = _compute_row_keys(previous.samples), _compute_row_keys(samples)
            _, old_rows, new_rows = np.intersect1d(old_keys, new_keys, return_indices=True)
            old_changes, new_changes = -previous.weights, weights.copy()
            new_changes[:, new_rows] += old_changes[:, old_rows]
            old_changes[:, old_rows] = 0
            updates = [(previous.samples, old_changes), (samples, new_changes)]
        for table, changes in updates:
            for block, partition in np.ndindex(len(blocks), len(weights)):
                columns, change = slice(*blocks[block]), changes[partition]
                for combine, weight in ((np.add, change.clip(0)), (np.subtract, (-change).clip(0))):
                    if weight.any():
                        update = _compute_gram(table, columns, origin[columns], weight)
                        total = strips[block][partition]
                        strips[block][partition] = tuple(map(combine, total, update, update))
        return cls(samples, origin, weights, strips)


def _compute_row_keys(samples: SampleTable) -> np.ndarray:
    return samples.ids + (2 * samples.augmentation + samples.is_masked).astype(np.uint64)


def _compute_gram(
    samples: SampleTable, columns: slice, origin: np.ndarray, weight: np.ndarray
) -> Strips:
    used, step = np.flatnonzero(weight), np.float32(samples.step)
    centering = Scaling(origin / step, np.full_like(origin, step), False, "float32")
    rows = Rows.from_arrays(samples.codes[used, columns], np.empty((len(used), 0)), 0, weight[used])
    return accumulate_statistics(Network((), centering), rows, np.empty(0), CPU).strips


@dataclass(frozen=True)
class RidgeProblem:
    """One-hot targets for the rows of a sample table, which `weights` divide into partitions.

    Attributes
    ----------
    weights : array of shape (n_partitions, n_rows)
    class_sums : array of shape (n_partitions, n_classes, n_features)
        The weighted sums of the features, about `origin`.
    grams : GramMatrices, or None if the dual is the smaller problem
    """

    samples: SampleTable
    blocks: np.ndarray
    weights: np.ndarray
    origin: np.ndarray
    class_sums: np.ndarray
    grams: GramMatrices | None
    alpha: float = _ALPHA

    @classmethod
    def from_samples(
        cls,
        samples: SampleTable,
        blocks: np.ndarray,
        weights: np.ndarray,
        previous: GramMatrices | None,
    ) -> Self:
        if np.count_nonzero(weights) > np.diff(blocks).max():
            grams = GramMatrices.from_samples(samples, blocks, weights, previous)
            origin = grams.origin
        else:
            grams, origin = None, samples.get_features(samples.original_rows).mean(0)
        sums = np.zeros((len(weights), len(samples.labels), len(origin)), np.float32)
        _sum_by_class(samples.codes, np.float32(samples.step), origin, samples.y, weights, sums)
        return cls(samples, blocks, weights, origin, sums, grams)

    def solve_block(self, block: int, training_sets: list[list[int]]) -> list[Solution]:
        """Solve for each list of partitions. A solution applies to the features less `origin`."""
        columns = slice(*self.blocks[block])
        if self.grams is None:
            X = self.samples.get_features(slice(None), columns) - self.origin[columns]
            build_system = partial(self._build_dual, X, CPU.outer(X))
        else:
            build_system = partial(self._build_primal, self.grams.strips[block], columns)
        solutions = []
        for partitions in training_sets:
            system = build_system(partitions)
            n_samples = np.count_nonzero(self.weights[partitions][:, self.samples.original_rows])
            trace = system.scale * len(system.gram)
            alpha = self.alpha * trace / min(int(n_samples), _MAX_EFFECTIVE_SAMPLES)
            solutions.append(system.solve(alpha))
        return solutions

    def _build_dual(self, X: np.ndarray, products: np.ndarray, partitions: list[int]) -> System:
        weight = self.weights[partitions].sum(0)
        used, n_classes = np.flatnonzero(weight), len(self.samples.labels)
        rows = Rows.from_arrays(X[used], self.samples.y[used], n_classes, weight[used])
        return Dual(products[used][:, used], rows, "float32", H=rows.X)

    def _build_primal(self, strips: list[Strips], columns: slice, partitions: list[int]) -> System:
        class_sums = sum(self.class_sums[index, :, columns] for index in partitions)
        weight = np.bincount(self.samples.y, self.weights[partitions].sum(0))
        addends = zip(*(strips[index] for index in partitions), strict=True)
        statistics = SufficientStatistics(
            tuple(sum(parts[1:], parts[0]) for parts in addends),
            np.vstack([np.sum(class_sums, axis=0, dtype=float), class_sums]).T,
            np.r_[weight.sum(), weight],
            np.zeros(len(weight)),
        )
        return Primal(statistics, "float32")


@kernel
def _sum_by_class(
    codes: np.ndarray,
    step: float,
    origin: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    for partition in range(len(weights)):
        for row in np.flatnonzero(weights[partition]):
            weight, total = np.float32(weights[partition, row]), sums[partition, y[row]]
            for j in range(len(origin)):
                total[j] += weight * (np.float32(codes[row, j]) * step - origin[j])
