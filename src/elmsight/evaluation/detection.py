"""Average precision, precision and recall of a model that locates objects.

In each image, detections are matched in order of decreasing confidence. A detection is a true
positive if its IoU with an unmatched annotation of its class is at least 0.5, and it takes the
annotation with the highest IoU. Otherwise it is a false positive, unless it has that IoU with an
annotation of its class that has `ignore`; then it is discarded.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from elmsight.compute.progress import track_progress
from elmsight.core.annotation import Annotation, compute_iou
from elmsight.core.frame import Box
from elmsight.io.reading import ImageLike
from elmsight.recognition.results import Sighting, check_threshold

MIN_IOU = 0.5


class Locator(Protocol):
    """The part of a recognizer that `evaluate_detector` uses."""

    threshold: float

    @property
    def classes_(self) -> np.ndarray: ...

    def locate(self, image: ImageLike, /, threshold: float) -> Sequence[Sighting]: ...


class Detection(NamedTuple):
    """A true or false positive. Labels are compared as strings, as text files store them."""

    label: str
    confidence: float
    box: Box
    match_index: int | None  # into the image's `targets`; None for a false positive


class ImageResult(NamedTuple):
    """One image's annotations to be found, and its detections by decreasing confidence."""

    image: ImageLike
    targets: list[Annotation]  # of known classes, without `ignore`
    detections: list[Detection]

    def select_detections(self, threshold: float) -> list[Detection]:
        return [detection for detection in self.detections if detection.confidence >= threshold]

    def find_misses(self, threshold: float) -> list[Annotation]:
        matched = {detection.match_index for detection in self.select_detections(threshold)}
        return [target for index, target in enumerate(self.targets) if index not in matched]


class DetectionMetrics(NamedTuple):
    """Metrics of one class or of all. A rate is None if its denominator is zero."""

    average_precision: float | None  # over all thresholds; the other fields are at one
    precision: float | None
    recall: float | None
    true_positives: int
    false_positives: int
    false_negatives: int

    @classmethod
    def from_counts(
        cls, average_precision: float | None, true_count: int, false_count: int, miss_count: int
    ) -> "DetectionMetrics":
        totals = true_count + false_count, true_count + miss_count
        precision, recall = (true_count / total if total else None for total in totals)
        return cls(average_precision, precision, recall, true_count, false_count, miss_count)


@dataclass(frozen=True)
class DetectionEvaluation:
    """The results of `evaluate_detector`.

    Attributes
    ----------
    metrics : DetectionMetrics
        Average precision is the mean over the known classes that have annotations. Precision and
        recall pool the boxes of all known classes.
    class_metrics : dict from each known label to its `DetectionMetrics`
    image_results : list of ImageResult
    unknown_counts : dict from each label that the model lacks to its number of annotations
    threshold : float
    """

    metrics: DetectionMetrics
    class_metrics: dict[str, DetectionMetrics]
    image_results: list[ImageResult]
    unknown_counts: dict[str, int]
    threshold: float

    def compute_summary(self) -> dict[str, Any]:
        return self.metrics._asdict() | {
            "images": len(self.image_results),
            "threshold": self.threshold,
            "classes": {label: metrics._asdict() for label, metrics in self.class_metrics.items()},
            "unknown_classes": self.unknown_counts,
        }


def evaluate_detector(
    model: Locator,
    images: Sequence[ImageLike] | np.ndarray,
    annotation_lists: Sequence[Sequence[Annotation]],
    threshold: float | None = None,
) -> DetectionEvaluation:
    """Score ``model.locate(image, threshold=0)``. `threshold` defaults to ``model.threshold``.

    An object of a class that the model lacks is background: any box on it is a false positive.
    """
    threshold = check_threshold(model.threshold if threshold is None else threshold)
    labels, results = list(map(str, model.classes_)), []
    pairs = list(zip(images, annotation_lists, strict=True))
    for image, annotations in track_progress(pairs, "Locating objects", len(pairs)):
        known = [annotation for annotation in annotations if str(annotation.label) in labels]
        targets = [annotation for annotation in known if not annotation.ignore]
        ignored = [annotation for annotation in known if annotation.ignore]
        detections = match_sightings(model.locate(image, threshold=0), targets, ignored)
        results.append(ImageResult(image, targets, detections))

    counts = Counter(str(a.label) for items in annotation_lists for a in items if not a.ignore)
    by_label = defaultdict(list)
    for result in results:
        for detection in result.detections:
            by_label[detection.label].append(detection)
    by_class = {label: _score_class(by_label[label], counts[label], threshold) for label in labels}
    scores = [m.average_precision for m in by_class.values() if m.average_precision is not None]
    totals = np.sum([metrics[3:] for metrics in by_class.values()], axis=0).tolist()
    metrics = DetectionMetrics.from_counts(float(np.mean(scores)) if scores else None, *totals)
    unknown_counts = {label: counts[label] for label in sorted(counts.keys() - labels)}
    return DetectionEvaluation(metrics, by_class, results, unknown_counts, threshold)


def match_sightings(
    sightings: Iterable[Sighting], targets: list[Annotation], ignored: list[Annotation]
) -> list[Detection]:
    """Match one image's `sightings` by their `guess`, as the module's docstring describes."""
    ranked, annotations = sorted(sightings, key=lambda s: -s.confidence), targets + ignored
    labels = np.array([str(annotation.label) for annotation in annotations], object)
    iou = compute_iou([s.box for s in ranked], [annotation.box for annotation in annotations])
    is_unmatched, detections = np.ones(len(targets), bool), []
    for sighting, row in zip(ranked, iou, strict=True):
        label, match_index = str(sighting.guess), None
        target_iou, ignored_iou = np.split(row * (labels == label), [len(targets)])
        if (target_iou := target_iou * is_unmatched).max(initial=0) >= MIN_IOU:
            match_index = int(target_iou.argmax())
            is_unmatched[match_index] = False
        elif ignored_iou.max(initial=0) >= MIN_IOU:
            continue
        detections.append(Detection(label, float(sighting.confidence), sighting.box, match_index))
    return detections


def compute_average_precision(
    confidence: ArrayLike, is_true_positive: ArrayLike, target_count: int
) -> float:
    """Compute the area under the interpolated precision-recall curve, at all points.

    As in Pascal VOC from 2010, the precision at a recall is the highest at that recall or above.
    Detections of equal confidence form one point, so the order of the images does not matter.

    >>> compute_average_precision([0.9, 0.8, 0.7, 0.6], [True, False, False, True], 2)
    0.75
    """
    _, ranks = np.unique(-np.asarray(confidence, float), return_inverse=True)
    true_counts = np.bincount(ranks, np.asarray(is_true_positive, float))
    precision = true_counts.cumsum() / np.bincount(ranks).cumsum()
    return float(true_counts @ np.maximum.accumulate(precision[::-1])[::-1] / target_count)


def _score_class(
    detections: list[Detection], target_count: int, threshold: float
) -> DetectionMetrics:
    confidence = np.array([detection.confidence for detection in detections])
    is_true = np.array([detection.match_index is not None for detection in detections], bool)
    score = compute_average_precision(confidence, is_true, target_count) if target_count else None
    accepted = is_true[confidence >= threshold]
    true_count, false_count = int(accepted.sum()), int((~accepted).sum())
    return DetectionMetrics.from_counts(score, true_count, false_count, target_count - true_count)
