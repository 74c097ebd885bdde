"""Draw the centers, widths and metrics of radial neurons ``exp(-gamma |x - c|^2)``."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import sparse

from elmsight.compute.device import CPU, Array, to_dense
from elmsight.elm.layers.hidden import PROBE_ROWS, compute_squared_distances, draw_anchor_rows
from elmsight.elm.network import Layer, compute_squared_norms, expand_metrics

_CENTER_STEP = 0.4  # a center is a row plus this fraction of the difference of two other rows
_MIN_COVERAGE, _MAX_COVERAGE = 0.004, 0.5  # the fraction of the rows within a neuron's width
_MAX_METRICS = 64  # shared by a layer's neurons, so that they cost little more than one metric
_GAMMA_SHAPE = 0.3  # of the gamma distribution that randomizes the column weights
_ISOTROPIC_PERIOD = 2  # every second neuron is isotropic, for smooth functions of many columns
_ANISOTROPIC_AMPLITUDE = 0.5  # on a smooth function, the anisotropic neurons mostly fit noise


@dataclass(frozen=True)
class MetricPrior:
    """The distribution of the neurons' distance metrics.

    A metric is a random rescaling of `column_weights`, usually dominated by a few columns, like a
    decision tree's leaf. If `has_isotropic`, other neurons use Euclidean distance after `stretch`.
    """

    column_weights: np.ndarray
    has_isotropic: bool
    stretch: np.ndarray | None = None

    def draw_metrics(self, count: int, dtype: np.dtype, rng: Generator) -> tuple[Array, Array]:
        """Return `count` metrics as columns, and their axes, or None for the input columns."""
        n_features, axes = len(self.column_weights), None
        factors = rng.gamma(_GAMMA_SHAPE, size=(n_features, count)) + 1e-6
        metrics = factors * self.column_weights[:, None]
        if self.stretch is not None:
            axes = np.hstack([np.eye(n_features, dtype=dtype), self.stretch])
            metrics = np.vstack([metrics, np.zeros_like(metrics)])
        if self.has_isotropic:
            metrics[:, ::_ISOTROPIC_PERIOD] = 0
            metrics[-n_features:, ::_ISOTROPIC_PERIOD] = 1
        return (metrics / metrics.sum(0)).astype(dtype), axes


def draw_radial_layer(
    Z: Array,
    labels: np.ndarray | None,
    n_neurons: int,
    rng: Generator,
    prior: MetricPrior | None = None,
    min_coverage: float = _MIN_COVERAGE,
    avoid_rows: bool = True,
) -> Layer:
    """Draw neurons near the scaled rows `Z`, whose class indices, if any, are `labels`.

    A neuron's width covers a random fraction of the rows, at least `min_coverage`. With
    `avoid_rows`, a center always moves off the row that it was drawn from.
    """
    metrics = axes = None
    if prior:
        metrics, axes = prior.draw_metrics(min(_MAX_METRICS, n_neurons), Z.dtype, rng)
        Z = to_dense(Z) if axes is None else CPU.multiply_matrices(to_dense(Z), axes)
    probes = Z[:PROBE_ROWS]
    centers, steps = (draw_anchor_rows(Z, labels, n_neurons, rng) for _ in range(2))
    steps -= steps[rng.permutation(n_neurons)]  # directions in which the data varies
    if avoid_rows and (is_zero := compute_squared_norms(steps) == 0).any():
        # Replace each zero step with the difference of two distinct rows.
        farthest = compute_squared_distances(probes[:1], probes).argmax()
        mask = is_zero.astype(Z.dtype)[:, None]
        mask = sparse.csr_array(mask) if sparse.issparse(Z) else mask
        steps = steps + mask @ (probes[[farthest]] - probes[:1])
    steps *= Z.dtype.type(_CENTER_STEP)
    centers += steps
    gamma = _draw_gammas(centers, probes, metrics, min_coverage, rng)
    layer = Layer.from_centers(centers, gamma, metrics)
    if prior and prior.has_isotropic:
        log_gain = np.log(_ANISOTROPIC_AMPLITUDE) * (np.arange(n_neurons) % _ISOTROPIC_PERIOD > 0)
        layer = replace(layer, bias=layer.bias + log_gain.astype(Z.dtype))
    layer = layer.center_outputs(probes)
    if axes is None:
        return layer
    return replace(layer, weights=CPU.multiply_matrices(axes, layer.weights), axes=axes)


def _draw_gammas(
    centers: Array, probes: Array, metrics: Array | None, min_coverage: float, rng: Generator
) -> np.ndarray:
    """Return about ``1 / d^2`` per center, for its distance ``d`` to a probe of random rank."""
    count, n_probes = centers.shape[0], probes.shape[0]
    # The floor bounds gamma, and with it the rounding error of the expanded square.
    if metrics is None:
        distances = np.sort(compute_squared_distances(centers, probes))
        floor = 1e-3 * (float(np.median(distances[:, n_probes // 2])) or 1.0)
    else:
        unit = Layer.from_centers(centers, 1.0, metrics)
        exponents = probes @ unit.weights + unit.bias - expand_metrics(probes**2 @ metrics, count)
        distances = np.sort(np.maximum(-exponents.T, 0, order="C"))
        floor = 1e-2 * distances.mean(1) + 1e-4
    ranks = n_probes * min_coverage * (_MAX_COVERAGE / min_coverage) ** rng.random(count)
    widths = distances[np.arange(count), np.minimum(1 + ranks.astype(int), n_probes - 1)] + floor
    return 1.3 * 2 ** rng.uniform(-1, 1, count) / widths
