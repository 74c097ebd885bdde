"""Measure held-out errors on the first rows of a sample, and select `alpha` by them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from elmsight.elm.network import Network
from elmsight.elm.rows import RowSample, compute_bounds
from elmsight.elm.solvers.ridge import Dual, Primal, Solution

VALIDATION_ROWS = 1536  # whose leave-one-out scores determine alpha and the calibration
_MAX_GAIN = 10.0  # scores that a penalty shrinks further are mostly the intercept's noise


class AlphaSearch(NamedTuple):
    """A line search from `start` times the Gram matrix's mean diagonal, by factors of `step`.

    While `alpha` decreases, a relative loss reduction below `tolerance` ends the search, and one
    above `double_step_threshold` doubles the next step.
    """

    start: float = 1e-4
    step: float = 8.0  # the neurons' held-out error is flat at this scale
    tolerance: float = 0.0
    double_step_threshold: float = 1.0


@dataclass(frozen=True)
class HeldOut:
    """The held-out `scores` of the first rows of a sample, with their `errors` and `weight`.

    The last column of `errors` is the scatter of a merged row's targets; without it, interpolating
    their mean would have zero loss. `gain` is the factor applied to the scores about their mean.
    """

    scores: np.ndarray
    errors: np.ndarray
    weight: np.ndarray
    gain: float = 1.0

    @property
    def loss(self) -> float:
        return float(self.weight @ np.vecdot(self.errors, self.errors))

    def fit_blend_weight(self, other: "HeldOut") -> float:
        """Return the weight of `other`, which may have fewer rows, in the minimum-loss blend."""
        errors = self.errors[: len(other.errors)]
        difference = errors - other.errors
        norm = other.weight @ np.vecdot(difference, difference)
        slope = other.weight @ np.vecdot(difference, errors)
        return float(np.clip(slope / norm, 0, 1)) if norm else 1.0

    def blend_with(self, other: "HeldOut", fraction: float) -> "HeldOut":
        n_rows = len(other.scores)
        scores = (1 - fraction) * self.scores[:n_rows] + fraction * other.scores
        errors = (1 - fraction) * self.errors[:n_rows] + fraction * other.errors
        return HeldOut(scores, errors, other.weight) if fraction else self


class Validator:
    """Evaluates held-out scores of the first `n_rows` rows of `sample`.

    Scores are clipped to the target range, widened by `margin` times its length, so that one
    outlier cannot dominate the loss. With `rescale` they first get their optimal gain, so that
    uniform shrinkage, which does not affect a classifier, is not penalized.
    """

    def __init__(
        self, sample: RowSample, n_rows: int, margin: float = 0.0, rescale: bool = False
    ) -> None:
        bounds = compute_bounds(sample.y)
        self.sample, self.n_rows, self.rescale = sample, n_rows, rescale
        self.bounds = bounds + np.outer([-margin, margin], np.ptp(bounds, axis=0))
        self.mean = sample.weight @ sample.y / sample.weight.sum()

    def evaluate_scores(self, scores: np.ndarray, inflation: np.ndarray | float = 1.0) -> HeldOut:
        """`inflation` is the factor by which leaving each row out increases its residual."""
        n_rows, gain = len(scores), 1.0
        targets, weight = self.sample.y[:n_rows], self.sample.weight[:n_rows]
        if self.rescale:
            centered = scores.clip(*self.bounds) - self.mean
            norm = weight @ np.vecdot(centered, centered) or 1.0
            slope = weight @ np.vecdot(centered, targets - self.mean) / norm
            gain = float(np.clip(slope, 1, _MAX_GAIN))
            scores = self.mean + gain * (scores - self.mean)
        scatter = np.sqrt(self.sample.scatter[:n_rows] / weight) * inflation
        errors = np.column_stack([scores.clip(*self.bounds) - targets, scatter])
        return HeldOut(scores, errors, weight, gain)

    def tune_alpha(
        self, system: Primal | Dual, network: Network, search: AlphaSearch, alpha: float | None
    ) -> tuple[Solution, HeldOut]:
        """Solve for `alpha` or, if it is None, for a local minimum of the leave-one-out loss."""
        rows, H = self.sample[: self.n_rows], None
        if isinstance(system, Primal):
            H = system.device.to_device(network.apply(rows.X, system.device))

        def try_alpha(alpha: float) -> tuple[Solution, HeldOut]:
            solution = system.solve(alpha)
            return solution, self.evaluate_scores(*system.compute_loo_scores(solution, rows, H))

        if alpha is not None:
            return try_alpha(alpha)
        start, min_alpha = max(search.start * system.scale, system.min_ridge), system.min_ridge
        best, held_out = try_alpha(start)
        for step in (search.step, 1 / search.step):
            stride = step
            while min_alpha * 4 / 3 / search.step < best.alpha * step < 1e4 * system.scale:
                trial, result = try_alpha(max(best.alpha * stride, min_alpha))
                if not result.loss < held_out.loss:
                    break
                reduction, best, held_out = 1 - result.loss / held_out.loss, trial, result
                if step < 1 and reduction < search.tolerance:
                    break
                stride = step**2 if step < 1 and reduction > search.double_step_threshold else step
            if best.alpha != start:
                break
        return best, held_out
