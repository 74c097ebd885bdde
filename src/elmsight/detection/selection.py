"""Selection of one region among the detections: the central one, or the one at a given pixel."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from elmsight.core.frame import Frame
from elmsight.core.region import Region, find_most_central, measure_center_offset

_MAX_DISTANCE_FRACTION = 0.01  # of the image's longer side, between a point and its region
_CENTER_SIGMA_FRACTION = 0.2  # of that side; the standard deviation of the center prior
_MIN_SALIENCY_FRACTION = 0.7  # of the total over all regions


def find_clearly_central(regions: Sequence[Region], frame: Frame) -> Region | None:
    """Return the most central region if the others are small or far off center, or else None."""

    def compute_saliency(region: Region) -> float:
        left, top, right, bottom = region.box
        sigmas = measure_center_offset(region, frame) / (_CENTER_SIGMA_FRACTION * max(frame.shape))
        return math.sqrt((right - left) * (bottom - top)) * math.exp(-(sigmas**2) / 2)

    central = find_most_central(regions, frame)
    min_saliency = _MIN_SALIENCY_FRACTION * sum(map(compute_saliency, regions))
    return central if central and compute_saliency(central) >= min_saliency else None


def find_region_at(regions: Iterable[Region], frame: Frame, x: float, y: float) -> Region | None:
    """Return the region that contains pixel (`x`, `y`) of `frame` or is next to it, or None."""

    def measure_distance(region: Region) -> float:
        left, top, right, bottom = region.box
        if region.mask is None:
            return math.hypot(max(left - x, x - right + 1, 0), max(top - y, y - bottom + 1, 0))
        rows, columns = np.nonzero(region.mask[top:bottom, left:right])
        return float(np.hypot(columns + left - x, rows + top - y).min())

    nearest = min(regions, key=measure_distance, default=None)
    max_distance = _MAX_DISTANCE_FRACTION * max(frame.shape)
    return nearest if nearest and measure_distance(nearest) <= max_distance else None


def find_inner_point(region: Region) -> tuple[int, int]:
    """Return the pixel (x, y) farthest from the boundary. The box center may be off the mask."""
    left, top, right, bottom = region.box
    if region.mask is None:
        return (left + right) // 2, (top + bottom) // 2
    distances = ndimage.distance_transform_edt(np.pad(region.mask[top:bottom, left:right], 1))
    row, column = divmod(int(distances.argmax()), distances.shape[1])
    return left + column - 1, top + row - 1
