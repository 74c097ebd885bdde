"""The samples' features, scaled so that distances compare across blocks and across models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from elmsight.compute import thread_pool
from elmsight.recognition.head.subsampling import subsample_by_class
from elmsight.recognition.samples import SampleTable

_N_LANDMARKS = 1024
_SPAN_SAMPLES = 256  # decoded at once


@dataclass(frozen=True)
class FeatureSpace:
    """One centered vector per sample, in which the mean squared distance between samples is 1.

    Every block that varies contributes equally. Masks are not applied, since a copy may lack one.

    Attributes
    ----------
    blocks : array of shape (n_blocks, 2)
    landmarks : array of sample indices
        A bounded, stratified subset, on which `center` and `scale` are measured.
    """

    samples: SampleTable
    blocks: np.ndarray
    landmarks: np.ndarray
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def from_samples(cls, samples: SampleTable, blocks: np.ndarray) -> Self:
        landmarks = subsample_by_class(samples.y[samples.original_rows], _N_LANDMARKS)
        X = samples.get_features(samples.original_rows[landmarks])
        blocks = blocks[[np.ptp(X[:, start:stop], axis=0).any() for start, stop in blocks]]
        scale = np.zeros(samples.n_features, np.float32)
        for start, stop in blocks:
            scale[start:stop] = (2 * len(blocks) * X[:, start:stop].var(0).sum()) ** -0.5
        return cls(samples, blocks, landmarks, X.mean(0), scale)

    def __len__(self) -> int:
        return len(self.samples.original_rows)

    @property
    def y(self) -> np.ndarray:
        return self.samples.y[self.samples.original_rows]

    def get_vectors(self, indices: np.ndarray | slice) -> np.ndarray:
        X = self.samples.get_features(self.samples.original_rows[indices])
        X -= self.center
        X *= self.scale
        return X

    def map_spans(self, function: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Concatenate the results of `function` on consecutive spans of the samples."""
        spans = thread_pool.split_range(len(self), _SPAN_SAMPLES)
        return np.concatenate(list(thread_pool.map_ordered(function, spans)))
