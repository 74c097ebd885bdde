"""Rejection of the clusters that are not objects on the support plane: noise, ledges, furniture."""

from dataclasses import replace

import numpy as np

from elmsight.detection.tabletop.cloud import PointCloud
from elmsight.detection.tabletop.planes import Plane
from elmsight.detection.tabletop.segments import Cluster
from elmsight.detection.tabletop.support import is_bin

MAX_OVERHANG_METERS = 0.3  # of any point of an object, beyond the hull of the support plane
_MIN_SIDE_PIXELS = 14  # a smaller cluster is indistinguishable from noise
_MIN_HEIGHT_TOLERANCES = 1.5
_MAX_EDGE_GAP_METERS = 0.03  # from the plane and from its hull, for an object at its edge
_MAX_TRUNCATED_GAP_METERS = 0.1  # the same, for an object that the image border truncates
_FLOATING_METERS = 0.08  # from above, only a small object's top is visible, but it is lower
_MIN_FLOATING_AREA_M2 = 0.04**2  # a smaller floating cluster is the tip of a thin or dark object
_MIN_TRAY_LENGTH_METERS = 0.25  # a shorter container is a bowl or a box
_TRAY_WALL_METERS = 0.04  # the thickness of a tray's sides
_WALL_CONTACT_TOLERANCES = 3
_OUTLIER_FRACTION = 0.02
_BORDER_FRACTION = 0.05  # of the image width; depth registration leaves a border without depth


def filter_clusters(
    clusters: list[Cluster], cloud: PointCloud, support: Plane, walls: list[Plane]
) -> list[Cluster]:
    """Return the clusters that are objects on `support`."""
    clusters = [cluster for cluster in clusters if not _is_noise(cluster, cloud)]
    clusters = [cluster for cluster in clusters if not _is_tray(cluster, clusters, support)]
    if is_bin(support, walls):  # its bottom may be occluded, but its walls bound the foreground
        return [cluster for cluster in clusters if cluster.overhangs.max() < MAX_OVERHANG_METERS]
    inside = [cluster for cluster in clusters if _is_inside_hull(cluster)]
    # A window sill resembles an object at the edge, but is attached to a wall.
    outside = [c for c in clusters if c not in inside and not _is_attached(c, walls)]
    at_edge = [cluster for cluster in outside if _is_at_edge(cluster, cloud)]
    # Objects at the edge imply that the plane extends under them, where it may support others.
    extended = replace(support, points=np.vstack([support.points, *(c.points for c in at_edge)]))
    return inside + [c for c in outside if c in at_edge or _is_inside_hull(c, extended)]


def _is_noise(cluster: Cluster, cloud: PointCloud) -> bool:
    area = sum(segment.area for segment in cluster.segments)
    return (
        len(cluster.pixels) < cloud.scale_pixels(_MIN_SIDE_PIXELS) ** 2
        or cluster.top <= _MIN_HEIGHT_TOLERANCES * cluster.tolerance
        or (cluster.bottom > _FLOATING_METERS and area < _MIN_FLOATING_AREA_M2)
    )


def _is_tray(cluster: Cluster, clusters: list[Cluster], support: Plane) -> bool:
    """Test whether `cluster` is the wide, hollow rim of a tray or bin around another cluster."""
    bounds = np.vstack([segment.bounds for segment in cluster.segments])
    if np.ptp(bounds[:, :2], axis=0).max() < _MIN_TRAY_LENGTH_METERS:
        return False
    rim = replace(support, points=cluster.points)
    if np.mean(rim.compute_overhangs(rim.points) > -_TRAY_WALL_METERS) < 1 - 2 * _OUTLIER_FRACTION:
        return False
    others = (other.points for other in clusters if other is not cluster)
    return any(rim.compute_overhangs(points).min() < -_TRAY_WALL_METERS for points in others)


def _is_inside_hull(cluster: Cluster, plane: Plane | None = None) -> bool:
    """Test whether most of its area is inside the hull of `plane`, by default the support."""
    area_balance = 0.0
    for segment in cluster.segments:
        overhangs = plane.compute_overhangs(segment.points) if plane else segment.overhangs
        area_balance += segment.area * (np.count_nonzero(overhangs < 0) / len(overhangs) - 0.5)
    return area_balance > 0


def _is_attached(cluster: Cluster, walls: list[Plane]) -> bool:
    points, limit = cluster.points, _WALL_CONTACT_TOLERANCES * cluster.tolerance
    return any((wall.compute_heights(points) < limit).mean() > _OUTLIER_FRACTION for wall in walls)


def _is_at_edge(cluster: Cluster, cloud: PointCloud) -> bool:
    """Test for an object at the edge of the plane or image, which occludes the plane under it."""
    rows, columns, _ = np.vstack([segment.image_points for segment in cluster.segments]).T
    height, width = cloud.depth.shape
    border = _BORDER_FRACTION * width
    at_side = columns.min() < border or columns.max() > width - border
    # The top border does not count, since it truncates walls.
    is_truncated = rows.min() > border and (at_side or rows.max() > height - border)
    max_gap = _MAX_TRUNCATED_GAP_METERS if is_truncated else _MAX_EDGE_GAP_METERS
    is_near = cluster.bottom < max_gap + cluster.tolerance and cluster.overhangs.min() < max_gap
    return is_near and cluster.overhangs.max() < MAX_OVERHANG_METERS
