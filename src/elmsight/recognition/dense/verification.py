"""Combine the head's results on the dense detector's boxes with the detector's own scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from elmsight.core.annotation import compute_iou
from elmsight.core.region import Region
from elmsight.recognition.head.open_set import CalibrationData, NoveltyDetector
from elmsight.recognition.results import Identity

# A logistic regression for "this box is correct" on the two logits, fitted to the candidates of
# validation tasks. A search has many chances to be wrong, so the bias is lowered by 0.4, until
# under 1% of their scenes without a taught object get a label.
_DETECTOR_WEIGHT, _HEAD_WEIGHT, _BIAS = 0.75, 0.38, -1.6
_MAX_IOU, _MAX_CONTAINMENT = 0.45, 0.7  # with a more confident box: of any class; of the same class


@dataclass(frozen=True)
class NegativesCalibrator:
    """Calibrates a head that was trained against negatives, whose scores need no fitted threshold.

    The weights are a logistic regression that tells validation crops of objects from others. The
    distance is in units of how far augmentation moves an image.
    """

    score_weight: float = 8.9
    distance_weight: float = 13.6
    bias: float = 4.8

    def fit(self, data: CalibrationData) -> NoveltyDetector:
        units = np.asarray(data.augmentation_distances)
        weights = self.distance_weight / len(units) / units
        factor = data.inverse_temperature
        return NoveltyDetector(self.score_weight, 0.0, 1.0, weights, 0.5, self.bias, factor)


def verify_regions(regions: list[Region], identities: list[Identity]) -> list[Identity]:
    """Lower each confidence by the detector's score of its box, and zero a duplicate's.

    No confidence rises, so a box is named only if `identify` would name its crop.
    """
    if not regions or any(region.score is None for region in regions):
        return identities
    pairs = [(r.score, i.confidence) for r, i in zip(regions, identities, strict=True)]
    detector, head = logit(np.array(pairs).clip(1e-12, 1 - 1e-12)).T
    confidences = expit(np.minimum(head, _DETECTOR_WEIGHT * detector + _HEAD_WEIGHT * head + _BIAS))
    boxes, guesses = np.array([r.box for r in regions]), np.array([i.guess for i in identities])
    iou, areas = compute_iou(boxes, boxes), np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    containment = iou / (1 + iou) * np.add.outer(areas, areas) / np.minimum.outer(areas, areas)
    is_same = (iou > _MAX_IOU) | ((containment > _MAX_CONTAINMENT) & (guesses[:, None] == guesses))
    np.fill_diagonal(is_same, False)
    for index in np.argsort(-confidences, kind="stable"):
        if confidences[index]:
            confidences[is_same[index]] = 0
    return [replace(i, confidence=c) for i, c in zip(identities, confidences.tolist(), strict=True)]
