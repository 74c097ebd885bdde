"""Temperature scaling: convert scores to probabilities with one factor fitted on held-out data."""

import numpy as np

_SCORE_RANGE = (-2, 3)  # targets are 0 or 1; clipping bounds the influence of an outlier
_MAX_NEWTON_ITERATIONS = 30


def compute_probabilities(scores: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Return ``softmax(inverse_temperature * scores)``, which preserves the class ranking."""
    odds = np.multiply(scores, inverse_temperature, dtype=np.float64)
    odds -= odds.max(-1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(-1, keepdims=True)
    return odds


def stack_binary_scores(scores: np.ndarray) -> np.ndarray:
    """Expand multi-label scores to (negative, positive) pairs along a new last axis."""
    return np.stack([1 - scores, scores], axis=-1)


def fit_inverse_temperature(
    scores: np.ndarray, targets: np.ndarray, weight: np.ndarray, n_observations: float
) -> float:
    """Minimize the log loss over the inverse temperature, by Newton's method on its logarithm."""
    scores = scores.clip(*_SCORE_RANGE)
    observed = np.vecdot(_smooth_labels(targets, n_observations), scores) @ weight
    inverse_temperature = 8.0
    for _ in range(_MAX_NEWTON_ITERATIONS):
        weighted = compute_probabilities(scores, inverse_temperature) * scores
        mean = weighted.sum(1)
        curvature = (np.vecdot(weighted, scores) - mean**2) @ weight
        step = (observed - mean @ weight) / (inverse_temperature * curvature + 1e-300)
        inverse_temperature *= np.exp(np.clip(step, -1, 1))
        if abs(step) < 1e-6 or not 0.05 < inverse_temperature < 1e4:
            break
    return float(inverse_temperature)


def fit_blend_weight(
    scores: np.ndarray, targets: np.ndarray, weight: np.ndarray, n_observations: float
) -> float:
    """Return the weight of ``scores[1]`` in the blend with ``scores[0]`` of minimum log loss.

    Squared error would reward scores that saturate at 0 and 1 over a correct decision boundary.
    """
    scores = scores.clip(*_SCORE_RANGE)
    observed = np.vecdot(scores, _smooth_labels(targets, n_observations)) @ weight
    factors = np.zeros(2)  # one inverse temperature per model
    for _ in range(_MAX_NEWTON_ITERATIONS):
        logits = factors[0] * scores[0] + factors[1] * scores[1]
        weighted = compute_probabilities(logits, 1.0) * scores
        means = weighted.sum(2)
        hessian = (weighted * weight[:, None]).reshape(2, -1) @ scores.reshape(2, -1).T
        hessian -= (means * weight) @ means.T
        step = np.linalg.lstsq(hessian, observed - means @ weight, rcond=1e-9)[0]
        # With many classes a full step overshoots, so the factors at most double.
        relative_step = np.abs(step).sum() / max(np.abs(factors).sum(), 4)
        factors += step / max(relative_step, 1)
        if relative_step < 1e-2:
            break
    factors = factors.clip(0)
    return float(factors[1] / factors.sum()) if factors.any() else 1.0


def _smooth_labels(targets: np.ndarray, n_observations: float) -> np.ndarray:
    """Apply Platt's label smoothing, which keeps the optimum finite for separable scores."""
    smoothing = 1 / (n_observations + 2)
    return (1 - smoothing) * targets + smoothing / targets.shape[1]
