"""Detection of the objects on a table or in a bin, in an RGB-D frame."""

import numpy as np

from elmsight.core.frame import Frame
from elmsight.core.region import Detections, Region
from elmsight.detection.tabletop.cloud import PointCloud
from elmsight.detection.tabletop.clustering import cluster_segments
from elmsight.detection.tabletop.color_split import split_by_color
from elmsight.detection.tabletop.concavity import compute_concavity
from elmsight.detection.tabletop.planes import Plane, find_planes
from elmsight.detection.tabletop.regions import build_regions
from elmsight.detection.tabletop.segments import group_pixels, measure_segments
from elmsight.detection.tabletop.support import extract_foreground, find_walls, rank_support_planes
from elmsight.detection.tabletop.support_filter import MAX_OVERHANG_METERS, filter_clusters
from elmsight.detection.tabletop.watershed import label_segments
from elmsight.io.reading import ImageLike, to_frame

_MIN_RANGE_METERS = 0.07  # no depth camera measures anything closer
_MAX_RANGE_METERS = 4.0  # beyond it, a depth camera's noise is larger than an object
_MIN_SIZE_METERS, _MAX_SIZE_METERS = 0.02, 0.8
_MAX_HEIGHT_METERS = 0.6  # lower than a table, so that furniture on the floor is not detected
_MAX_GAP_METERS = 0.15  # between a segment and the hull of the support plane
_CROP_MARGIN_METERS = 0.03  # so that a segment that the crop truncates exceeds the limits


def find_objects(
    picture: ImageLike,
    *,
    min_distance: float = 0.0,
    max_distance: float = _MAX_RANGE_METERS,
    min_size: float = _MIN_SIZE_METERS,
    max_size: float = _MAX_SIZE_METERS,
) -> Detections[Region]:
    """Detect and segment the objects on a table or in a bin.

    The points above the support plane are segmented at concave edges and depth discontinuities, so
    objects may touch, be stacked and occlude one another. The camera's pitch may be anything from
    level to straight down, but the image must be upright.

    Parameters
    ----------
    picture : path or `Frame`
        With depth; color is optional. Without `intrinsics`, a Kinect's field of view is assumed.
    min_distance, max_distance : float
        The depth range of the support plane and the objects, in meters.
    min_size, max_size : float
        The range of the largest of an object's length, width and height, in meters. Objects over
        0.6 m tall are rejected as furniture, unless `max_size` exceeds its default.

    Returns
    -------
    list of Region
        Sorted from left to right. If the list is empty, its attribute `reason` gives the cause.
    """
    _check_range("distance", min_distance, max_distance)
    _check_range("size", min_size, max_size)
    frame = to_frame(picture)
    if frame.depth is None:
        raise ValueError(
            f"{frame.name} has no depth, which the tabletop detector needs; put its depth file in "
            "the same directory or, to locate in color, teach from boxes: annotated scenes, "
            "teach --at LEFT,TOP,RIGHT,BOTTOM, or cut-outs with detector='dense'"
        )
    depth, frame = frame.depth, frame.to_scene()
    cloud = PointCloud.from_frame(frame, depth)
    planes, clutter = find_planes(cloud, min_distance, max_distance)
    max_height = max_size if max_size > _MAX_SIZE_METERS else _MAX_HEIGHT_METERS
    reason = "it shows no table or other support plane"
    for support in rank_support_planes(planes, clutter):
        candidates = _segment_objects(frame, cloud, support, planes, max_height)
        regions = [
            region
            for region in candidates
            if region.position and min_distance <= region.position[2] <= max_distance
            if region.size and min_size <= max(region.size) <= max_size
        ]
        if regions:
            return Detections(sorted(regions, key=lambda region: region.box))
        if candidates:
            reason = (
                f"no object on the support plane is from {min_size:g} to {max_size:g} m in size "
                f"and from {min_distance:g} to {max_distance:g} m away"
            )
            break
        reason = "it shows a support, but nothing stands on it"
    return Detections(reason=_check_depth(depth, min_distance, max_distance) or reason)


def _segment_objects(
    frame: Frame, cloud: PointCloud, support: Plane, planes: list[Plane], max_height: float
) -> list[Region]:
    """Run the segmentation pipeline for one candidate support plane."""
    limits = MAX_OVERHANG_METERS + _CROP_MARGIN_METERS, max_height + _CROP_MARGIN_METERS
    walls = find_walls(support, planes)
    foreground = extract_foreground(cloud, support, walls, *limits)
    concavity = compute_concavity(foreground)
    labels, adjacent, connected = label_segments(foreground, concavity, cloud)
    segments = measure_segments(group_pixels(labels), foreground, support)
    segments = [s for s in segments if s.top < max_height and s.overhangs.min() < _MAX_GAP_METERS]
    clusters = cluster_segments(segments, adjacent, connected, cloud)
    clusters = filter_clusters(clusters, cloud, support, walls)
    clusters = [box for cluster in clusters for box in split_by_color(cluster, foreground, support)]
    return build_regions(clusters, frame, cloud, support)


def _check_range(name: str, low: float, high: float) -> None:
    if not 0 <= low < high:
        raise ValueError(
            f"min_{name}={low:g} and max_{name}={high:g} are not a valid range; expected meters "
            f"with 0 <= min_{name} < max_{name}"
        )


def _check_depth(depth: np.ndarray, min_distance: float, max_distance: float) -> str | None:
    """Return the reason why `depth` itself prevents detection, if it does."""
    valid = depth[depth > 0]
    if not valid.size:
        return "the depth image has no valid pixels"
    median = np.median(valid)
    prefix = f"the median depth is {median:.3g} m"
    if not _MIN_RANGE_METERS <= median <= _MAX_RANGE_METERS:
        return f"{prefix}; if that is wrong, set --depth-unit (depth_unit), in meters per value"
    if not min_distance <= median <= max_distance:
        return f"{prefix}, outside the search range of {min_distance:g} to {max_distance:g} m"
    return None
