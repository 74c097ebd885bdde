"""Conversion of clusters to regions: mask, crop, position and size."""

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame
from elmsight.core.region import Region
from elmsight.detection.tabletop.cloud import PointCloud, compute_tolerance
from elmsight.detection.tabletop.planes import Plane
from elmsight.detection.tabletop.segments import Cluster

_ON_PLANE_TOLERANCES = 2.5
_OUTLIER_FRACTION = 0.01  # trimmed from each end of a side
_DIRECTIONS = np.array([function(np.arange(24) * (np.pi / 24)) for function in (np.cos, np.sin)]).T


def build_regions(
    clusters: list[Cluster], frame: Frame, cloud: PointCloud, support: Plane
) -> list[Region]:
    """Build a region for each cluster. The masks are disjoint."""
    labels: np.ndarray = np.zeros(cloud.depth.shape, np.int16)
    for label, cluster in enumerate(clusters, 1):
        labels.ravel()[cluster.pixels] = label
    extents = {cluster: _measure_extents(cluster) for cluster in clusters}
    regions = []
    for label, cluster in enumerate(clusters, 1):
        rows = cluster.pixels // labels.shape[1]
        columns = cluster.pixels - rows * labels.shape[1]
        top, left = int(rows.min()), int(columns.min())
        window = labels[top : rows.max() + 1, left : columns.max() + 1]
        _fill_interior(window, label, top, left, cloud, support)
        box, mask = _expand_mask(window == label, top, left, cloud.step, frame.shape)
        centroids = [segment.points.mean(axis=0) for segment in cluster.segments]
        weights = [len(segment.pixels) for segment in cluster.segments]
        position = tuple(np.average(centroids, axis=0, weights=weights).tolist())
        region_frame = frame.crop(box, mask)
        regions.append(Region(box, region_frame, mask, position, _measure_size(cluster, extents)))
    return regions


def _expand_mask(
    crop: np.ndarray, top: int, left: int, step: int, shape: tuple[int, int]
) -> tuple[tuple[int, int, int, int], np.ndarray]:
    """Convert a mask at (`top`, `left`) of the subsampled cloud to a box and a full-frame mask."""
    if step > 1:
        crop, top, left = crop.repeat(step, axis=0).repeat(step, axis=1), top * step, left * step
    bottom, right = top + crop.shape[0], left + crop.shape[1]
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = crop
    return (left, top, right, bottom), mask


def _measure_extents(cluster: Cluster) -> np.ndarray:
    """Return the trimmed minima and maxima along `_DIRECTIONS` in the support plane, as rows."""
    projections = np.sort((_DIRECTIONS @ cluster.plane_points[:, :2].T).astype(np.float32), axis=1)
    trim = int(_OUTLIER_FRACTION * len(cluster.points))
    return projections[:, [trim, -1 - trim]].T


def _measure_size(
    cluster: Cluster, extents: dict[Cluster, np.ndarray]
) -> tuple[float, float, float]:
    """Return the sides of the minimum-area rectangle, and the height above any cluster under it."""
    lows, highs = extents[cluster]
    widths = (highs - lows).reshape(2, -1)  # the two rows are perpendicular
    width, length = sorted(widths[:, widths.prod(axis=0).argmin()].tolist())
    center, base = (lows + highs) / 2, 0.0
    max_base = min(cluster.bottom + cluster.tolerance, cluster.top - cluster.tolerance)
    for other, extent in extents.items():
        if base < other.top <= max_base and np.all((extent[0] < center) & (center < extent[1])):
            base = other.top
    return length, width, cluster.top - base


def _fill_interior(
    window: np.ndarray, label: int, top: int, left: int, cloud: PointCloud, support: Plane
) -> None:
    """Assign `label` to the pixels that it encloses: specular parts, and the bottom of a bowl."""
    axis_counts = np.zeros(window.shape, np.uint8)
    _count_enclosed(window, label, axis_counts)
    _count_enclosed(window.T, label, axis_counts.T)
    rows, columns = np.divmod(np.flatnonzero(axis_counts > 0), window.shape[1])
    points = cloud.get_points(rows + top, columns + left)
    max_heights = _ON_PLANE_TOLERANCES * compute_tolerance(points[:, 2], cloud.noise)
    on_plane = np.abs(support.compute_heights(points)) < max_heights
    other_color = ~support.match_colors(cloud.get_colors(rows + top, columns + left))
    filled = (points[:, 2] == 0) | (on_plane & ((axis_counts[rows, columns] == 2) | other_color))
    window[rows[filled], columns[filled]] = label


@kernel
def _count_enclosed(labels: np.ndarray, label: int, counts: np.ndarray) -> None:
    """Increment `counts` at each unlabeled pixel that has `label` on both sides in its row."""
    for row in range(len(labels)):
        first, last = 0, labels.shape[1] - 1
        while first < last and labels[row, first] != label:
            first += 1
        while first < last and labels[row, last] != label:
            last -= 1
        for column in range(first + 1, last):
            counts[row, column] += labels[row, column] == 0
