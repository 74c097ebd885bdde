"""Inner products that discount the usual within-class variation."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from elmsight.compute import thread_pool
from elmsight.compute.cpu.kernels import multiply_few_columns
from elmsight.compute.jit import kernel
from elmsight.recognition.head.subsampling import subsample_by_class
from elmsight.recognition.samples import SampleTable

_N_COMPONENTS = 96  # enough to span all the rows of two faces
_MAX_ROWS, _MAX_CLASSES = 1024, 128  # enough to estimate them


@dataclass(frozen=True)
class Metric:
    """In each block, the squared distance ``|d|^2 - |discounts d|^2`` of a difference ``d``.

    The rows of `discounts` are the principal axes of the within-class scatter, such as those of
    lighting and pose. Each is scaled so that the variance left along it equals that along the last.
    This is the Mahalanobis distance of probabilistic PCA, up to a factor.
    """

    blocks: np.ndarray
    discounts: np.ndarray
    _block_discounts: list[np.ndarray] = field(init=False, repr=False)  # each contiguous

    def __post_init__(self) -> None:
        parts = (self.discounts[:, start:stop] for start, stop in self.blocks)
        vars(self)["_block_discounts"] = [np.ascontiguousarray(part[part.any(1)]) for part in parts]

    @classmethod
    def from_samples(cls, samples: SampleTable, blocks: np.ndarray, min_fraction: float) -> Self:
        """Fit to the labeled rows. An axis needs `min_fraction` of the variance to count."""
        rows = np.flatnonzero((samples.y >= 0) & samples.is_labeled[samples.y])
        rows = rows[samples.y[rows] % math.ceil(len(samples.labels) / _MAX_CLASSES) == 0]
        rows = rows[np.argsort(samples.y[rows], kind="stable")]
        rows = rows[subsample_by_class(samples.y[rows], _MAX_ROWS)]
        X = samples.get_features(rows)
        for class_rows in np.split(X, np.flatnonzero(np.diff(samples.y[rows])) + 1):
            class_rows -= class_rows.mean(0)
        parts = list(
            thread_pool.map_ordered(
                partial(_fit_discounts, min_fraction), [X[:, a:b] for a, b in blocks]
            )
        )
        discounts = np.zeros((max(map(len, parts)), samples.n_features), np.float32)
        for (start, stop), part in zip(blocks, parts, strict=True):
            discounts[: len(part), start:stop] = part
        return cls(blocks, discounts)

    def compute_products(
        self, samples: SampleTable, X: np.ndarray, nearest: np.ndarray, center: np.ndarray | None
    ) -> np.ndarray:
        """Return the inner products ``d.d``, ``v.v`` and ``d.v`` for each query and block.

        ``d`` is the query less its row in `nearest`, and ``v`` the query less `center`. Without a
        center, only the first is computed.
        """
        products = np.zeros((len(self.blocks), 3, len(X)))
        center, step = (
            np.empty(0, np.float32) if center is None else center,
            np.float32(samples.step),
        )
        for start, rows, discounts, out in zip(
            self.blocks[:, 0], nearest.T.copy(), self._block_discounts, products, strict=True
        ):
            _measure_block(X, samples.codes, step, rows, center, start, discounts, out)
        return products.transpose(1, 2, 0)

    def compute_gram_matrices(self, X: np.ndarray) -> np.ndarray:
        """Return the inner products of the rows of `X`, of shape (n_blocks, n_rows, n_rows)."""
        matrices = np.empty((len(self.blocks), len(X), len(X)))
        for (start, stop), discounts, out in zip(
            self.blocks, self._block_discounts, matrices, strict=True
        ):
            part = X[:, start:stop]
            projections = part @ discounts.T
            np.subtract(part @ part.T, projections @ projections.T, out=out)
        return matrices


@kernel
def _measure_block(
    X: np.ndarray,
    codes: np.ndarray,
    step: float,
    nearest: np.ndarray,
    center: np.ndarray,
    start: int,
    discounts: np.ndarray,
    out: np.ndarray,
) -> None:
    count, (n_directions, width) = 2 if len(center) else 1, discounts.shape
    vectors = np.empty((count * len(X), width), np.float32)
    for i in range(len(X)):
        query, stored, origin = X[i, start:], codes[nearest[i], start:], center[start:]
        for j in range(width):
            vectors[count * i, j] = query[j] - np.float32(stored[j]) * step
        for j in range(width * (count - 1)):
            vectors[2 * i + 1, j] = query[j] - origin[j]
    projections = np.empty((len(vectors), n_directions), np.float32)
    multiply_few_columns(vectors, discounts, projections)
    for i in range(len(X)):
        for index in range(2 * count - 1):
            a, b, total = count * i + index % 2, count * i + min(index, 1), np.float32(0)
            for j in range(width):
                total += vectors[a, j] * vectors[b, j]
            for k in range(n_directions):
                total -= projections[a, k] * projections[b, k]
            out[index, i] = max(total, 0) if a == b else total


def _fit_discounts(min_fraction: float, centered: np.ndarray) -> np.ndarray:
    scaled = centered / (np.abs(centered).max() or np.float32(1))
    n_components = min(_N_COMPONENTS, *scaled.shape)
    _, values, axes = randomized_svd(
        scaled, n_components, n_iter=2, power_iteration_normalizer="LU", random_state=0
    )
    variances = values.astype(float) ** 2
    level = max(variances[-1], min_fraction * variances.sum())
    is_discounted = variances > level
    return axes[is_discounted] * np.sqrt(1 - level / variances[is_discounted])[:, None]
