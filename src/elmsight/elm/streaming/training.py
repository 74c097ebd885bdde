"""The steps that batch, incremental and distributed fits share, from a sample to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from elmsight.compute.device import Device, map_arrays
from elmsight.elm.calibration import fit_blend_weight, fit_inverse_temperature, stack_binary_scores
from elmsight.elm.layers.kernel import KernelLayer
from elmsight.elm.layers.random_layer import RandomLayer
from elmsight.elm.network import Network
from elmsight.elm.preprocessing import rare_columns
from elmsight.elm.preprocessing.scaling import compute_padded_bounds, fit_scaling, shift_center
from elmsight.elm.preprocessing.targets import Task
from elmsight.elm.rows import SAMPLE_SIZE, Rows, RowSample, merge_samples, sample_rows
from elmsight.elm.solvers.linear import LinearFit, compute_trend, fit_linear
from elmsight.elm.solvers.model import LinearPath, Model
from elmsight.elm.solvers.ridge import Dual, Primal
from elmsight.elm.solvers.statistics import SufficientStatistics, accumulate_statistics
from elmsight.elm.solvers.validation import VALIDATION_ROWS, AlphaSearch, HeldOut, Validator

_ROWS_PER_NEURON = 16  # more rows add little to a least-squares fit
_MIN_SAMPLE_ROWS = 2**14
_SPARSE_SAMPLE_ROWS = 2**18  # sparse rows are small, and a wide linear model needs many
_MAX_SAMPLE_BYTES = 2**27
# Each step is a factorization, so the search starts near the likely optimum. On small data that is
# larger for radial neurons with metrics than for others.
_METRIC_SEARCH = AlphaSearch(start=0.04, tolerance=0.08, double_step_threshold=0.6)
_LINEAR_BOOST = 1.3  # the neurons' held-out error is optimistic: they were drawn from those rows
_MIN_LINEAR_FRACTION = 0.03  # a smaller blend weight does not justify the prediction time


@dataclass(frozen=True)
class Sums:
    """The additive summary of a batch: a sample of its rare rows, and statistics of the others."""

    statistics: SufficientStatistics
    rare_rows: RowSample | None

    @classmethod
    def from_rows(cls, network: Network, rows: Rows, shift: np.ndarray, device: Device) -> Self:
        """Accumulate `rows` through `network` on `device`, and return NumPy arrays."""
        rows, rare_rows = rare_columns.split_rare_rows(rows, network.scaling)
        statistics = accumulate_statistics(network, rows, shift, device)
        return cls(map_arrays(device.to_host, statistics), rare_rows)

    def __add__(self, other: "Sums") -> "Sums":
        parts = [sample for sample in (self.rare_rows, other.rare_rows) if sample]
        rare_rows = merge_samples(parts, rare_columns.RARE_SAMPLE_SIZE, False) if parts else None
        return Sums(self.statistics + other.statistics, rare_rows)

    def expand_outputs(self, columns: np.ndarray, n_outputs: int) -> "Sums":
        rare_rows = self.rare_rows and self.rare_rows.expand_outputs(columns, n_outputs)
        return Sums(self.statistics.expand_outputs(columns, n_outputs), rare_rows)


@dataclass(frozen=True)
class Trainer:
    """The validated settings of one fit, and the training steps that depend on them."""

    task: Task
    layer: RandomLayer | KernelLayer
    alpha: float | None  # None is automatic
    dtype: str

    @property
    def is_legacy(self) -> bool:
        """Whether to fit as release 0.1 did, without redrawing, clipping or a linear path."""
        return self.layer.edition == 1

    def compute_capacity(self, rows: Rows) -> int:
        """Return the sample size for data with the width and format of `rows`."""
        if self.is_legacy:
            return self.layer.sample_size
        n_rows, row_bytes = _SPARSE_SAMPLE_ROWS, 8 * rows.n_outputs
        if not sparse.issparse(rows.X):
            n_rows = max(_ROWS_PER_NEURON * self.layer.max_neurons, _MIN_SAMPLE_ROWS)
            row_bytes += rows.X.shape[1] * rows.X.dtype.itemsize
        return max(min(n_rows, _MAX_SAMPLE_BYTES // row_bytes), self.layer.sample_size)

    def sample_rows(self, rows: Rows) -> RowSample:
        return sample_rows(rows, self.compute_capacity(rows), self.task == "classes")

    def merge_samples(self, samples: Sequence[RowSample]) -> RowSample:
        capacity = min(map(self.compute_capacity, samples))
        return merge_samples(samples, capacity, self.task == "classes")

    def select_layer_sample(self, sample: RowSample) -> RowSample:
        """Return the part of `sample` that the hidden layer is drawn from."""
        return sample.truncate_to(self.layer.sample_size, self.task == "classes")

    def is_small(self, sample: RowSample) -> bool:
        """Whether the layer is drawn from all the data, so that no sums are needed."""
        return self.select_layer_sample(sample).complete

    def compute_shift(self, sample: RowSample) -> np.ndarray:
        """Return the offset to subtract from the targets, so that float32 sums stay precise."""
        return sample.y.mean(0) * (self.task == "values")

    def draw_network(self, sample: RowSample) -> Network:
        """Fit the scaling and draw the hidden layer."""
        sample = self.select_layer_sample(sample)
        scaling = fit_scaling(sample.X, self.layer.scale, self.dtype)
        if not self.is_legacy:
            factor = scaling.factor.copy()
            factor[rare_columns.find_rare_columns(sample, scaling)] = 0
            scaling = shift_center(replace(scaling, factor=factor), sample.X)
        sample = rare_columns.drop_rare_rows(sample, scaling)
        return self.layer.build_network(scaling, sample, self.task)

    def fit_sample(self, sample: RowSample, device: Device) -> Model:
        """Fit a model to a complete `sample`."""
        network = self.draw_network(sample)
        if not self.is_small(sample):
            sums = Sums.from_rows(network, sample, self.compute_shift(sample), device)
            return self.fit_sums(network, sums, sample, device)
        _, rare_rows = rare_columns.split_rare_rows(sample, network.scaling)
        sample = rare_columns.drop_rare_rows(sample, network.scaling)
        system = self.layer.build_system(network, sample, device)
        return self._fit_readout(network, system, sample, rare_rows)

    def fit_sums(self, network: Network, sums: Sums, sample: RowSample, device: Device) -> Model:
        """Fit a model to the data that `sums` and `sample` summarize."""
        penalty = self.layer.compute_penalty(network, device)
        system = Primal(sums.statistics, network.dtype, device, penalty=penalty)
        # The extra rows of rare classes would bias the validation and the linear model.
        sample = sample.truncate_to(self.compute_capacity(sample), by_class=False)
        sample = rare_columns.drop_rare_rows(sample, network.scaling)
        return self._fit_readout(network, system, sample, sums.rare_rows)

    def _fit_readout(
        self, network: Network, system: Primal | Dual, sample: RowSample, rare_rows: Rows | None
    ) -> Model:
        """Solve `system`, then fit the linear path and the calibration on held-out scores."""
        scaling, task, device = network.scaling, self.task, system.device
        assert scaling is not None
        if self.is_legacy:
            sample = replace(sample, scatter=np.zeros(len(sample)))
        elif self.layer.scale or task == "values":  # otherwise, the papers' plain classifier
            bounds = compute_padded_bounds(sample)
            network = replace(network, scaling=scaling.clip_to_bounds(bounds))
        if self.alpha is not None and task == "values" and not rare_rows:
            solution = system.solve(self.alpha)
            return Model(network, solution.coef, solution.intercept, self.alpha)
        n_rows = min(VALIDATION_ROWS, self.layer.sample_size)
        has_metrics = network.layers[0].metrics is not None
        search = _METRIC_SEARCH if has_metrics and len(sample) < 2 * SAMPLE_SIZE else AlphaSearch()
        validator = Validator(sample, n_rows)
        solution, held_out = validator.tune_alpha(system, network, search, self.alpha)
        model = Model(network, solution.coef, solution.intercept, solution.alpha)
        if self.alpha is None and not self.is_legacy:
            linear = fit_linear(sample, scaling, task, n_rows, device)
            model, held_out = _blend_linear_fit(model, held_out, linear, sample, task)
        if rare_rows:
            residuals = rare_rows.y - model.compute_scores(rare_rows.X, device)
            noise = held_out.loss / held_out.weight.sum()
            slopes = rare_columns.fit_slopes(rare_rows, residuals, noise, scaling)
            model = _add_slopes(model, slopes, slopes * (task == "values"), sample)
        if task == "values":
            return model
        problem = _build_calibration_problem(held_out.scores, sample, task)
        return replace(model, inverse_temperature=fit_inverse_temperature(*problem))


def _blend_linear_fit(
    model: Model, held_out: HeldOut, linear: LinearFit, sample: RowSample, task: Task
) -> tuple[Model, HeldOut]:
    """Return the best blend of `model` and `linear`, and its held-out scores."""
    if task == "values":
        fraction = held_out.fit_blend_weight(linear.held_out)
    else:
        scores = np.stack([held_out.scores[: len(linear.held_out.scores)], linear.held_out.scores])
        fraction = fit_blend_weight(*_build_calibration_problem(scores, sample, task))
    fraction = min(_LINEAR_BOOST * fraction, 1.0) if fraction >= _MIN_LINEAR_FRACTION else 0.0
    trend = compute_trend(linear, fraction, sample) if task == "values" else 0 * linear.slopes
    intercept = (1 - fraction) * model.intercept + fraction * linear.intercept
    model = replace(model, coef=(1 - fraction) * model.coef, intercept=intercept)
    model = _add_slopes(model, fraction * linear.slopes, trend, sample)
    return model, held_out.blend_with(linear.held_out, fraction)


def _add_slopes(model: Model, slopes: np.ndarray, trend: np.ndarray, sample: RowSample) -> Model:
    """Add `slopes` and `trend`, of shape (n_features, n_outputs), to the model's linear path."""
    slopes, trend = slopes.T, trend.T
    if path := model.linear_path:
        slopes, trend = slopes + path.slopes, trend + path.trend if len(path.trend) else trend
    if not (slopes.any() or trend.any()):
        return model
    assert model.network.scaling is not None
    matrices = (M.astype(np.float64, "C") for M in (slopes, trend if trend.any() else trend[:0]))
    path = LinearPath(model.network.scaling.center, compute_padded_bounds(sample), *matrices)
    return replace(model, linear_path=path)


def _build_calibration_problem(scores: np.ndarray, sample: Rows, task: Task) -> tuple:
    """Return the scores, targets, weights and observation count of the first rows of `sample`.

    In a multi-label task, each label of each row becomes a two-class row.
    """
    rows, n_labels = sample[: scores.shape[-2]], sample.n_outputs
    if task == "classes":
        return scores, rows.y, rows.weight, rows.count.sum()
    scores = stack_binary_scores(scores).reshape(*scores.shape[:-2], -1, 2)
    targets = stack_binary_scores(rows.y).reshape(-1, 2)
    return scores, targets, np.repeat(rows.weight, n_labels), rows.count.sum() * n_labels
