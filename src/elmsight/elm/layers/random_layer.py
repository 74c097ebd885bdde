"""The plain ELM's hidden layer: choose its width and input representation, then draw it."""

from dataclasses import dataclass, replace

from numpy.random import Generator, default_rng

from elmsight.compute.device import Device, to_dense
from elmsight.elm.layers.hidden import compute_principal_axes, draw_layer
from elmsight.elm.layers.radial import MetricPrior, draw_radial_layer
from elmsight.elm.layers.relevance import fit_column_weights, fit_stretch
from elmsight.elm.network import Layer, Network, Scaling
from elmsight.elm.preprocessing.targets import Task
from elmsight.elm.rows import SAMPLE_SIZE, RowSample
from elmsight.elm.solvers.ridge import build_system

_MAX_AUTO_NEURONS = 3584
_MIN_STRETCH_ROWS = 2048  # with fewer, the gradients of the two pilot ELMs barely correlate


@dataclass(frozen=True)
class RandomLayer:
    """The settings of a random hidden layer.

    `edition` 1 selects the algorithm of release 0.1, so that its saved streams resume unchanged.
    """

    n_neurons: int | None  # None is automatic
    activation: str
    hidden_init: str
    scale: bool
    seed: int
    edition: int = 2

    build_system = staticmethod(build_system)

    @property
    def sample_size(self) -> int:
        """The number of distinct rows that the layer is drawn from."""
        return max(self.n_neurons or 0, SAMPLE_SIZE)

    @property
    def max_neurons(self) -> int:
        return self.n_neurons or _MAX_AUTO_NEURONS

    def compute_penalty(self, network: Network, device: Device) -> None:
        """Return None: the penalty matrix is the identity."""

    def build_network(self, scaling: Scaling, sample: RowSample, task: Task) -> Network:
        """Draw a layer for `sample` that follows `scaling` and any useful projection."""
        scaling, prior = self.fit_representation(scaling, sample, self.count_neurons(sample))
        scaled = replace(sample, X=scaling(sample.X))
        layer = self.draw_layer(scaled, task, prior, default_rng(self.seed))
        return Network((layer,), scaling, scaling.dtype)

    def count_neurons(self, sample: RowSample) -> int:
        if self.n_neurons:
            return self.n_neurons
        if self.activation != "rbf":
            return min(2048, max(256, 2**27 // sample.X.shape[1]))
        # Several neurons of different widths per row help only on small data.
        n_rows = sample.estimate_distinct_count()
        return min(max(n_rows, min(4 * n_rows, 1024)), max(n_rows // 4, 2560), _MAX_AUTO_NEURONS)

    def fit_representation(
        self, scaling: Scaling, sample: RowSample, total_neurons: int
    ) -> tuple[Scaling, MetricPrior | None]:
        """Add a projection to `scaling`, or fit a metric prior, where either helps."""
        (n_rows, n_features), is_radial = sample.X.shape, self.activation == "rbf"
        is_wide = n_features > 2 * n_rows and total_neurons > max(n_rows, 2**24 / n_features)
        if is_wide and not is_radial:
            # The rows span a small subspace, and weights outside it have no effect.
            axes = compute_principal_axes(scaling(sample.X), n_rows)
            return replace(scaling, projection=axes), None
        if not is_radial or not self.scale or n_features == 1:
            return scaling, None
        scaled, prior, stretch = replace(sample, X=scaling(sample.X)), None, None
        if self.edition > 1:
            prior = fit_column_weights(scaled, default_rng([self.seed, 2]))
        if n_rows >= max(4 * n_features, _MIN_STRETCH_ROWS) and (not prior or prior.has_isotropic):
            dense = replace(scaled, X=to_dense(scaled.X))
            stretch = fit_stretch(dense, default_rng([self.seed, 1]))
        if prior:
            return scaling, replace(prior, stretch=stretch)
        return replace(scaling, projection=stretch), None

    def draw_layer(
        self, scaled: RowSample, task: Task, prior: MetricPrior | None, rng: Generator
    ) -> Layer:
        """Draw the neurons from an already scaled sample."""
        labels, size = scaled.y.argmax(1) if task == "classes" else None, self.count_neurons(scaled)
        if self.activation != "rbf":
            return draw_layer(scaled.X, labels, size, self.activation, self.hidden_init, rng)
        return draw_radial_layer(scaled.X, labels, size, rng, prior, avoid_rows=self.edition > 1)
