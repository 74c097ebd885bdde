"""Rate boxes by how well they fit the class maps, and select the best. Lengths are in cells."""

import numpy as np

from elmsight.compute.jit import kernel

ANY_CLASS = -1  # indexes the last map, which is the sum of the classes' maps

# A box, its center, and the strips outside its edges, in fractions of the box.
_PARTS = np.array(
    [
        *[(0, 0, 1, 1), (0.25, 0.25, 0.75, 0.75)],
        *[(-0.25, 0, 0, 1), (1, 0, 1.25, 1), (0, -0.25, 1, 0), (0, 1, 1, 1.25)],
    ]
)
_MIN_LEVEL = 0.05  # added to a box's mean, which is a divisor
# A logistic regression for "this box is on an object", fitted to the candidates of validation
# tasks, on the columns of `measure_boxes`.
_WEIGHTS, _BIAS = np.array([3.2, 1.0, -7.0, 3.1, -5.1, -4.0, 1.4]), -1.5
_IOU_PENALTY, _CONTAINMENT_PENALTY = 2.0, 1.0  # logits


class BoxRater:
    """Takes rows of (left, top, right, bottom, class index).

    Parameters
    ----------
    maps : array of shape (n_classes, n_rows, n_columns)
    shapes : array of shape (n_shapes, 3)
        The class index, width and height of taught objects, sorted by class.
    """

    def __init__(self, maps: np.ndarray, shapes: np.ndarray) -> None:
        self.maps = np.concatenate([maps, maps.sum(0, keepdims=True)])
        self.integrals = np.pad(self.maps, ((0, 0), (1, 0), (1, 0))).cumsum(1).cumsum(2)
        self._log_sizes = np.log(shapes[:, 1:])
        self._starts = np.searchsorted(shapes[:, 0], np.arange(len(self.maps)))

    def measure_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Return seven measurements of each box.

        They are the log of its class map's mean; the means of its center and of its surroundings,
        over that mean; the other classes' mean; how far its aspect ratio and its size are from a
        taught one; and the log of its size.
        """
        return _measure_boxes(self.integrals, boxes, _PARTS, self._log_sizes, self._starts)

    def rate_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Return the logit that each box is on an object."""
        return self.measure_boxes(boxes) @ _WEIGHTS + _BIAS


@kernel
def compute_mean(
    integral: np.ndarray, left: float, top: float, right: float, bottom: float
) -> float:
    """Return the mean of a map over the part of a box that is inside it, or 0."""
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    x0, x1 = min(max(int(left + 0.5), 0), width), min(max(int(right + 0.5), 0), width)
    y0, y1 = min(max(int(top + 0.5), 0), height), min(max(int(bottom + 0.5), 0), height)
    total = integral[y1, x1] - integral[y0, x1] - integral[y1, x0] + integral[y0, x0]
    return total / max((x1 - x0) * (y1 - y0), 1)


@kernel
def _measure_boxes(
    integrals: np.ndarray,
    boxes: np.ndarray,
    parts: np.ndarray,
    log_sizes: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    X, means = np.empty((len(boxes), 7)), np.empty(len(parts))
    for i in range(len(boxes)):
        left, top, right, bottom = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        index, width, height = int(boxes[i, 4]), right - left, bottom - top
        for j in range(len(parts)):
            x0, x1 = left + parts[j, 0] * width, left + parts[j, 2] * width
            y0, y1 = top + parts[j, 1] * height, top + parts[j, 3] * height
            means[j] = compute_mean(integrals[index], x0, y0, x1, y1)
        aspect = scale = 1.0
        log_width, log_height = np.log(width), np.log(height)
        for j in range(starts[max(index, 0)], starts[index + 1 if index >= 0 else -1]):
            dx, dy = log_width - log_sizes[j, 0], log_height - log_sizes[j, 1]
            aspect, scale = min(aspect, abs(dx - dy)), min(scale, abs(dx + dy) / 2)
        level = means[0] + _MIN_LEVEL
        X[i, 0], X[i, 1], X[i, 2] = np.log(level), means[1] / level, means[2:].mean() / level
        X[i, 3] = compute_mean(integrals[-1], left, top, right, bottom) - means[0]
        X[i, 4], X[i, 5], X[i, 6] = aspect**2, scale, (log_width + log_height) / 2
    return X


@kernel
def select_boxes(
    boxes: np.ndarray,
    logits: np.ndarray,
    max_iou: float,
    min_count: int,
    max_count: int,
    min_logit: float,
) -> np.ndarray:
    """Soft non-maximum suppression: each selected box lowers the logits of those that it overlaps.

    So an object gets a second, different box only after the weaker objects have got their first.
    Return the indices of `min_count` boxes, and of more while they have `min_logit` left.
    """
    logits, indices = logits.copy(), np.empty(min(max_count, len(boxes)), np.int64)
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    for count in range(len(indices)):
        indices[count] = best = logits.argmax()
        if logits[best] <= (-np.inf if count < min_count else min_logit):
            return indices[:count]
        for i in range(len(boxes)):
            width = min(boxes[i, 2], boxes[best, 2]) - max(boxes[i, 0], boxes[best, 0])
            height = min(boxes[i, 3], boxes[best, 3]) - max(boxes[i, 1], boxes[best, 1])
            if width > 0 and height > 0:
                iou = width * height / (areas[i] + areas[best] - width * height)
                containment = width * height / min(areas[i], areas[best])
                penalty = _IOU_PENALTY * iou**2 + _CONTAINMENT_PENALTY * containment
                logits[i] -= np.inf if iou > max_iou else penalty
    return indices
