"""The state of an incremental fit. A batch fit is a stream of one batch."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.device import Device
from elmsight.elm.network import Network
from elmsight.elm.preprocessing import rare_columns
from elmsight.elm.preprocessing.checks import ZERO_WEIGHTS_MESSAGE
from elmsight.elm.rows import Rows, RowSample, concatenate_rows, scatter_columns
from elmsight.elm.solvers.model import Model
from elmsight.elm.streaming.training import Sums, Trainer

_FLUSH_FRACTION = 0.25  # of the sample's capacity: fewer rows are buffered, not merged
_MAX_PENDING_BATCHES = 64  # more are concatenated into one
_MAX_MEAN_SHIFT = 0.04  # standard deviations; sampling error is at most 0.016 from 4,096 rows on
_MAX_PRIOR_INCREASE, _MAX_PRIOR_RATIO = 0.02, 1.5  # a class has drifted if it exceeds both


@dataclass(frozen=True)
class Baseline:
    """The data distribution at the time that the hidden layer was drawn."""

    neuron_means: np.ndarray
    constant_columns: np.ndarray
    class_priors: np.ndarray | None

    def expand_outputs(self, columns: np.ndarray, n_outputs: int) -> Self:
        assert self.class_priors is not None
        return replace(self, class_priors=scatter_columns(self.class_priors, columns, n_outputs))

    def has_drifted(self, network: Network, sums: Sums, sample: RowSample) -> bool:
        """Whether the stream that `sums` and `sample` summarize needs a new `network`."""
        statistics, priors, means = sums.statistics, self.class_priors, sums.statistics.hidden_mean
        squares = np.hstack([strip[:, -len(strip) :].diagonal() for strip in statistics.strips])
        variances = squares / statistics.totals[0] - means**2
        if np.square(means - self.neuron_means).sum() > _MAX_MEAN_SHIFT**2 * variances.sum():
            return True
        if priors is not None:
            limits = np.maximum(priors + _MAX_PRIOR_INCREASE, _MAX_PRIOR_RATIO * priors)
            if (statistics.target_mean > limits * (priors > 0)).any():
                return True
        # A constant column has started to vary, or the rare rows have become common.
        assert network.scaling is not None
        rare = rare_columns.find_rare_columns(sample, network.scaling)
        fraction = rare_columns.mask_rare_rows(sample, network.scaling).mean()
        return self.constant_columns[rare].any() or fraction > 2 * rare_columns.MAX_RARE_FRACTION


@dataclass(frozen=True)
class Stream:
    """Rows are stored in `sample` until it overflows, which draws `network` and starts `sums`.

    If later rows drift from `baseline`, the network is redrawn, and a reweighted `sample` replaces
    the earlier rows. Small batches are buffered in `pending`. A stream is immutable, so a failed
    update leaves the previous state valid.
    """

    trainer: Trainer
    sample: RowSample | None = None
    pending: tuple[Rows, ...] = ()
    network: Network | None = None
    sums: Sums | None = None
    baseline: Baseline | None = None

    def add_batch(self, rows: Rows, device: Device) -> Self:
        capacity = self.trainer.compute_capacity(rows)
        n_pending = len(rows) + sum(map(len, self.pending))
        overflows = self.network is None and len(self.sample or ()) + n_pending > capacity
        if n_pending < _FLUSH_FRACTION * capacity and not overflows:
            is_full = len(self.pending) >= _MAX_PENDING_BATCHES
            pending = self._concatenate_pending() if is_full else self.pending
            return replace(self, pending=(*pending, concatenate_rows([rows])))  # copies `rows`
        if len(rows) < _FLUSH_FRACTION * capacity:
            return self._flush_batches([concatenate_rows([*self.pending, rows])], device)
        return self._flush_batches([*self._concatenate_pending(), rows], device)

    def expand_outputs(self, columns: np.ndarray, n_outputs: int) -> Self:
        """Return a copy with `n_outputs` classes, in which class ``i`` is ``columns[i]``."""
        return replace(
            self,
            sample=self.sample and self.sample.expand_outputs(columns, n_outputs),
            pending=tuple(rows.expand_outputs(columns, n_outputs) for rows in self.pending),
            sums=self.sums and self.sums.expand_outputs(columns, n_outputs),
            baseline=self.baseline and self.baseline.expand_outputs(columns, n_outputs),
        )

    @thread_pool.limit_blas_threads()
    def fit_model(self, device: Device) -> Model:
        """Solve for all rows added so far."""
        state = self._flush_batches(self._concatenate_pending(), device) if self.pending else self
        if not state.sample:
            raise ValueError(ZERO_WEIGHTS_MESSAGE)
        if state.network and state.sums:
            return self.trainer.fit_sums(state.network, state.sums, state.sample, device)
        return self.trainer.fit_sample(state.sample, device)

    def _concatenate_pending(self) -> list[Rows]:
        return [concatenate_rows(self.pending)] if self.pending else []

    @thread_pool.limit_blas_threads()
    def _flush_batches(self, batches: list[Rows], device: Device) -> Self:
        """Merge `batches`, which include the pending rows, into the sample and the sums."""
        trainer, history = self.trainer, [self.sample] if self.sample else []
        sample = trainer.merge_samples(history + [trainer.sample_rows(rows) for rows in batches])
        state = replace(self, sample=sample, pending=())
        if sample.complete:
            return state
        if self.network and self.sums and self.sample:
            shift, layer_sample = self.sums.statistics.shift, trainer.select_layer_sample(sample)
            sums = sum((Sums.from_rows(self.network, b, shift, device) for b in batches), self.sums)
            if not (self.baseline and self.baseline.has_drifted(self.network, sums, layer_sample)):
                return replace(state, sums=sums)
            common_rows = rare_columns.drop_rare_rows(self.sample, self.network.scaling)
            history = self._reweight_sample(common_rows, self.sums)
        network, shift = trainer.draw_network(sample), trainer.compute_shift(sample)
        parts = (Sums.from_rows(network, rows, shift, device) for rows in [*history, *batches])
        sums = reduce(add, parts)
        priors = sums.statistics.target_mean if trainer.task == "classes" else None
        baseline = Baseline(sums.statistics.hidden_mean, np.ptp(sample.bounds, axis=0) == 0, priors)
        state = replace(state, network=network, sums=sums)
        return state if trainer.is_legacy else replace(state, baseline=baseline)

    def _reweight_sample(self, sample: RowSample, sums: Sums) -> list[RowSample]:
        """Return rows that represent those summed in `sums`, with the same weight per class."""
        totals = sums.statistics.totals
        factors = totals[0] / sample.weight.sum()
        if self.trainer.task == "classes":
            sampled = sample.weight @ sample.y
            factors = sample.y @ (totals[1:] / np.where(sampled > 0, sampled, 1))
        sample = replace(sample, weight=sample.weight * factors)
        return [sample, sums.rare_rows] if sums.rare_rows else [sample]
