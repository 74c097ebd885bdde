"""Fit a ridge model on the input columns, to be blended with the hidden layer's scores."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import sparse

from elmsight.compute import thread_pool
from elmsight.compute.device import Array, Device
from elmsight.elm.network import Network, Scaling, subtract_center
from elmsight.elm.preprocessing.scaling import is_mostly_zero
from elmsight.elm.preprocessing.targets import Task
from elmsight.elm.rows import RowSample
from elmsight.elm.solvers import iterative
from elmsight.elm.solvers.ridge import build_system
from elmsight.elm.solvers.validation import AlphaSearch, HeldOut, Validator

# If both the rows and the columns exceed this, factorizing would cost as much as the hidden layer.
_MAX_DIRECT_SIZE, _MAX_SPARSE_DIRECT_SIZE = 2048, 1024
_SEARCH = AlphaSearch(start=0.03, step=3.0, tolerance=1e-3, double_step_threshold=0.6)
_CLIP_MARGIN = 1.0  # clipping at the target range would hide much of a weak penalty's error
_SPARSE_LOSS_RATIO = 1.1  # standardized word counts classify worse than their loss suggests
_LDA_ROWS = 8192  # enough to estimate the class means and the covariance
_MIN_ROWS_PER_COLUMN = 5  # with fewer, training scores overestimate the class separation
_MIN_Z_SCORE = 4.0  # an irrelevant column exceeds it with probability 1 / 16,000
_MAX_LIGHT_TAIL_RANGE = 10.0  # in standard deviations: 3.5 if uniform, up to 9 if normal


@dataclass(frozen=True)
class LinearFit:
    """``(X - center) slopes + intercept``, its held-out scores and the columns' deviations."""

    slopes: np.ndarray
    intercept: np.ndarray
    held_out: HeldOut
    std: np.ndarray


def fit_linear(
    sample: RowSample, scaling: Scaling, task: Task, n_validation: int, device: Device
) -> LinearFit:
    """Fit a ridge model to `sample`, on the columns that `scaling` does not ignore."""
    std = _compute_std(sample, scaling.center)
    used, is_sparse = (std > 0) & (scaling.factor > 0), is_mostly_zero(sample.X)
    column_factors = used / np.where(used, std, 1)
    uniform_factors = used / (np.sqrt(np.mean(std**2)) or 1)
    validator = Validator(sample, n_validation, _CLIP_MARGIN, rescale=task != "values")

    def fit_scaled(factor: np.ndarray) -> LinearFit:
        linear_scaling = Scaling(scaling.center, factor, False, scaling.dtype)
        if min(sample.X.shape) <= (_MAX_SPARSE_DIRECT_SIZE if is_sparse else _MAX_DIRECT_SIZE):
            network = Network((), linear_scaling, scaling.dtype)
            system = build_system(network, sample, device, n_validation)
            solution, held_out = validator.tune_alpha(system, network, _SEARCH, None)
            coef, intercept = solution.coef, solution.intercept
        else:
            coef, intercept, held_out = _fit_iteratively(validator, linear_scaling)
        intercept = validator.mean + held_out.gain * (intercept - validator.mean)
        return LinearFit(held_out.gain * coef * factor[:, None], intercept, held_out, std)

    fit = fit_scaled(column_factors if scaling.asinh else uniform_factors)
    if scaling.asinh and is_sparse:  # such as TF-IDF, whose column magnitudes may be informative
        unscaled, ratio = fit_scaled(uniform_factors), 1 if task == "values" else _SPARSE_LOSS_RATIO
        if unscaled.held_out.loss < ratio * fit.held_out.loss:
            fit = unscaled
    return _apply_lda(fit, sample, scaling.center) if task == "classes" else fit


def _apply_lda(fit: LinearFit, sample: RowSample, center: np.ndarray) -> LinearFit:
    """Apply linear discriminant analysis to the class scores of `fit`.

    Least squares underweights a small class, and masks a class that lies between two others. Its
    scores still span the discriminant directions, so their means and covariance correct both.
    """
    rows = sample[:_LDA_ROWS]
    if len(rows) < _MIN_ROWS_PER_COLUMN * max(rows.X.shape[1], rows.n_outputs):
        return fit
    membership = rows.y * (rows.weight / rows.weight.sum())[:, None]
    priors = membership.sum(0)
    if not priors.all():
        return fit
    scores = subtract_center(rows.X, center) @ fit.slopes + fit.intercept
    overall_mean = membership.sum(1) @ scores
    scores -= overall_mean
    means = membership.T @ scores / priors[:, None]
    covariance = (scores.T * membership.sum(1)) @ scores - (means.T * priors) @ means
    covariance += (0.01 * covariance.diagonal().mean() + 1e-12) * np.eye(len(covariance))
    W = np.linalg.solve(covariance, means.T)
    b = np.log(priors) - np.vecdot(means, W.T) / 2
    # Restore the magnitude of least-squares scores, which sum to one.
    W, b = W - W.mean(1, keepdims=True), b - b.mean()
    scale = np.sqrt(np.square(scores).sum() / (np.square(scores @ W).sum() or 1))
    W, b = scale * W, scale * (b - overall_mean @ W) + 1 / len(b)
    held_out = replace(fit.held_out, scores=fit.held_out.scores @ W + b)
    return LinearFit(fit.slopes @ W, fit.intercept @ W + b, held_out, fit.std)


def compute_trend(fit: LinearFit, fraction: float, sample: RowSample) -> np.ndarray:
    """Return the slopes for extrapolation, where `fraction` is the blend weight of `fit`.

    Only significant slopes are used, since a spurious one grows without bound along a timestamp.
    In a heavy-tailed column, where effects tend to saturate, only `fraction` of the slope is used.
    """
    variances = np.average(fit.held_out.errors**2, axis=0, weights=fit.held_out.weight)
    noise = variances[:-1] + variances[-1] / sample.n_outputs
    signal = sample.count.sum() * (fit.slopes * fit.std[:, None]) ** 2
    factors = np.where(np.ptp(sample.bounds, axis=0) < _MAX_LIGHT_TAIL_RANGE * fit.std, 1, fraction)
    return fit.slopes * (signal > _MIN_Z_SCORE**2 * noise) * factors[:, None]


def _compute_std(sample: RowSample, center: np.ndarray) -> np.ndarray:
    """Return each column's weighted standard deviation, or 0 where the squares overflow."""
    weight = sample.weight / sample.weight.sum()

    def sum_moments(span: slice) -> np.ndarray:
        Z = subtract_center(sample.X[span], center)
        with np.errstate(over="ignore"):
            return np.stack([weight[span] @ Z, weight[span] @ (Z * Z)])

    spans = thread_pool.split_range(len(sample), 2**17 * len(sample) // max(sample.X.size, 1))
    mean, mean_square = reduce(np.add, thread_pool.map_ordered(sum_moments, spans))
    is_finite = np.isfinite(mean_square)
    return np.sqrt(np.maximum(np.where(is_finite, mean_square, 0) - (mean * is_finite) ** 2, 0))


@thread_pool.restore_blas_threads()
def _fit_iteratively(validator: Validator, scaling: Scaling) -> tuple[Array, Array, HeldOut]:
    """Select `alpha` on a holdout split, then solve on all rows by conjugate gradients."""
    sample = validator.sample
    if sparse.issparse(sample.X):  # calling `scaling` could densify the matrix
        Z = subtract_center(sample.X, scaling.center) * scaling.factor
        Z = sparse.csr_array(Z, dtype=scaling.dtype)
    else:
        Z = Network((), scaling, scaling.dtype).apply(sample.X)
    # Normalize the targets and weights, so that squared sums fit float32.
    unit, weight = float(np.ptp(sample.y)) or 1.0, sample.weight / sample.weight.mean()
    scaled = replace(sample, X=Z, y=sample.y / unit, weight=weight)
    n_held_out = min(validator.n_rows, len(sample) // 5)
    path = iterative.iterate_ridge_path(scaled[n_held_out:], Z[:n_held_out])
    trials = {alpha: validator.evaluate_scores(unit * scores) for alpha, scores in path}
    alpha = min(trials, key=lambda alpha: trials[alpha].loss)
    coef, intercept = iterative.solve_ridge(scaled, alpha)
    return unit * coef, unit * intercept, trials[alpha]
