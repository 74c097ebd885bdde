"""Encode `y` as least-squares targets, and decode scores as predictions."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from sklearn.utils.multiclass import type_of_target

from elmsight.compute.device import Array
from elmsight.elm.rows import Rows

Task: TypeAlias = Literal["classes", "labels", "values"]  # multiclass, multi-label, regression


@dataclass(frozen=True)
class RealTargets:
    """Regression targets; `shape` is the shape of one row's target."""

    shape: tuple[int, ...]
    task: ClassVar[Task] = "values"

    def encode_rows(self, X: Array, y: np.ndarray, weight: np.ndarray | None) -> Rows:
        targets = np.asarray_chkfinite(y, np.float64).reshape(len(y), -1)
        if targets.shape[1] != np.prod(self.shape):
            raise ValueError(f"y has shape {y.shape}; earlier batches had {self.shape} per row.")
        return Rows.from_arrays(X, targets, targets.shape[1], weight)

    def decode_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores.reshape(-1, *self.shape)


@dataclass(frozen=True)
class OneHotTargets:
    """Multiclass targets: one of the sorted `classes` per row."""

    classes: np.ndarray
    task: ClassVar[Task] = "classes"

    def encode_rows(self, X: Array, y: np.ndarray, weight: np.ndarray | None) -> Rows:
        return Rows.from_arrays(X, self.classes.searchsorted(y.ravel()), len(self.classes), weight)

    def decode_scores(self, scores: np.ndarray) -> np.ndarray:
        return self.classes[scores.argmax(1)]


@dataclass(frozen=True)
class MultiLabelTargets:
    """Multi-label targets: a 0 or 1 of type `dtype` for each of `n_labels` labels."""

    n_labels: int
    dtype: str
    task: ClassVar[Task] = "labels"

    @property
    def classes(self) -> np.ndarray:
        return np.arange(self.n_labels)

    def encode_rows(self, X: Array, y: np.ndarray, weight: np.ndarray | None) -> Rows:
        if (kind := type_of_target(y)) != "multilabel-indicator":
            raise ValueError(f"Unknown label type: {kind}; a 2-D y must contain only 0 and 1.")
        return Rows.from_arrays(X, y, self.n_labels, weight)

    def decode_scores(self, scores: np.ndarray) -> np.ndarray:
        return (scores > 0.5).astype(self.dtype)


Targets: TypeAlias = RealTargets | OneHotTargets | MultiLabelTargets
