"""Search a color image: an ELM classifies every cell, and a second one refines the boxes.

Both are ridge regressions on stored examples, so training needs no backpropagation and no image.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from elmsight.compute import thread_pool
from elmsight.core.frame import Frame
from elmsight.core.region import Detections, Region
from elmsight.detection.dense.box_regression import BoxRegressor
from elmsight.detection.dense.cells import CellExtractor, get_color
from elmsight.detection.dense.channels import CELL_PIXELS
from elmsight.detection.dense.class_maps import CellClassifier
from elmsight.detection.dense.proposals import propose_boxes
from elmsight.detection.dense.rating import BoxRater, select_boxes
from elmsight.detection.dense.windows import Pyramid

_SHAPE_STEP = 1.1  # taught sizes are rounded to its powers
_MIN_REFINED, _MAX_REFINED, _MIN_REFINED_RATING = 32, 256, -1.5
_MAX_REFINED_IOU, _MAX_REGION_IOU = 0.8, 0.7
_MAX_REGIONS, _MIN_REGION_LOGIT = 64, -1.0
# A logistic regression for "this box is on an object", fitted to the candidates of validation
# tasks: on the measurements of `BoxRater`, the regressor's score, and whether it moved the box.
_WEIGHTS, _BIAS = np.array([2.3, 0.7, -4.5, 2.5, -3.8, -1.9, 1.1, 4.9, 0.5]), -4.0


@dataclass(frozen=True)
class DenseSettings:
    """How a recognizer uses its dense detector.

    Attributes
    ----------
    prefers_depth : bool
        A frame with depth goes to the tabletop detector instead.
    min_regions : int
        The head verifies this many boxes, and more while they are likely to be on an object.
    """

    prefers_depth: bool
    min_regions: int = 8


@dataclass(frozen=True)
class DenseDetector:
    """Proposes boxes for the recognizer's head to verify.

    Attributes
    ----------
    shapes : array of shape (n_shapes, 3)
        The class index, width and height in cells of the taught objects, sorted by class.
    """

    classifier: CellClassifier
    regressor: BoxRegressor
    shapes: np.ndarray

    @classmethod
    def from_sizes(
        cls, classifier: CellClassifier, regressor: BoxRegressor, y: np.ndarray, sizes: np.ndarray
    ) -> Self:
        """`sizes` has the width and height in searched pixels of each object, of the class `y`."""
        exponents = np.rint(np.log(sizes / CELL_PIXELS) / np.log(_SHAPE_STEP))
        return cls(classifier, regressor, np.unique(np.c_[y, _SHAPE_STEP**exponents], axis=0))

    @thread_pool.limit_blas_threads()
    def detect_regions(
        self, frame: Frame, extractor: CellExtractor, min_regions: int
    ) -> Detections[Region]:
        boxes, evidence = self.measure_candidates(get_color(frame), extractor)
        logits = evidence @ _WEIGHTS + _BIAS
        indices = select_boxes(
            boxes, logits, _MAX_REGION_IOU, min_regions, _MAX_REGIONS, _MIN_REGION_LOGIT
        )
        top_left = np.rint(boxes[indices, :2]).clip(0, np.subtract(frame.shape[::-1], 1))
        bottom_right = np.rint(boxes[indices, 2:]).clip(top_left + 1, frame.shape[::-1])
        corners = map(tuple, np.hstack([top_left, bottom_right]).astype(int).tolist())
        color = Frame(frame.rgb, name=frame.name, time=frame.time)
        return Detections(
            Region(box, color.crop(box), score=score)
            for box, score in zip(corners, expit(logits[indices]).tolist(), strict=True)
        )

    def measure_candidates(
        self, rgb: np.ndarray, extractor: CellExtractor
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return boxes in the pixels of `rgb`, and the evidence that each is on an object."""
        image = extractor.resize_scene(rgb)
        pyramid = Pyramid(image.reduce(extractor.zoom))
        X = extractor.extract_features(image, pyramid, np.arange(np.prod(pyramid.grid_shape)))
        rater = BoxRater(self.classifier.predict_maps(X, pyramid.grid_shape), self.shapes)
        boxes = propose_boxes(rater, self.shapes)
        limits = _MAX_REFINED_IOU, _MIN_REFINED, _MAX_REFINED, _MIN_REFINED_RATING
        boxes = boxes[select_boxes(boxes, rater.rate_boxes(boxes), *limits)]
        refined, scores = self.regressor.refine_boxes(pyramid, boxes[:, :4] * CELL_PIXELS)
        evidence = rater.measure_boxes(np.c_[refined / CELL_PIXELS, np.tile(boxes[:, 4], 2)])
        factors = np.tile(np.divide(rgb.shape[1::-1], pyramid.size), 2)
        return refined * factors, np.c_[evidence, scores, np.repeat([0, 1], len(boxes))]
