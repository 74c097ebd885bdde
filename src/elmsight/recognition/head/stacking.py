"""Fit the block weights and the softmax temperature, by the log loss of held-out scores."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from elmsight.elm.calibration import fit_inverse_temperature

DEFAULT_INVERSE_TEMPERATURE = 10.0  # used when no sample can be held out
_N_WRONG_CLASSES = 15  # the highest-scoring ones; the weights hardly depend on the rest
_PENALTY = 4e-3  # spreads the weight over blocks that are equally free of errors
_MAX_SCORES = 2**20  # enough to fit one temperature


def fit_stacking_weights(scores: np.ndarray, y: np.ndarray, last_prior: float = 1) -> np.ndarray:
    """Return positive weights that sum to 1, for `scores` of shape (blocks, rows, classes).

    Where the scores are no evidence, the last block gets `last_prior` times each other's weight.
    """
    n_blocks, n_rows, n_classes = scores.shape
    prior = np.r_[np.ones(n_blocks - 1), last_prior]
    default = (prior / prior.sum()).astype(np.float32)
    if not n_rows or 1 in (n_blocks, n_classes):
        return default
    totals = scores.sum(0)
    totals[np.arange(n_rows), y] = np.inf
    count = min(1 + _N_WRONG_CLASSES, n_classes)
    top = np.argpartition(-totals, (0, count - 1), axis=1)[:, :count]  # the true class first
    scores = np.take_along_axis(scores, top[None], axis=2).astype(float)
    weight = 1 / np.bincount(y)[y] / len(set(y))
    # With many classes all scores are small, so the penalty applies to the resulting logits.
    ridge = _PENALTY * np.mean(scores[:, :, 0] ** 2) * prior.mean() / prior

    def compute_loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(factors, scores, 1), axis=1)
        gradient = ((np.exp(logs) * scores).sum(2) - scores[:, :, 0]) @ weight
        return ridge * factors @ factors - logs[:, 0] @ weight, gradient + 2 * ridge * factors

    start = DEFAULT_INVERSE_TEMPERATURE * default
    factors = minimize(compute_loss, start, jac=True, bounds=[(1e-2, None)] * n_blocks).x
    return (factors / factors.sum()).astype(np.float32)


def calibrate_softmax(scores: np.ndarray, y: np.ndarray) -> float:
    """Return the inverse temperature for `scores` of shape (rows, classes)."""
    n_rows, n_classes = scores.shape
    if not n_rows or n_classes == 1:
        return DEFAULT_INVERSE_TEMPERATURE
    rows = np.argsort(y, kind="stable")[:: 1 + scores.size // _MAX_SCORES]
    targets = y[rows, None] == np.arange(n_classes)
    return fit_inverse_temperature(scores[rows], targets, np.ones(len(rows)), len(rows))
