"""The stored training examples of a dense model, each owned by one sample."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from elmsight.compute import thread_pool
from elmsight.detection.dense.box_regression import BoxRegressor
from elmsight.detection.dense.class_maps import CellClassifier
from elmsight.detection.dense.detector import DenseDetector
from elmsight.recognition.samples import SampleTable, is_among

_MAX_SYNTHETIC_OWNER = 255  # the generated backgrounds are numbered from 0


@dataclass(frozen=True)
class DetectionTable:
    """Cells, windows and negative crops, in consecutive runs by owner. No image is stored.

    An owner is a sample of the sample table, an empty scene, or a generated background. Examples go
    when their owner does, so the detector too is a function of the set of samples.

    Attributes
    ----------
    ids : array of shape (n_owners,)
    sizes : array of shape (n_owners, 2)
        An object's width and height in the searched image; zero for a background.
    counts : array of shape (n_owners, 3)
        The number of cells, of windows and of negative crops.
    cells, coverage, windows, iou, offsets : as in `Examples`
    negatives : array of shape (n_crops, n_features)
        The crops' features, quantized like the sample table's.
    """

    ids: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray
    cells: np.ndarray
    coverage: np.ndarray
    windows: np.ndarray
    iou: np.ndarray
    offsets: np.ndarray
    negatives: np.ndarray

    @classmethod
    def from_tables(cls, tables: Sequence["DetectionTable"]) -> Self:
        return cls(*(np.concatenate([getattr(t, f.name) for t in tables]) for f in fields(cls)))

    @property
    def background_ids(self) -> np.ndarray:
        """The IDs of the empty scenes that were taught."""
        return self.ids[~self.sizes.any(1) & (self.ids > _MAX_SYNTHETIC_OWNER)]

    def remove_owners(self, removed_ids: np.ndarray) -> "DetectionTable":
        """Return each other owner's first entry, in order of ID."""
        ids, owners = np.unique(self.ids, return_index=True)
        owners = owners[~is_among(ids, removed_ids)]
        starts, counts = (np.cumsum(self.counts, 0) - self.counts)[owners], self.counts[owners]
        cells, windows, crops = (
            np.repeat(start - np.cumsum(count) + count, count) + np.arange(count.sum())
            for start, count in zip(starts.T, counts.T, strict=True)
        )
        rows = [owners] * 3 + [cells] * 2 + [windows] * 3 + [crops]
        return DetectionTable(
            *(getattr(self, f.name)[i] for f, i in zip(fields(self), rows, strict=True))
        )

    @thread_pool.limit_blas_threads()
    def fit_detector(self, samples: SampleTable, seed: int) -> DenseDetector:
        rows = np.searchsorted(samples.ids, self.ids).clip(max=len(samples) - 1)
        y, is_object = samples.y[rows], samples.ids[rows] == self.ids
        # A background covers nothing, even if it is an object that was relabeled as one.
        n_cells, n_windows, _ = self.counts.T
        coverage = np.repeat(is_object / np.float32(255), n_cells) * self.coverage
        classifier = CellClassifier.fit(
            self.cells, np.repeat(y, n_cells), coverage, len(samples.labels), seed
        )
        iou = np.repeat(is_object, n_windows) * self.iou
        regressor = BoxRegressor.fit(self.windows, iou, self.offsets, seed)
        return DenseDetector.from_sizes(classifier, regressor, y[is_object], self.sizes[is_object])
