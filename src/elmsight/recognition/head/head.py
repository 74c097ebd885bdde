"""The head: classifies feature rows, and estimates that each result is correct."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from elmsight.compute import thread_pool
from elmsight.elm.calibration import compute_probabilities
from elmsight.recognition.head.folds import Folds
from elmsight.recognition.head.metric import Metric
from elmsight.recognition.head.open_set import (
    CalibrationData,
    Calibrator,
    ConfidenceModel,
    Queries,
    Scorer,
)
from elmsight.recognition.head.open_set_model import OpenSetCalibrator
from elmsight.recognition.head.open_set_weights import OTHER_FEATURES
from elmsight.recognition.head.ridge_problem import GramMatrices
from elmsight.recognition.head.ridge_stack import RidgeStack, fit_stack
from elmsight.recognition.head.screening import drop_confusing_augmentations
from elmsight.recognition.samples import SampleTable


class Classifier(Protocol):
    """Gives the probabilities instead of the scorer, which then only serves rejection."""

    def predict_proba(self, X: np.ndarray, device: str) -> np.ndarray: ...


class ClassifierTrainer(Protocol):
    def fit(
        self, samples: SampleTable, n_blocks: int, is_held_out: np.ndarray, seed: int, device: str
    ) -> tuple[Classifier, np.ndarray]:
        """Return the classifier of all rows, and the held-out rows' classes by one without them."""


@dataclass(frozen=True)
class Head:
    """What is learned from a sample table. It knows classes by their index in that table.

    Attributes
    ----------
    novelty, masked_novelty : ConfidenceModel
        For images without a mask and with one. The second is None if masks are not used.
    held_out : (true classes, predicted classes, confidences), or None
    cache : (Folds, GramMatrices or None)
        Speeds up the next fit. Like `held_out`, it is not saved.
    """

    scorer: Scorer
    novelty: ConfidenceModel
    masked_novelty: ConfidenceModel | None
    classifier: Classifier | None
    held_out: tuple[np.ndarray, np.ndarray, np.ndarray] | None = field(default=None, repr=False)
    cache: tuple[Folds | None, GramMatrices | None] = field(default=(None, None), repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"cache": (None, None)}

    def predict(
        self,
        samples: SampleTable,
        with_confidence: bool,
        device: str,
        X: np.ndarray,
        is_masked: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's probabilities, and the confidence in its likeliest class.

        Without `with_confidence` that is NaN, and the features of `samples` are not read.
        """
        confidence, scorer, n_classes = np.full(len(X), np.nan), self.scorer, len(samples.labels)
        if self.classifier is None:
            probabilities = np.empty((len(X), n_classes))
        else:
            probabilities = self.classifier.predict_proba(X, device)

        def predict_span(span: slice) -> None:
            scores, factor = scorer.compute_scores(X[span]), scorer.inverse_temperature
            if self.classifier is None:
                probabilities[span] = compute_probabilities(scores[:, :n_classes], factor)
            if with_confidence:
                queries = Queries(X[span], scores, probabilities[span].argmax(1))
                confidence[span] = self.compute_confidence(samples, queries, is_masked[span])

        if with_confidence or self.classifier is None:
            list(thread_pool.map_ordered(predict_span, thread_pool.split_range(len(X), 256)))
        return probabilities, confidence

    def compute_confidence(
        self, samples: SampleTable, queries: Queries, is_masked: np.ndarray
    ) -> np.ndarray:
        confidence = np.empty(len(is_masked))
        for model, rows in (
            (self.novelty, ~is_masked),
            (self.masked_novelty or self.novelty, is_masked),
        ):
            if rows.any():
                selected = Queries(*(column[rows] for column in queries))
                confidence[rows] = model.compute_confidence(samples, self.scorer, selected)
        return confidence


@dataclass(frozen=True)
class HeadTrainer:
    """The stored settings from which every edit fits a new `Head`.

    Attributes
    ----------
    min_variance_fraction : float
        Of the within-class variance, for the `Metric` to discount a direction.
    last_prior : float
        How many other blocks the last one is worth, until held-out samples show otherwise.
    """

    calibrator: Calibrator = field(default_factory=lambda: OpenSetCalibrator(OTHER_FEATURES))
    classifier: ClassifierTrainer | None = None
    min_variance_fraction: float = 1 / 500
    last_prior: float = 1.0

    @thread_pool.limit_blas_threads()
    def fit(
        self,
        samples: SampleTable,
        blocks: np.ndarray,
        seed: int,
        device: str,
        previous: Head | None,
        negatives: np.ndarray | None = None,
        background: SampleTable | None = None,
        validates: bool = True,
    ) -> Head:
        """Fit a head. The `previous` one only saves work on the samples that the two share.

        The `background` samples are one more class, which is scored but never predicted. In a
        dense model they join the codes `negatives` instead, which score zero for every class.
        """
        table = samples
        if negatives is None:
            table = drop_confusing_augmentations(samples.join_background(background), blocks)
        elif background is not None:
            negatives = np.vstack([negatives, background.codes])
        previous_folds, previous_grams = previous.cache if previous else (None, None)
        folds = Folds.from_samples(table, previous_folds)
        metric = Metric.from_samples(table, blocks, self.min_variance_fraction)
        stack, held_out, grams = fit_stack(
            table, metric, folds.fold, previous_grams, negatives, self.last_prior
        )
        head = replace(self._build_head(table, stack, samples.uses_masks), cache=(folds, grams))

        rows, fold, n_classes = held_out.rows, folds.fold[held_out.rows], len(samples.labels)
        predictions = held_out.scores[:, :n_classes].argmax(1)
        # The reported figures are those of the images as given, with their masks.
        is_tested = np.isin(rows, CalibrationData(table, stack, samples.uses_masks).original_rows)
        if self.classifier and n_classes > 1:  # too slow to fit for more than one fold
            is_labeled = table.y < n_classes
            is_held_out = folds.fold[is_labeled] == fold.max(initial=0)
            labeled = table if is_labeled.all() else table.select_rows(is_labeled)
            arguments = labeled, len(blocks), is_held_out, seed, device
            classifier, classes = self.classifier.fit(*arguments)
            head, is_tested = replace(head, classifier=classifier), is_held_out[rows]
            predictions[is_tested] = classes[np.cumsum(is_held_out)[rows[is_tested]] - 1]
        if not (validates and is_tested.any()):
            return head

        confidence = np.empty(len(rows))
        for index in np.unique(fold[is_tested]):
            training = replace(table, y=np.where(folds.fold == index, -1, table.y))
            metric = Metric.from_samples(training, blocks, self.min_variance_fraction)
            fold_head = self._build_head(
                training, replace(stack, metric=metric), samples.uses_masks
            )
            is_query = is_tested & (fold == index)
            X, is_masked = table.get_features(rows[is_query]), table.is_masked[rows[is_query]]
            queries = Queries(X, held_out.scores[is_query], predictions[is_query])
            confidence[is_query] = fold_head.compute_confidence(training, queries, is_masked)
        results = table.y[rows][is_tested], predictions[is_tested], confidence[is_tested]
        return replace(head, held_out=results)

    def _build_head(self, samples: SampleTable, stack: RidgeStack, uses_masks: bool) -> Head:
        novelty = self.calibrator.fit(CalibrationData(samples, stack, False))
        masked = self.calibrator.fit(CalibrationData(samples, stack, True)) if uses_masks else None
        return Head(stack, novelty, masked, None)
