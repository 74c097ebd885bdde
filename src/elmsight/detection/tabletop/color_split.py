"""Splitting of flush, uniformly colored boxes, whose boundary is visible only in color."""

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.detection.tabletop.cloud import PointCloud
from elmsight.detection.tabletop.clustering import find_nearest
from elmsight.detection.tabletop.planes import Plane
from elmsight.detection.tabletop.segments import Cluster, Segment, measure_segments

_MIN_WIDTH_METERS = 0.025  # a narrower band is a printed pattern
_MIN_CONTRAST = 0.3  # between the mean log colors of the two sides
_MIN_EXPLAINED_VARIANCE_RATIO = 0.4  # by one split; it is 0.5 for three boxes
_MAX_COLOR_DEVIATION = 0.22  # from the median, for most points of a uniformly colored box
_MIN_POINT_FRACTION = 0.1  # the statistics of a smaller subset are unreliable
_MIN_TOP_COVERAGE = 0.7  # of the footprint's width, by the flat top
_DIRECTIONS = np.array([function(np.arange(60) * (np.pi / 60)) for function in (np.cos, np.sin)]).T
_OFFSET_STEP_METERS = 0.002


def split_by_color(cluster: Cluster, cloud: PointCloud, support: Plane) -> list[Cluster]:
    """Return one cluster for each box in `cluster`, or `cluster` itself if it is one object."""
    body = max(cluster.segments, key=lambda segment: segment.area)
    if cloud.rgb is None or body.area < 2 * _MIN_WIDTH_METERS**2 or not _has_flat_top(body):
        return [cluster]
    boxes = {box: [box] for box in _split_segment(body, cloud, support)}
    if len(boxes) == 1 or not all(map(_has_uniform_color, boxes)):
        return [cluster]
    for segment in cluster.segments:
        if segment is not body:
            nearest = min(boxes, key=lambda box: find_nearest(box.points, segment.points)[2])
            boxes[nearest].append(segment)
    return [Cluster(segments) for segments in boxes.values()]


def _split_segment(segment: Segment, cloud: PointCloud, support: Plane) -> list[Segment]:
    colors = _equalize_shading(segment)
    variance = colors.var(axis=0).sum()
    if variance < _MIN_CONTRAST**2 * _MIN_POINT_FRACTION * (1 - _MIN_POINT_FRACTION):
        return [segment]  # any valid split implies at least this variance
    explained, contrast, index, offset = _find_best_split(segment.plane_points, colors)
    if contrast < _MIN_CONTRAST or explained < _MIN_EXPLAINED_VARIANCE_RATIO * variance:
        return [segment]
    points = cloud.get_points(*np.divmod(segment.pixels, cloud.depth.shape[1]))
    is_left = support.transform_points(points)[:, :2] @ _DIRECTIONS[index] < offset
    halves = measure_segments([segment.pixels[is_left], segment.pixels[~is_left]], cloud, support)
    return [box for half in halves for box in _split_segment(half, cloud, support)]


def _mask_top(segment: Segment) -> np.ndarray:
    return segment.plane_points[:, 2] > segment.top - segment.tolerance


def _equalize_shading(segment: Segment) -> np.ndarray:
    """Return its colors, with the mean brightness of the top set to that of the sides."""
    colors, on_top = segment.colors.astype(np.float64), _mask_top(segment)
    if _MIN_POINT_FRACTION < on_top.mean() < 1 - _MIN_POINT_FRACTION:
        colors[on_top, 2] += colors[~on_top, 2].mean() - colors[on_top, 2].mean()
    return colors


def _has_flat_top(segment: Segment) -> bool:
    projections = _DIRECTIONS[::10] @ segment.plane_points[:, :2].T
    top_widths = np.ptp(projections[:, _mask_top(segment)], axis=1)
    return bool(np.all(top_widths > _MIN_TOP_COVERAGE * np.ptp(projections, axis=1)))


def _has_uniform_color(segment: Segment) -> bool:
    colors = _equalize_shading(segment)
    deviations = np.linalg.norm(colors - np.median(colors, axis=0), axis=1)
    return bool(np.mean(deviations < _MAX_COLOR_DEVIATION) > 1 - 2 * _MIN_POINT_FRACTION)


@kernel
def _find_best_split(points: np.ndarray, colors: np.ndarray) -> tuple[float, float, int, float]:
    """Find the vertical plane that maximizes the between-class color variance (Otsu's method).

    Returns that variance, the contrast, and the plane's index in `_DIRECTIONS` and offset.
    """
    best, count, totals = (0.0, 0.0, 0, 0.0), len(colors), colors.sum(axis=0)
    step, margin = _OFFSET_STEP_METERS, round(_MIN_WIDTH_METERS / _OFFSET_STEP_METERS)
    for index in range(len(_DIRECTIONS)):
        projections = points[:, 0] * _DIRECTIONS[index, 0] + points[:, 1] * _DIRECTIONS[index, 1]
        start = projections.min()
        sums = np.zeros((int((projections.max() - start) / step) + 2, 4))  # three colors, count
        for i in range(count):
            slab = int((projections[i] - start) / step)
            sums[slab, 3] += 1
            for axis in range(3):
                sums[slab, axis] += colors[i, axis]
        for slab in range(1, len(sums) - 1 - margin):
            for axis in range(4):
                sums[slab, axis] += sums[slab - 1, axis]
            left, right, square = sums[slab, 3], count - sums[slab, 3], 0.0
            if slab + 1 >= margin and _MIN_POINT_FRACTION < left / count < 1 - _MIN_POINT_FRACTION:
                for axis in range(3):
                    right_mean = (totals[axis] - sums[slab, axis]) / right
                    square += (sums[slab, axis] / left - right_mean) ** 2
                explained = square * left * right / count**2
                if explained > best[0]:
                    best = explained, np.sqrt(square), index, start + (slab + 1) * step
    return best
