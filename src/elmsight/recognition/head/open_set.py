"""What open-set rejection is fitted on and applied to, and its linear form."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from elmsight.recognition.head.ridge_stack import RidgeStack
from elmsight.recognition.head.subsampling import subsample_by_class
from elmsight.recognition.samples import SampleTable

_MAX_AUGMENTED_ROWS = 512  # enough to measure how far augmentation moves an image
_MIN_ODDS = 3.0  # of the best class against the second, for `NoveltyDetector` to accept an image


class Scorer(Protocol):
    """Class scores from about 0 to 1, and squared distances to a class's nearest row."""

    @property
    def blocks(self) -> np.ndarray: ...

    @property
    def inverse_temperature(self) -> float: ...

    def compute_scores(self, X: np.ndarray) -> np.ndarray: ...

    def compute_distances(
        self, samples: SampleTable, X: np.ndarray, classes: np.ndarray
    ) -> np.ndarray: ...


class Queries(NamedTuple):
    """Feature rows, their scores for each class and then any background, and the chosen classes."""

    X: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def compute_margins(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the chosen class's score, and its lead over the next, or over 0 if it is alone."""
        rows, others = np.arange(len(self.classes)), self.scores.copy()
        score, others[rows, self.classes] = self.scores[rows, self.classes], -np.inf
        return score, score - (others.max(1) if others.shape[1] > 1 else 0)


class ConfidenceModel(Protocol):
    def compute_confidence(
        self, samples: SampleTable, scorer: Scorer, queries: Queries
    ) -> np.ndarray: ...


@dataclass(frozen=True)
class CalibrationData:
    """The training rows and their stack, for queries that are masked or for those that are not.

    Rows that cross-validation holds out have the class -1.
    """

    samples: SampleTable
    stack: RidgeStack
    is_masked: bool

    @property
    def inverse_temperature(self) -> float:
        return self.stack.inverse_temperature

    @property
    def original_rows(self) -> np.ndarray:
        """Each training sample's unaugmented row, masked like the queries if it can be."""
        rows = self.samples.original_rows[self.samples.y[self.samples.original_rows] >= 0]
        return self.samples.get_masked_rows(rows) if self.is_masked else rows

    @property
    def augmentation_distances(self) -> np.ndarray:
        """The mean distance from an image to an augmented one in each block, or 0 without any."""
        samples = self.samples
        is_selected = (samples.augmentation > 0) & (samples.is_masked == self.is_masked)
        if not len(rows := np.flatnonzero(is_selected & (samples.y >= 0))):
            return np.zeros(len(self.stack.blocks))
        rows = rows[subsample_by_class(samples.y[rows], _MAX_AUGMENTED_ROWS)]
        originals = samples.original_rows[samples.sample_indices[rows]]
        originals = samples.get_masked_rows(originals) if self.is_masked else originals
        squares = np.square(samples.get_features(rows) - samples.get_features(originals))
        squares += samples.step**2  # gives a scale to a blank image, which augmentation cannot move
        return np.array([np.sqrt(squares[:, a:b].sum(1)).mean() for a, b in self.stack.blocks])


class Calibrator(Protocol):
    def fit(self, data: CalibrationData) -> ConfidenceModel: ...


@dataclass(frozen=True)
class NoveltyDetector:
    """The sigmoid of a weighted sum of the score, the margin and the distances to the nearest row.

    It serves dense models, and those of formats 1 and 2 until they are edited. The score and the
    margin are clipped at `ceiling`, since a linear head scores distant inputs high. With an
    `inverse_temperature`, an image that two known classes match is rejected too.
    """

    score_weight: float
    margin_weight: float
    ceiling: float | None
    distance_weights: np.ndarray
    distance_power: float
    bias: float
    inverse_temperature: float | None = None

    def compute_confidence(
        self, samples: SampleTable, scorer: Scorer, queries: Queries
    ) -> np.ndarray:
        (score, margin), ceiling = queries.compute_margins(), self.ceiling or np.inf
        distances = scorer.compute_distances(samples, queries.X, queries.classes)
        logit = self.bias - distances**self.distance_power @ self.distance_weights
        logit += self.score_weight * np.minimum(score, ceiling)
        logit += self.margin_weight * np.minimum(margin, ceiling)
        if self.inverse_temperature is None:
            return expit(logit)
        return expit(np.minimum(logit, self.inverse_temperature * margin - np.log(_MIN_ODDS)))
