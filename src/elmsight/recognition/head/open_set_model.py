"""The open-set model: the probability that a result is correct, as a product of three sigmoids.

A result can be wrong in three ways, and each factor is the probability that it is not:

1. The image shows something else. Its similarity and its margin are then low.
2. It shows a near twin of the class, which wins clearly, but is farther from the nearest sample
   than the class's samples are from each other.
3. It shows the runner-up: another class, or the background.

A training set determines the reference values of the `Inputs`, which makes them scale-free. Their
weights are constants of the preset, fitted by ``benchmarks/open_set_fit.py``.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit

from elmsight.elm.rows import rank_within_class
from elmsight.recognition.head.neighbors import find_nearest_rows
from elmsight.recognition.head.open_set import CalibrationData, Queries, Scorer
from elmsight.recognition.head.ridge_stack import RidgeStack
from elmsight.recognition.head.subsampling import subsample_by_class
from elmsight.recognition.samples import SampleTable

N_MATCH_INPUTS = 8  # the first factor's; the other `Inputs` are the second's

_MAX_ROWS = 512  # enough for a mean, a variance and a quantile
_MAX_CLASS_SAMPLES = 32  # that a class's gap is measured among, so the frame rate does not matter
_UNIFORM_FRACTION = 1 / 3  # of the block weights: a block that cannot classify still shows novelty
_CENTER_VARIANCE = 8.0  # in units, of one class as an estimate of the center of all classes
_MIN_SQUARED_DISTANCE = 0.1  # in units, so that a class of near duplicates has a gap


class Inputs(NamedTuple):
    """The inputs for some images, or their weights. Those of features are means over the blocks.

    Attributes
    ----------
    similarity
        The cosine between the image and the nearest row of its class, about the center of all
        classes and under the `Metric`.
    distance
        The logarithm of the distance to that row under the `Metric`, in units of augmentation.
    rivalry
        The similarity that a fifth of the training samples reach with another class.
    margin
        The class's lead in score over the runner-up, clipped at 1 since a linear head scores
        distant inputs high. Times the logarithm of the number of classes: beating few means little.
    inverse_class_count, is_alone, has_background
        One over the number of classes, whether that number is 1, and whether background was
        taught, which counts as a class.
    remoteness
        The logarithm of the distance to the nearest row over the class's gap, which is the typical
        distance between its neighboring samples. It is shrunk toward 0 for a small class.
    has_one_sample
        Whether the class has only one, and so no gap.
    match_bias, remoteness_bias
        1.
    """

    similarity: Any
    distance: Any
    rivalry: Any
    margin: Any
    inverse_class_count: Any
    is_alone: Any
    has_background: Any
    match_bias: Any
    remoteness: Any
    has_one_sample: Any
    remoteness_bias: Any


def compute_factors(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the first two factors for `inputs` of shape (n_images, n_inputs), as two columns."""
    return expit(np.add.reduceat(inputs * weights, [0, N_MATCH_INPUTS], axis=1))


@dataclass(frozen=True)
class OpenSetModel:
    """The weights of `Inputs`, and the reference values of one training set.

    Attributes
    ----------
    center : array of shape (n_features,)
    block_weights, units : arrays of shape (n_blocks,)
        A unit is the squared distance that augmentation moves an image.
    log_gaps, class_sizes : arrays of shape (n_classes,)
    """

    weights: np.ndarray
    center: np.ndarray
    block_weights: np.ndarray
    units: np.ndarray
    log_gaps: np.ndarray
    class_sizes: np.ndarray
    rivalry: float
    has_background: bool

    @property
    def center_variances(self) -> np.ndarray:
        """The uncertainty of `center`, which is added to every inner product about it.

        It makes the similarity a function of distance with one class, and a cosine with many.
        """
        return _CENTER_VARIANCE / len(self.class_sizes) ** 2 * self.units

    def compute_confidence(
        self, samples: SampleTable, scorer: Scorer, queries: Queries
    ) -> np.ndarray:
        inputs, lead_probability = self.compute_inputs(samples, cast(RidgeStack, scorer), queries)
        return compute_factors(inputs, self.weights).prod(1) * lead_probability

    def compute_inputs(
        self, samples: SampleTable, stack: RidgeStack, queries: Queries
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of `Inputs` for each query, and the third factor."""
        X, _, classes = queries
        nearest, squared_distances = find_nearest_rows(samples, X, classes, samples.y, stack.blocks)
        # With d = image - row and v = image - center, these are d.d, v.v and d.v.
        dd, vv, dv = stack.metric.compute_products(samples, X, nearest, self.center)
        norms = vv + (center_variances := self.center_variances)
        row_norms = np.maximum(norms - 2 * dv + dd, center_variances)
        margin, sizes = queries.compute_margins()[1], self.class_sizes[classes]
        log_ratios = self.compute_log_distances(squared_distances) - self.log_gaps[classes]
        columns = Inputs(
            similarity=(norms - dv) / np.sqrt(norms * row_norms) @ self.block_weights,
            distance=self.compute_log_distances(dd),
            rivalry=self.rivalry,
            margin=np.minimum(margin, 1) * np.log(len(self.class_sizes)),
            inverse_class_count=1 / len(self.class_sizes),
            is_alone=len(self.class_sizes) == 1,
            has_background=self.has_background,
            match_bias=1,
            remoteness=(sizes - 1) / (sizes + 3) * log_ratios,
            has_one_sample=sizes == 1,
            remoteness_bias=1,
        )
        inputs = np.empty((len(X), len(columns)))
        for index, column in enumerate(columns):
            inputs[:, index] = column
        return inputs, expit(stack.inverse_temperature * margin)

    def compute_log_distances(self, squared_distances: np.ndarray) -> np.ndarray:
        return (
            np.log(squared_distances / self.units + _MIN_SQUARED_DISTANCE) @ self.block_weights / 2
        )


@dataclass(frozen=True)
class OpenSetCalibrator:
    """Measures the reference values of an `OpenSetModel` with these `weights` of `Inputs`.

    Attributes
    ----------
    default_unit : float
        The unit of a block that augmentation does not move, as a fraction of its squared length.
        Without augmentation it serves only a model of one sample. Nothing is known of a user's
        features, so the default is strict.
    """

    weights: tuple[float, ...]
    default_unit: float = 1 / 64

    def fit(self, data: CalibrationData) -> OpenSetModel:
        samples, stack = data.samples, data.stack
        center, units = _measure_center_and_units(data, self.default_unit)
        model = OpenSetModel(
            np.array(self.weights),
            center,
            (1 - _UNIFORM_FRACTION) * stack.stacking_weights + _UNIFORM_FRACTION / len(units),
            units,
            log_gaps=np.empty(0),
            class_sizes=np.bincount(samples.y[data.original_rows]),
            rivalry=0.0,
            has_background=not samples.is_labeled.all(),
        )
        log_gaps, rivalry = _measure_log_gaps(data, model), _measure_rivalry(data, model)
        return replace(model, log_gaps=log_gaps, rivalry=rivalry)


def _measure_center_and_units(
    data: CalibrationData, default_unit: float
) -> tuple[np.ndarray, np.ndarray]:
    samples, blocks = data.samples, data.stack.blocks
    rows = np.flatnonzero(samples.y >= 0)
    rows = rows[subsample_by_class(samples.y[rows], _MAX_ROWS)]
    X, weights = samples.get_features(rows), 1 / np.bincount(samples.y[rows])[samples.y[rows]]
    center = np.average(X, 0, weights)
    variances, lengths = (
        np.array([squares[start:stop].sum() for start, stop in blocks])
        for squares in (np.average(np.square(X - center), 0, weights), np.square(center))
    )
    # A user's features may have any offset, so their variance is a safer scale than their length.
    has_variance = (variances > 1e-9 * lengths) & ~samples.augmentation.any()
    typical = np.where(has_variance, variances / 4, default_unit * lengths + 1e-30)
    units, rounding = data.augmentation_distances**2, samples.step**2 * np.diff(blocks)[:, 0]
    return center.astype(np.float32), np.where(units > 2 * rounding, units, typical)


def _measure_log_gaps(data: CalibrationData, model: OpenSetModel) -> np.ndarray:
    samples, rows, blocks = data.samples, data.original_rows, data.stack.blocks
    rows = rows[rank_within_class(samples.y[rows]) < _MAX_CLASS_SAMPLES]
    row_classes = np.full(len(samples), -1)
    row_classes[rows] = classes = samples.y[rows]
    X = samples.get_features(rows)
    _, squared_gaps = find_nearest_rows(samples, X, classes, row_classes, blocks, skipped_rows=rows)
    log_gaps = model.compute_log_distances(np.nan_to_num(squared_gaps, posinf=0))
    return np.bincount(classes, log_gaps) / np.bincount(classes)


def _measure_rivalry(data: CalibrationData, model: OpenSetModel) -> float:
    samples, rows = data.samples, data.original_rows
    rows = rows[subsample_by_class(samples.y[rows], _MAX_ROWS)]
    inner = data.stack.metric.compute_gram_matrices(samples.get_features(rows) - model.center)
    inner += model.center_variances[:, None, None]
    norms = np.sqrt(np.einsum("bii->bi", inner).clip(1e-30))
    cosines = np.einsum("b,bij,bi,bj->ij", model.block_weights, inner, 1 / norms, 1 / norms)
    is_rival = samples.y[rows, None] != samples.y[rows]
    return float(np.quantile(cosines.max(1, initial=0, where=is_rival), 0.8))
