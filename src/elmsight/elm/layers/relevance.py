"""Learn the radial neurons' distance metric from the gradients of small pilot ELMs."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import chdtri

from elmsight.compute.device import to_dense
from elmsight.elm.layers.hidden import draw_layer
from elmsight.elm.layers.radial import MetricPrior, draw_radial_layer
from elmsight.elm.network import Layer, Network, expand_metrics
from elmsight.elm.preprocessing.scaling import is_mostly_zero
from elmsight.elm.rows import Rows, scatter_columns
from elmsight.elm.solvers.ridge import build_system

_TRAINING_ROWS, _GRADIENT_ROWS = 2048, 512
_ROWS_PER_ITERATION = 400  # with few rows, further iterations only amplify noise
_MAX_ITERATIONS = 4
_PILOT_NEURONS = 128
_PILOT_MIN_COVERAGE = 0.1
_PILOT_ALPHA = 0.03  # times the Gram matrix's mean diagonal
_MAX_COLUMNS = 128  # in wider data, at most this many columns must hold most of the signal
_EXPECTED_FALSE_POSITIVES = 0.05  # significant columns in pure noise
_MAX_SCREENED_VALUES = 2**24
_BIN_EDGES = np.linspace(-0.45, 0.45, 7)  # 90% of the scaled values are within 0.5 of zero


def fit_column_weights(scaled: Rows, rng: Generator) -> MetricPrior | None:
    """Weight the columns by relevance; return None for diffuse signal, as in pixels or words.

    Univariate screening gives the initial weights. The squared gradients of a pilot ELM drawn with
    them give the next weights, and so on: the diagonal form of a recursive feature machine.
    """
    rows = scaled[-_TRAINING_ROWS:]  # validation uses the first rows
    n_rows, n_features = rows.X.shape
    is_wide = n_features > _MAX_COLUMNS
    if is_wide and (n_rows * n_features > _MAX_SCREENED_VALUES or is_mostly_zero(rows.X)):
        return None
    rows = replace(rows, X=to_dense(rows.X))
    signal, is_significant = _screen_columns(rows)
    used = np.arange(n_features)
    if is_wide:
        used = np.argsort(-signal, kind="stable")[: min(is_significant.sum(), _MAX_COLUMNS)]
        # Under the null hypothesis, a statistic's variance is twice its degrees of freedom.
        remainder = np.delete(signal, used).sum() - 2 * np.sqrt(2 * len(_BIN_EDGES) * n_features)
        if not len(used) or signal[used].sum() < 2 * remainder:
            return None
    rows = replace(rows, X=np.ascontiguousarray(rows.X[:, used]))
    weights = np.sqrt(signal[used].clip(0) + 1)
    for n_remaining in reversed(range(np.clip(n_rows // _ROWS_PER_ITERATION, 1, _MAX_ITERATIONS))):
        squares = _sum_squared_gradients(rows, weights, rng) + 1e-30
        # The floor lets a column recover, and the larger exponent speeds up early iterations.
        weights = (squares / squares.mean() + 1e-3) ** (0.7 if n_remaining else 0.5)
    return MetricPrior(scatter_columns(weights, used, n_features), has_isotropic=not is_wide)


def fit_stretch(rows: Rows, rng: Generator) -> np.ndarray:
    """Return a linear map that stretches the relevant directions, including oblique ones.

    Two pilot ELMs ``f`` and ``g`` are each fitted to half of the scaled, dense `rows`. Their
    independent noise cancels in ``M = sum(grad f grad g')``. The result, ``|M|^(1/4)``, is mild
    enough to collapse no direction.
    """

    def fit_half(half: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        layer = draw_layer(half.X, None, min(512, len(half) // 2), "tanh", "random", rng)
        H = Network((layer,), None, half.X.dtype.name).apply(rows.X[:1024]) + layer.offset
        return layer.weights, 1 - H**2, _fit_pilot(layer, half).astype(np.float64)

    (W_f, slopes_f, B_f), (W_g, slopes_g, B_g) = fit_half(rows[::2]), fit_half(rows[1::2])
    M = W_f @ ((slopes_f.T @ slopes_g) * (B_f @ B_g.T)) @ W_g.T
    values, vectors = np.linalg.eigh(M + M.T)
    values = np.abs(values) + 1e-4 * np.abs(values).max() + 1e-300
    return ((vectors * (values / values.mean()) ** 0.25) @ vectors.T).astype(rows.X.dtype)


def _fit_pilot(layer: Layer, rows: Rows) -> np.ndarray:
    system = build_system(Network((layer,), None, rows.X.dtype.name), rows)
    return system.solve(_PILOT_ALPHA * system.scale).coef


def _screen_columns(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return each binned column's excess chi-squared statistic, and whether it is significant."""
    weight = rows.weight / rows.weight.sum()
    targets = rows.y - weight @ rows.y
    targets /= np.sqrt(weight @ np.vecdot(targets, targets)) or 1
    terms = np.column_stack([weight, weight[:, None] * targets]).astype(rows.X.dtype).T
    cumulative = [terms @ (edge > rows.X) for edge in _BIN_EDGES.astype(rows.X.dtype)]
    total = np.broadcast_to(terms.sum(1)[:, None], cumulative[0].shape)
    bins = np.diff([np.zeros_like(total), *cumulative, total], axis=0)
    is_occupied = bins[:, 0] > 0.5 * weight.min() + 1e-6  # anything smaller is rounding error
    explained = np.square(bins[:, 1:]).sum(1) / np.where(is_occupied, bins[:, 0], np.inf)
    statistic, dof = explained.sum(0) / (weight @ weight), is_occupied.sum(0) - 1
    critical_value = chdtri(np.maximum(dof, 1), _EXPECTED_FALSE_POSITIVES / len(dof))
    return statistic - dof, statistic > critical_value


def _sum_squared_gradients(rows: Rows, weights: np.ndarray, rng: Generator) -> np.ndarray:
    """Return, per column, the summed squared gradient of a pilot ELM drawn with `weights`."""
    size, prior = int(np.clip(len(rows) // 2, 8, _PILOT_NEURONS)), MetricPrior(weights, False)
    layer = draw_radial_layer(rows.X, None, size, rng, prior, _PILOT_MIN_COVERAGE)
    assert layer.gamma is not None
    assert layer.metrics is not None
    head, coef = rows[:_GRADIENT_ROWS], _fit_pilot(layer, rows)
    # Each row's score is projected on its own target, so the cost is independent of n_outputs.
    directions = head.y - np.average(rows.y, axis=0, weights=rows.weight)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
    terms = (layer(head.X) + layer.offset) * (directions @ coef.T).astype(head.X.dtype)
    curvatures = 2 * layer.gamma * expand_metrics(layer.metrics, size)
    gradients = terms @ layer.weights.T - head.X * (terms @ curvatures.T)
    return head.weight @ np.square(gradients, dtype=np.float64)
