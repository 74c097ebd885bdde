"""Open-set metrics of a recognizer on labeled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elmsight.datasets.directory import expand_recordings
from elmsight.datasets.label_table import list_labeled_images
from elmsight.io.reading import ImageLike
from elmsight.io.recordings.keyframes import select_evenly_spaced
from elmsight.recognition.batch import get_max_side
from elmsight.recognition.recognizer import Recognizer

MAX_FALSE_ACCEPT_RATE = 0.05  # at the suggested threshold
_TABLE_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MIN_THRESHOLD = 1e-12  # zero would accept everything
_BATCH_SIZE = 8192  # images whose features are in memory at once


class Rates(NamedTuple):
    """Open-set rates. The first three are among images of known classes, and sum to 1."""

    correct_accept: float
    misclassified: float
    rejected: float
    false_accept: float  # among images of unknown classes


@dataclass(frozen=True)
class Evaluation:
    """Per image: the true label and top-1 prediction as strings, and the confidence."""

    images: Sequence[ImageLike]
    labels: np.ndarray
    predictions: np.ndarray
    confidence: np.ndarray
    is_unknown: np.ndarray  # True where the model was not trained on the image's class
    threshold: float

    def compute_rates(self, threshold: float) -> Rates:
        is_accepted, is_correct = self.confidence >= threshold, self.labels == self.predictions
        outcomes = np.array([is_accepted & is_correct, is_accepted & ~is_correct, ~is_accepted])
        samples = [*outcomes[:, ~self.is_unknown], is_accepted[self.is_unknown]]
        return Rates(*(float(values.mean()) if values.size else 0.0 for values in samples))

    @property
    def suggested_threshold(self) -> float | None:
        """The lowest that meets `MAX_FALSE_ACCEPT_RATE`; None unless known and unknown occur."""
        if self.is_unknown.all() or not self.is_unknown.any():
            return None
        confidence = self.confidence[self.is_unknown]
        max_rejected = np.quantile(confidence, 1 - MAX_FALSE_ACCEPT_RATE, method="inverted_cdf")
        # Round up to two significant digits, not decimals: these confidences may all be tiny.
        bound = Decimal(str(max(float(max_rejected), _MIN_THRESHOLD)))
        return min(float(Context(prec=2).next_plus(bound)), 1.0)

    def compute_rate_table(self) -> dict[float, Rates]:
        """Return the rates at several thresholds; empty without a `suggested_threshold`."""
        if (suggested := self.suggested_threshold) is None:
            return {}
        thresholds = sorted({*_TABLE_THRESHOLDS, self.threshold, suggested})
        return {threshold: self.compute_rates(threshold) for threshold in thresholds}

    def compute_summary(self) -> dict[str, float | None]:
        keys = "right", "wrong", "unknown_rate", "strangers_named"
        return dict(zip(keys, self.compute_rates(self.threshold), strict=True)) | {
            "accuracy": self.compute_rates(0).correct_accept,
            "pictures": len(self.labels),
            "strangers": int(self.is_unknown.sum()),
            "threshold": self.threshold,
            "suggested_threshold": self.suggested_threshold,
        }


def read_test_set(
    model: Recognizer,
    path: Path,
    by_instance: bool,
    depth_unit: float | None,
    intrinsics: Sequence[float] | None,
    topics: Sequence[str] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return images and labels, taken from the directory level that `model` was trained on."""
    classes = model.classes_.astype(str)
    images, labels, groups = list_labeled_images(path, "test", depth_unit, intrinsics, by_instance)
    if not by_instance and not np.isin(labels, classes).any() and np.isin(groups, classes).any():
        labels = groups
    dataset, max_side = (images, labels, groups), get_max_side(model, model.locates_)
    return expand_recordings(dataset, select_evenly_spaced, topics or (), max_side)[:2]


def evaluate_recognizer(
    model: Recognizer, images: Sequence[ImageLike], labels: ArrayLike, threshold: float | None
) -> Evaluation:
    """Run `model` on labeled images. `threshold` defaults to ``model.threshold``."""
    batches = (images[start : start + _BATCH_SIZE] for start in range(0, len(images), _BATCH_SIZE))
    results = [result for batch in batches for result in model.identify(batch)]
    labels = np.strings.strip(np.asarray(labels).astype(str))
    predictions = np.array([str(result.guess).strip() for result in results])
    confidence = np.array([result.confidence for result in results])
    is_unknown = ~np.isin(labels, np.strings.strip(model.classes_.astype(str)))
    threshold = model.threshold if threshold is None else threshold
    return Evaluation(list(images), labels, predictions, confidence, is_unknown, threshold)
