"""The scorer: one ridge regression per feature block, stacked by their held-out scores."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.cpu.kernels import multiply_few_columns
from elmsight.compute.device import CPU
from elmsight.elm.layers.kernel import compute_nystroem_whitening
from elmsight.elm.network import Layer, Network, Scaling, compute_squared_norms
from elmsight.recognition.head.metric import Metric
from elmsight.recognition.head.neighbors import find_nearest_rows
from elmsight.recognition.head.ridge_problem import GramMatrices, RidgeProblem
from elmsight.recognition.head.stacking import calibrate_softmax, fit_stacking_weights
from elmsight.recognition.head.subsampling import subsample_by_class
from elmsight.recognition.samples import SampleTable

_MAX_HELD_OUT_SAMPLES = 1536  # enough to weight the blocks and to report an accuracy
_CLASS_SIZE_POWER = 0.15  # beside classes of 80 samples, one of 3 has its scores raised by 2/3
_MIN_LINEAR_FEATURES = 512  # with fewer, classes are seldom linearly separable
_NEGATIVE_WEIGHT = 0.5  # of all negative rows together, relative to all classes together
_N_LANDMARKS = 1024
_GAMMA = 0.25  # divided by the mean squared distance from the center


@dataclass(frozen=True)
class RidgeStack:
    """The scores ``((features - origin) steps) output_weights' + intercept``: about 1 if known.

    The blocks' regressions are linear, so their weighted sum is one matrix. It is stored in 16
    bits, since with many classes reading it dominates a frame's time. Narrow features first pass
    through the radial neurons of `hidden`, whose output weights cancel too much to be quantized.
    """

    metric: Metric
    stacking_weights: np.ndarray
    hidden: Network | None
    origin: np.ndarray
    steps: np.ndarray
    output_weights: np.ndarray
    intercept: np.ndarray
    inverse_temperature: float

    @property
    def blocks(self) -> np.ndarray:
        return self.metric.blocks

    def compute_scores(self, X: np.ndarray) -> np.ndarray:
        if self.hidden is not None:
            with thread_pool.limit_blas_threads():
                X = self.hidden.apply(X)
        offsets = np.subtract(X, self.origin, dtype=np.float32, order="C")
        offsets *= self.steps
        scores = np.empty((len(X), len(self.intercept)), np.float32)
        multiply_few_columns(offsets, self.output_weights, scores)
        return scores + self.intercept

    def compute_distances(
        self, samples: SampleTable, X: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        nearest, _ = find_nearest_rows(samples, X, classes, samples.y, self.blocks)
        return self.metric.compute_products(samples, X, nearest, None)[0]


class HeldOutScores(NamedTuple):
    """The stack's scores for some `rows` of the sample table, when fitted without their fold."""

    rows: np.ndarray
    scores: np.ndarray


def fit_stack(
    samples: SampleTable,
    metric: Metric,
    fold: np.ndarray,
    previous: GramMatrices | None,
    negatives: np.ndarray | None = None,
    last_prior: float = 1,
) -> tuple[RidgeStack, HeldOutScores, GramMatrices | None]:
    """Fit a stack. With many samples, also return the Gram matrices for the next call.

    `negatives` are the codes of rows that should score zero for every class. `last_prior` is that
    of `fit_stacking_weights`.
    """
    if samples.n_features < _MIN_LINEAR_FEATURES:
        return *_fit_kernel_stack(samples, metric, fold), None
    is_large = len(samples.original_rows) > _MAX_HELD_OUT_SAMPLES
    stack, held_out, grams = _fit_linear_stack(
        samples, metric, fold, previous, negatives, last_prior
    )
    return stack, held_out, grams if is_large and negatives is None else None


def _fit_linear_stack(
    samples: SampleTable,
    metric: Metric,
    fold: np.ndarray,
    previous: GramMatrices | None,
    negatives: np.ndarray | None = None,
    last_prior: float = 1,
) -> tuple[RidgeStack, HeldOutScores, GramMatrices | None]:
    # Partition 0 is never held out, and each other one is in turn. A large table needs just one.
    partition = np.unique(np.r_[-1, fold], return_inverse=True)[1][1:]
    if len(samples.original_rows) > _MAX_HELD_OUT_SAMPLES:
        partition = (fold == 0).astype(int)
    weights = (partition == np.arange(partition.max() + 1)[:, None]) * _compute_row_weights(samples)
    table, blocks = samples, metric.blocks
    if negatives is not None:  # one more class, which is never held out and has no output
        table, extra = samples.append_negatives(negatives), np.zeros((len(weights), len(negatives)))
        extra[0] = _NEGATIVE_WEIGHT * len(samples.labels) / len(negatives)
        weights = np.hstack([weights, extra])
    problem = RidgeProblem.from_samples(table, blocks, weights, previous)
    # The penalty follows the total variance, which negatives inflate.
    problem = problem if negatives is None else replace(problem, alpha=problem.alpha / 2)
    rows = _select_held_out_rows(samples, partition > 0)
    # A small class is overfitted, and so scores low on its other views.
    gains = samples.class_sizes**-_CLASS_SIZE_POWER
    fit_block = partial(_fit_block, problem, rows, partition[rows], gains / np.median(gains))
    coefs, intercepts, scores = zip(
        *thread_pool.map_ordered(fit_block, range(len(blocks))), strict=True
    )
    block_weights = fit_stacking_weights(np.stack(scores), samples.y[rows], last_prior)
    held_out = HeldOutScores(rows, np.tensordot(block_weights, scores, 1))

    output_weights = np.zeros((len(samples.labels), samples.n_features), np.int16)
    steps = np.zeros(samples.n_features, np.float32)
    for weight, coef, (start, stop) in zip(block_weights, coefs, blocks, strict=True):
        step = np.maximum(np.abs(coef).max(1), 1e-30) / 32_767
        output_weights[:, start:stop], steps[start:stop] = np.rint(coef.T / step), weight * step
    stack = RidgeStack(
        metric,
        block_weights,
        None,
        problem.origin,
        steps,
        output_weights,
        block_weights @ np.stack(intercepts),
        calibrate_softmax(held_out.scores, samples.y[rows]),
    )
    return stack, held_out, problem.grams


def _fit_kernel_stack(
    samples: SampleTable, metric: Metric, fold: np.ndarray
) -> tuple[RidgeStack, HeldOutScores]:
    """Kernel ridge by the Nystroem method: ridge on the whitened output of radial neurons."""
    landmarks = samples.get_features(subsample_by_class(samples.y, _N_LANDMARKS))
    center = landmarks.mean(0)
    landmarks -= center
    gamma = _GAMMA / (float(compute_squared_norms(landmarks).mean()) or 1.0)
    layer = Layer.from_centers(landmarks, gamma)
    hidden = Network((layer,), Scaling(center, np.ones_like(center), False, "float32"))
    with thread_pool.restore_blas_threads():
        whitening = compute_nystroem_whitening(layer(landmarks))

    H = hidden.apply(samples.get_features(slice(None)))
    origin = H.mean(0)
    whitened = replace(samples, codes=CPU.multiply_matrices(H - origin, whitening), step=1.0)
    single_block = Metric(np.array([[0, whitened.n_features]]), whitened.codes[:0])
    linear, held_out, _ = _fit_linear_stack(whitened, single_block, fold, None)
    weights = linear.output_weights * linear.steps
    stack = RidgeStack(
        metric,
        np.full(len(metric.blocks), 1 / len(metric.blocks)),
        hidden,
        origin,
        np.ones_like(origin),
        weights @ whitening.T,
        linear.intercept - weights @ linear.origin,
        linear.inverse_temperature,
    )
    return stack, held_out


def _compute_row_weights(samples: SampleTable) -> np.ndarray:
    """Weights that sum to about 1 per class, in steps, so that a new row seldom changes others."""
    is_used = ~samples.is_masked | samples.uses_masks
    exponents = np.rint(4 * np.log2(np.bincount(samples.y, is_used))) / 4
    return is_used * 2 ** -exponents[samples.y]


def _select_held_out_rows(samples: SampleTable, is_available: np.ndarray) -> np.ndarray:
    """A bounded number of unaugmented rows: unmasked, and also masked if masks are used."""
    rows = samples.original_rows[is_available[samples.original_rows]]
    rows = rows[subsample_by_class(samples.y[rows], _MAX_HELD_OUT_SAMPLES)]
    return np.union1d(rows, samples.get_masked_rows(rows)) if samples.uses_masks else rows


def _fit_block(
    problem: RidgeProblem, rows: np.ndarray, partitions: np.ndarray, gains: np.ndarray, block: int
) -> list[np.ndarray]:
    """Return one block's output weights, intercept, and the held-out scores of `rows`."""
    samples, columns = problem.samples, slice(*problem.blocks[block])
    everything = list(range(len(problem.weights)))
    training_sets = [everything] + [everything[:i] + everything[i + 1 :] for i in everything[1:]]
    solutions = problem.solve_block(block, training_sets)
    scores = np.zeros((len(rows), len(samples.labels)), np.float32)
    for partition, solution in enumerate(solutions[1:], 1):
        queries = np.flatnonzero(partitions == partition)
        X = samples.get_features(rows[queries], columns) - problem.origin[columns]
        scores[queries] = X @ solution.coef + solution.intercept
    results = solutions[0].coef, solutions[0].intercept, scores
    return [np.multiply(result[..., : len(gains)], gains, dtype=np.float32) for result in results]
