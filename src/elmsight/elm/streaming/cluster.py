"""Fit and predict with Dask: workers compute samples and sums, which a tree reduction merges.

This module imports Dask, so the estimators import it only for Dask input.
"""

from collections.abc import Callable
from functools import partial, reduce
from numbers import Real
from operator import add

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_X_y
from sklearn.utils.multiclass import unique_labels

from elmsight.compute.device import Array, get_device
from elmsight.elm.preprocessing import checks
from elmsight.elm.preprocessing.targets import OneHotTargets, RealTargets, Targets
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.model import Model
from elmsight.elm.streaming.training import Sums, Trainer
from elmsight.extras import require_extra

with require_extra("cluster", "Dask input"):
    import dask.array as da
    from dask.delayed import Delayed, delayed

_FAN_IN = 4  # results merged by one task


class Dataset:
    """Aligned delayed `blocks` of ``(X, y, sample_weight)``, and a `dummy_row` like those of X."""

    def __init__(self, X: Array, y: Array, sample_weight: Array) -> None:
        blocks, lengths, self.dummy_row = _split_rows(X)
        targets, self.target_shape = _align_blocks("y", y, lengths)
        weights = [sample_weight] * len(blocks)
        if sample_weight is not None and not isinstance(sample_weight, Real):
            weights, _ = _align_blocks("sample_weight", sample_weight, lengths)
        aligned = zip(blocks, targets, weights, lengths, strict=True)
        self.blocks = [block for *block, length in aligned if length]

    def fit_targets(self, estimator: BaseEstimator) -> tuple[Targets, np.ndarray | None]:
        """Return the target encoding for `estimator`, and its class weights, if any."""
        if not is_classifier(estimator):
            return RealTargets(self.target_shape), None
        if self.target_shape not in ((), (1,)):
            raise ValueError(
                f"y has shape {self.target_shape} per row, but multi-label targets are not "
                "supported with Dask; fit one classifier per label."
            )
        counts = [delayed(_sum_by_label)(y, weight) for _, y, weight in self.blocks]
        labels, totals = _reduce_tree(_merge_counts, counts).compute()
        classes = checks.check_class_count(unique_labels(np.array(labels.tolist())))
        factors = checks.compute_class_weights(estimator.class_weight, classes, totals)
        return OneHotTargets(classes), factors

    def fit_model(
        self, trainer: Trainer, targets: Targets, class_weights: np.ndarray | None, device: str
    ) -> Model:
        """Make one pass for the sample and one for the sums. Only the model reaches the client."""
        # `partial` hides the bound dataclasses, which Dask would otherwise traverse and rebuild.
        rows = [delayed(partial(_encode_block, targets, class_weights))(*b) for b in self.blocks]
        samples = [delayed(partial(trainer.sample_rows))(block) for block in rows]
        # Computed before the second pass, or Dask would keep all of X in memory between the two.
        sample = _reduce_tree(partial(trainer.merge_samples), samples).persist()
        run = partial(_run_on_device, device)
        if delayed(partial(trainer.is_small))(sample).compute():
            return delayed(partial(run, trainer.fit_sample))(sample).compute()
        network = delayed(partial(trainer.draw_network))(sample)
        shift = delayed(partial(trainer.compute_shift))(sample)
        parts = [delayed(partial(run, Sums.from_rows))(network, block, shift) for block in rows]
        sums = _reduce_tree(partial(reduce, add), parts)
        return delayed(partial(run, trainer.fit_sums))(network, sums, sample).compute()


def map_blocks(method: Callable[[Array], np.ndarray], X: Array) -> Array:
    """Return a lazy array of `method` applied to each block; a worker receives `method` once."""
    blocks, lengths, dummy_row = _split_rows(X)
    empty, shared = method(dummy_row)[:0], delayed(method, traverse=False)
    parts = [
        da.from_delayed(shared(block), (length, *empty.shape[1:]), empty.dtype) if length else empty
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(parts)


def _split_rows(X: Array) -> tuple[list[Delayed], tuple[int, ...], Array]:
    """Return the row blocks of a Dask array or data frame, their lengths, and a dummy row."""
    # The graph is not optimized, so that a y derived from X shares its blocks within a pass.
    if hasattr(X, "columns"):
        import pandas as pd

        is_native = all(isinstance(t, np.dtype) and t.kind in "biuf" for t in X.dtypes)
        dtype = np.result_type(*X.dtypes) if is_native else float  # as scikit-learn converts it
        dummy_row = pd.DataFrame(np.zeros((1, len(X.columns)), dtype), columns=X.columns)
        return X.to_delayed(False), tuple(X.map_partitions(len).compute()), dummy_row
    if X.ndim != 2 or np.isnan(X.shape).any():
        raise ValueError(f"X has shape {X.shape}; it must be 2-D, after compute_chunk_sizes().")
    blocks = X.rechunk({1: -1}).to_delayed(False).ravel()
    return blocks, X.chunks[0], np.zeros((1, X.shape[1]), X.dtype)


def _align_blocks(name: str, values: Array, lengths: tuple[int, ...]) -> tuple[list, tuple]:
    """Split `values` into delayed blocks of `lengths` rows; also return the shape of one row."""
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif not isinstance(values, da.Array):
        values = np.asarray(values)
    if values.shape[:1] != (sum(lengths),):
        raise ValueError(f"{name} has shape {values.shape}, but X has {sum(lengths)} rows.")
    # Explicit chunks: Dask cannot size them for dtype object, which pandas strings convert to.
    chunks = (lengths, *values.shape[1:])
    array = values.rechunk(chunks) if hasattr(values, "rechunk") else da.from_array(values, chunks)
    return array.to_delayed(False).ravel(), values.shape[1:]


def _reduce_tree(combine: Callable[[list], object], parts: list[Delayed]) -> Delayed:
    while len(parts) > 1:
        parts = [delayed(combine)(parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0]


def _sum_by_label(y: Array, weight: Array) -> tuple[np.ndarray, np.ndarray]:
    try:
        labels, indices = np.unique(np.ravel(y), return_inverse=True)
    except TypeError as error:
        raise ValueError("y has missing or mixed-type labels; drop or convert them.") from error
    return labels, np.bincount(indices, checks.validate_weights(weight, len(indices)))


def _merge_counts(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return _sum_by_label(*map(np.concatenate, zip(*parts, strict=True)))


def _encode_block(targets: Targets, class_weights: Array, X: Array, y: Array, w: Array) -> Rows:
    with checks.report_invalid_columns(X):
        X, y = check_X_y(X, y, accept_sparse="csr", multi_output=True)
        X = checks.to_canonical_array(X)
    rows = targets.encode_rows(X, y, checks.validate_weights(w, len(y)))
    return rows.apply_class_weights(class_weights)


def _run_on_device(name: str, function: Callable[..., object], *arguments: object) -> object:
    """Call `function` with a device that the worker looks up, since devices cannot be pickled."""
    with get_device(name) as device:
        return function(*arguments, device)
