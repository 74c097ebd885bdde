"""A labeled bounding box, and the overlap between boxes."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from elmsight.core.frame import Box
from elmsight.core.labels import Label, normalize_label


@dataclass(frozen=True)
class Annotation:
    """One labeled object in an image.

    Parameters
    ----------
    label : str or int
    box : (left, top, right, bottom)
        In pixels; right and bottom are exclusive. Floats are rounded, to at least one pixel a side.
    ignore : bool
        The box is neither an object nor background, like Pascal VOC's ``difficult`` and COCO's
        ``iscrowd``. Detecting it and missing it both count as no error.

    Examples
    --------
    >>> Annotation("mug", [10.2, 20, 110.7, 90])
    Annotation(label='mug', box=(10, 20, 111, 90), ignore=False)
    """

    label: Label
    box: Box
    ignore: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        label, box = normalize_label(self.label), normalize_box(self.box)
        vars(self).update(label=label, box=box, ignore=bool(self.ignore))


def normalize_box(box: Any) -> Box:
    """Validate (left, top, right, bottom), and round it to a box of at least one pixel."""
    edges = list(box) if np.iterable(box) and not isinstance(box, bytes) else []
    if len(edges) != 4 or not all(isinstance(e, Real) and math.isfinite(e) for e in edges):
        raise ValueError(f"box={box!r} must be four finite numbers: (left, top, right, bottom).")
    if edges[2] <= edges[0] or edges[3] <= edges[1]:
        raise ValueError(
            f"box={box!r} has no area; expected (left, top, right, bottom) with left < right and "
            "top < bottom, not (x, y, width, height)."
        )
    left, top, right, bottom = (math.floor(float(edge) + 0.5) for edge in edges)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def compute_iou(boxes: ArrayLike, other_boxes: ArrayLike) -> np.ndarray:
    """Compute the intersection over union of every pair of boxes.

    Parameters
    ----------
    boxes, other_boxes : arrays of shape (n, 4) and (m, 4)
        Rows of (left, top, right, bottom). Either may be empty.

    Returns
    -------
    iou : float64 array of shape (n, m)
        It is 0 for a box without area.

    Examples
    --------
    >>> compute_iou([(0, 0, 4, 2)], [(0, 0, 2, 2), (4, 0, 6, 2)]).tolist()
    [[0.5, 0.0]]
    """
    first = np.asarray(boxes, np.float64).reshape(-1, 1, 4)
    second = np.asarray(other_boxes, np.float64).reshape(1, -1, 4)

    def compute_area(top_left: np.ndarray, bottom_right: np.ndarray) -> np.ndarray:
        return np.maximum(bottom_right - top_left, 0).prod(axis=2)

    intersection = compute_area(
        np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    )
    union = sum(compute_area(b[..., :2], b[..., 2:]) for b in (first, second)) - intersection
    return np.divide(intersection, union, out=np.zeros_like(intersection), where=union > 0)
