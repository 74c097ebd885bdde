"""The support plane: its selection among the planes, its walls, and the foreground above it."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.detection.tabletop.cloud import PointCloud
from elmsight.detection.tabletop.planes import HULL_SIDE_COUNT, Plane

_MIN_WIDTH_METERS = 0.1  # a narrower plane is a ledge or the top of an object
_MIN_TABLE_WIDTH_METERS = 0.2  # to be preferred to a more cluttered plane below it
_MIN_TABLE_HEIGHT_METERS = 0.22  # a plane that is less far above another is the top of objects
_MAX_FLAT_OBJECT_METERS = 0.08  # the height of books; a chair's seat is further below its table
_COPLANAR_METERS = 0.015  # closer parallel planes are one warped surface
_MIN_WALL_LENGTH_METERS = 0.45  # a shorter plane is the side of an object or of a bin
_MAX_WALL_INSET_METERS = 0.02  # inside the hull of the support plane
_CONTACT_METERS = 0.15  # a point this close above a plane counts as supported by it
_PARALLEL_COSINE, _PERPENDICULAR_COSINE, _OPPOSITE_COSINE = 0.985, 0.3, -0.7  # 10, 73, 135 degrees
_PRIOR_ODDS = 5  # for the bottom of a bin, and against a plane that faces the camera
_WALL_MARGIN_TOLERANCES = 2  # a wall is fitted less accurately than the support plane
_BLUR_TOLERANCES = 2.5  # the height up to which a camera blurs an object into the support plane
_MAX_HOLE_PIXELS = 12


def rank_support_planes(planes: list[Plane], clutter: np.ndarray) -> list[Plane]:
    """Rank the candidates by the `clutter` points that they support, but tables before floors."""
    candidates = [plane for plane in planes if _is_candidate(plane, planes)]
    if not candidates:
        return []
    heights = np.array([plane.compute_heights(clutter) for plane in candidates])
    outside = np.array([plane.compute_overhangs(clutter) > 0 for plane in candidates])
    heights[outside | (heights < 0)] = np.inf
    counts = np.bincount(heights.argmin(0), heights.min(0) < _CONTACT_METERS, len(candidates))
    priors = [_compute_prior(plane, planes) for plane in candidates]
    ranked = [candidates[index] for index in np.argsort(-counts * priors, kind="stable")]
    return sorted(ranked, key=lambda plane: not _is_table_above(plane, ranked[0]))


def find_walls(support: Plane, planes: list[Plane]) -> list[Plane]:
    """Return the walls of the room, or of the bin whose bottom is `support`."""
    cosines = {plane: abs(plane.normal @ support.normal) for plane in planes}
    candidates = [
        plane
        for plane in planes
        if cosines[plane] < _PARALLEL_COSINE
        and plane.compute_heights(support.centroid) > 0
        and np.mean(support.compute_overhangs(plane.points) > -_MAX_WALL_INSET_METERS) > 0.7
    ]
    sides = [plane for plane in candidates if plane.length > support.length / 2]
    return [
        plane
        for plane in candidates
        if (plane in sides and len(sides) > 1)  # a single side may be a box at the table's edge
        or (cosines[plane] < _PERPENDICULAR_COSINE and plane.length > _MIN_WALL_LENGTH_METERS)
    ]


def is_bin(support: Plane, walls: list[Plane]) -> bool:
    """Return whether two of `walls` face each other across `support`."""
    normals = [wall.normal - (wall.normal @ support.normal) * support.normal for wall in walls]
    normals = [normal / np.linalg.norm(normal) for normal in normals]
    return any(first @ second < _OPPOSITE_COSINE for first, second in combinations(normals, 2))


def _compute_prior(plane: Plane, planes: list[Plane]) -> float:
    """A plane that faces the camera is more often a wall than a table, unless walls surround it."""
    if is_bin(plane, find_walls(plane, planes)):
        return _PRIOR_ODDS
    return 1 / _PRIOR_ODDS if plane.normal[1] > -_PERPENDICULAR_COSINE else 1


def _is_candidate(plane: Plane, planes: list[Plane]) -> bool:
    # For a camera that is level or pitched down, the normal of a wall points sideways or down.
    is_level = max(abs(plane.normal[0]) / 2, plane.normal[1]) < _PERPENDICULAR_COSINE
    is_wide = plane.width > _MIN_WIDTH_METERS
    return is_level and is_wide and not any(_is_part_of(plane, base) for base in planes)


def _measure_elevation(plane: Plane, base: Plane) -> float:
    """Return the height of `plane` above `base`, or NaN if they are not parallel."""
    if plane.normal @ base.normal < _PARALLEL_COSINE:
        return np.nan
    return float(base.compute_heights(plane.centroid) - plane.compute_heights(base.centroid)) / 2


def _is_part_of(plane: Plane, base: Plane) -> bool:
    """Return whether `plane` is a warped part of `base`, or the top of objects on it."""
    elevation = _measure_elevation(plane, base)
    if abs(elevation) < _COPLANAR_METERS:
        return len(plane.points) < len(base.points)
    width_ratio = 3 if elevation < _MAX_FLAT_OBJECT_METERS else 1  # books may cover most of a table
    return 0 < elevation < _MIN_TABLE_HEIGHT_METERS and plane.width < width_ratio * base.width


def _is_table_above(plane: Plane, floor: Plane) -> bool:
    is_wide = plane.width > _MIN_TABLE_WIDTH_METERS
    return is_wide and _measure_elevation(plane, floor) >= _MIN_TABLE_HEIGHT_METERS


def extract_foreground(
    cloud: PointCloud, support: Plane, walls: list[Plane], max_overhang: float, max_height: float
) -> PointCloud:
    """Crop `cloud` to a prism above `support` and in front of `walls`, and fill small holes.

    The image border is removed too, so that every remaining pixel has four neighbors.
    """
    # Each row is a plane (a, b, c, d), and the tolerances by which a point must be above it.
    half_spaces = [[*support.normal, support.distance, 1]]
    half_spaces += [[*wall.normal, wall.distance, _WALL_MARGIN_TOLERANCES] for wall in walls]
    half_spaces += [[*-support.normal, max_height - support.distance, 0]]
    for i in range(0, HULL_SIDE_COUNT, HULL_SIDE_COUNT // 8):
        half_spaces += [[*-support.hull_normals[i], support.hull_offsets[i] + max_overhang, 0]]
    tolerances, prism = cloud.tolerances.copy(), np.array(half_spaces, np.float32)
    depth, near_support = _crop_depth(cloud.depth, tolerances, cloud.ray_x, cloud.ray_y, prism)
    if cloud.rgb is not None:
        rows, columns = np.divmod(np.flatnonzero(near_support), depth.shape[1])
        depth[rows, columns] *= ~support.match_colors(cloud.get_colors(rows, columns))
    _fill_holes(depth, cloud.depth, tolerances, cloud.scale_pixels(_MAX_HOLE_PIXELS))
    return replace(cloud, depth=depth, tolerances=tolerances)


@kernel
def _crop_depth(
    depth: np.ndarray, tolerances: np.ndarray, x: np.ndarray, y: np.ndarray, prism: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth inside `prism`, and a mask of its pixels near the prism's first plane."""
    cropped, near_support = np.zeros_like(depth), np.zeros(depth.shape, np.bool_)
    for row in range(1, len(depth) - 1):
        z, tolerance, out, is_near = depth[row], tolerances[row], cropped[row], near_support[row]
        for i in range(1, len(z) - 1):
            out[i] = z[i]
        for index in range(len(prism)):
            a, b, c, d, margin = prism[index]
            row_term = b * y[row] + c
            for i in range(len(z)):
                is_above = (a * x[i] + row_term) * z[i] + d > margin * tolerance[i]
                out[i] = out[i] if is_above else np.float32(0)
        a, b, c, d, _ = prism[0]
        row_term = b * y[row] + c
        for i in range(len(z)):
            height = (a * x[i] + row_term) * z[i] + d
            is_near[i] = (out[i] > 0) & (height < _BLUR_TOLERANCES * tolerance[i])
    return cropped, near_support


@kernel
def _fill_holes(cropped: np.ndarray, depth: np.ndarray, tolerances: np.ndarray, span: int) -> None:
    """Interpolate `cropped` over up to `span` pixels of missing `depth`: dark or specular parts."""
    z, measured, tolerance = cropped.ravel(), depth.ravel(), tolerances.ravel()
    for stride in (1, depth.shape[1]):
        for start in range(len(z) - span * stride):
            if z[start] == 0 or z[start + stride] > 0:
                continue
            length = 1
            while length < span and measured[start + length * stride] == 0:
                length += 1
            first, last = z[start], z[start + length * stride]
            if last > 0 and abs(last - first) < 1.5 * tolerance[start]:
                for i in range(1, length):
                    z[start + i * stride] = first + (last - first) * i / length
                    tolerance[start + i * stride] = tolerance[start]
    cropped[:, 0] = cropped[:, -1] = 0  # a run may have wrapped around to the next row
