"""An ELM on windows: it predicts a box's IoU with an object, and how its edges should move.

A class map says where an object's pixels are. This learns what the map cannot: where one object
ends and a similar one begins, and how loosely the taught boxes were drawn.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from elmsight.compute.device import CPU
from elmsight.detection.dense.radial import fit_radial_network
from elmsight.detection.dense.windows import Pyramid, clip_boxes
from elmsight.elm.network import Network
from elmsight.elm.rows import Rows
from elmsight.elm.solvers.model import Model
from elmsight.elm.solvers.ridge import build_system

# These were chosen on splits of training images.
_N_COMPONENTS, _N_NEURONS = 128, 1024
_MIN_IOU, _FULL_SCORE_IOU = 0.15, 0.85  # between them, a window's target goes from 0 to 1
_OBJECT_IOU, _OBJECT_ODDS = 0.4, 9  # of a neuron's window being above that IoU
_SCORE_ALPHA, _OFFSET_ALPHA = 2e-4, 1e-3  # of the Gram matrix's mean diagonal
_MAX_MISS_WEIGHT = 2.0  # of all windows that miss every object, relative to all the others
_N_STEPS, _MAX_OFFSET = 2, 0.45  # the second is the fraction of a side that an edge moves in a step


@dataclass(frozen=True)
class BoxRegressor:
    """`model` gives a score, which rises with the IoU, and then four edge offsets."""

    model: Model

    @classmethod
    def fit(cls, codes: np.ndarray, iou: np.ndarray, offsets: np.ndarray, seed: int) -> Self:
        is_near, is_object = iou > _MIN_IOU, iou > _OBJECT_IOU
        center_weights = np.where(is_object, _OBJECT_ODDS / is_object.sum(), 1 / (~is_object).sum())
        factors = np.full(codes.shape[1], 1 / 255, np.float32)
        shape, rng = (_N_COMPONENTS, _N_NEURONS), np.random.default_rng(seed)
        network = fit_radial_network(codes, factors, is_near, center_weights, shape, 1.0, rng)
        scores = np.interp(iou, (_MIN_IOU, _FULL_SCORE_IOU), (0, 1))[:, None]
        miss_weight = min(_MAX_MISS_WEIGHT * np.mean(iou > 0) / np.mean(iou == 0), 1)
        scorer = _fit_ridge(network, codes, scores, np.where(iou > 0, 1, miss_weight), _SCORE_ALPHA)
        mover = _fit_ridge(
            network, codes[is_near], offsets[is_near], iou[is_near] ** 2, _OFFSET_ALPHA
        )
        coef, intercept = np.c_[scorer.coef, mover.coef], np.r_[scorer.intercept, mover.intercept]
        return cls(replace(scorer, coef=coef, intercept=intercept))

    def refine_boxes(self, pyramid: Pyramid, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `boxes` followed by a moved copy of each, and the score of every one."""
        moved, outputs = boxes, self._predict(pyramid, boxes)
        scores = outputs[:, 0]
        for _ in range(_N_STEPS):
            sizes = np.tile(moved[:, 2:] - moved[:, :2], 2)
            steps = outputs[:, 1:].clip(-_MAX_OFFSET, _MAX_OFFSET) * sizes
            outputs = self._predict(pyramid, moved := clip_boxes(moved + steps, pyramid.size))
        return np.vstack([boxes, moved]), np.r_[scores, outputs[:, 0]].clip(0, 1)

    def _predict(self, pyramid: Pyramid, boxes: np.ndarray) -> np.ndarray:
        return self.model.compute_scores(pyramid.extract_features(boxes), CPU)


def _fit_ridge(
    network: Network, X: np.ndarray, T: np.ndarray, weight: np.ndarray, alpha: float
) -> Model:
    system = build_system(network, Rows.from_arrays(X, T.astype(np.float32), T.shape[1], weight))
    solution = system.solve(alpha * system.scale)
    return Model(network, solution.coef, solution.intercept, solution.alpha)
