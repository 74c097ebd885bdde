"""The scorer of model format 1: a kernel ELM on each block, stacked. It is never fitted."""

from dataclasses import dataclass, field

import numpy as np

from elmsight.compute import thread_pool
from elmsight.elm.layers.hidden import compute_squared_distances
from elmsight.elm.network import Layer
from elmsight.recognition.samples import SampleTable


@dataclass(frozen=True)
class KernelStack:
    """A block's scores are ``exp(-gamma D) dual_weights + intercept``, with ``D`` to `landmarks`.

    The landmarks are the sample table's rows less `origin`. An image whose `optional_block` is all
    zeros is scored without that block, by the second row of `stacking_weights`.
    """

    blocks: np.ndarray
    optional_block: int | None
    origin: np.ndarray
    landmarks: np.ndarray
    gammas: np.ndarray
    dual_weights: np.ndarray
    intercepts: np.ndarray
    stacking_weights: np.ndarray
    inverse_temperature: float
    _layers: list[Layer] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        layers = [
            Layer.from_centers(self.landmarks[:, start:stop], gamma)
            for (start, stop), gamma in zip(self.blocks, self.gammas, strict=True)
        ]
        object.__setattr__(self, "_layers", layers)

    @thread_pool.limit_blas_threads()
    def compute_scores(self, X: np.ndarray) -> np.ndarray:
        weights, offsets = (
            self.stacking_weights[self._is_block_missing(X).astype(int)],
            X - self.origin,
        )
        scores = weights @ self.intercepts
        for block, ((start, stop), layer) in enumerate(zip(self.blocks, self._layers, strict=True)):
            H = layer(offsets[:, start:stop])
            scores += weights[:, block, None] * (H @ self.dual_weights[block])
        return scores

    @thread_pool.limit_blas_threads()
    def compute_distances(
        self, samples: SampleTable, X: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """To the nearest sample of each row's class, as one mean over its blocks."""
        weights = np.ones((len(X), len(self.blocks)))
        if self.optional_block is not None:
            weights[self._is_block_missing(X), self.optional_block] = 0
        weights /= weights.sum(1, keepdims=True)
        nearest = np.empty((len(X), 1))
        for index in np.unique(classes):
            rows, landmarks = classes == index, self.landmarks[samples.y == index]
            offsets = X[rows] - self.origin
            parts = [
                compute_squared_distances(offsets[:, a:b], landmarks[:, a:b])
                for a, b in self.blocks
            ]
            nearest[rows, 0] = np.einsum("ib,bij->ij", weights[rows], parts).min(1)
        return nearest

    def _is_block_missing(self, X: np.ndarray) -> np.ndarray:
        if self.optional_block is None:
            return np.zeros(len(X), bool)
        start, stop = self.blocks[self.optional_block]
        return np.count_nonzero(X[:, start:stop], axis=1) == 0
