"""Clustering of segments into objects: appendages, vessels, occluded objects and fragments.

The similarity of two segments is the intersection of their color histograms, from 0 to 1.
"""

import math

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from elmsight.compute.jit import kernel
from elmsight.detection.tabletop.cloud import PointCloud
from elmsight.detection.tabletop.planes import fit_plane
from elmsight.detection.tabletop.segments import Cluster, Segment

_MIN_BOUNDARY_PIXELS = 4
_WEAK_SIMILARITY = 0.3
_DEPTH_ONLY_SIMILARITY = 0.4  # assumed without color; too low to merge by itself
_MAX_HANDLE_AREA_M2, _HANDLE_SIMILARITY = 0.07**2, 0.6
_MAX_BRIM_AREA_RATIO, _BRIM_SIMILARITY = 0.6, 0.72  # two printed objects are seldom so similar
_MAX_VESSEL_RADIUS_METERS, _VESSEL_SIMILARITY = 0.15, 0.45
_MAX_RIM_DIFFERENCE_METERS = 0.015  # between the heights of a vessel's near and far walls
_VESSEL_TOLERANCES = 0.35, 0.6, 0.85  # by the number of cues: level rim, similar color
_REWEIGHTING_ITERATIONS = 3  # so that a handle or a bottom does not bias the fit
_RESIDUAL_SCALE_METERS = 0.003  # smaller residuals get about equal weights
_RIDGE = 1e-6  # keeps the fit to a planar point set solvable
_MAX_OCCLUSION_METERS = 0.15
_MIN_FACE_AREA_M2 = 0.025**2  # a smaller segment does not determine a plane
_MIN_OCCLUDED_FRACTION, _MAX_BACKGROUND_FRACTION = 0.3, 0.1  # of a gap; some of it has no depth
_MIN_COPLANAR_FRACTION = 0.4  # of each segment's points
_FACE_TOLERANCES, _COPLANAR_TOLERANCES = 0.5, 0.7  # for a face's own points, and the other's
_FACE_TRIAL_COUNT = 24
_MAX_FRAGMENT_AREA_M2 = 0.03**2  # a smaller cluster joins an adjacent one
_MAX_SIMILAR_FRAGMENT_AREA_M2 = 0.045**2  # the same, given weak similarity
_MAX_FRAGMENT_GAP_METERS = 0.03
_NEAREST_PAIR_COUNT, _NEAREST_SAMPLE_COUNT = 6, 48


def cluster_segments(
    segments: list[Segment], adjacent: np.ndarray, connected: np.ndarray, cloud: PointCloud
) -> list[Cluster]:
    """Group `segments` by object, given the two boundary matrices from `label_segments`."""
    segments = sorted(segments, key=lambda segment: -segment.area)
    clusters, edges = DisjointSet(segments), []
    for large, small in _find_candidate_pairs(segments, adjacent > 0):
        pair = large.label, small.label
        similarity = float(np.minimum(large.histogram, small.histogram).sum())
        similarity = _DEPTH_ONLY_SIMILARITY if cloud.rgb is None else similarity
        if adjacent[pair]:
            # A fragment joins the neighbor with the longest boundary and the most similar color.
            affinity = (connected[pair] + adjacent[pair] / 4) * (similarity + _WEAK_SIMILARITY)
            edges.append((affinity, similarity > _WEAK_SIMILARITY, large, small))
        if not clusters.connected(large, small) and (
            (connected[pair] >= _MIN_BOUNDARY_PIXELS and _is_appendage(large, small, similarity))
            or (adjacent[pair] >= _MIN_BOUNDARY_PIXELS and _is_vessel(large, small, similarity))
            or (similarity > _WEAK_SIMILARITY and _is_split_by_occlusion(large, small, cloud))
        ):
            clusters.merge(large, small)
    for _, is_similar, large, small in sorted(edges, key=lambda edge: -edge[0]):
        max_area = _MAX_SIMILAR_FRAGMENT_AREA_M2 if is_similar else _MAX_FRAGMENT_AREA_M2
        is_small = sum(segment.area for segment in clusters.subset(small)) < max_area
        if is_small and find_nearest(large.points, small.points)[2] < _MAX_FRAGMENT_GAP_METERS:
            clusters.merge(large, small)
    return [Cluster(sorted(subset, key=lambda s: s.label)) for subset in clusters.subsets()]


def _find_candidate_pairs(segments: list[Segment], adjacent: np.ndarray) -> list[list[Segment]]:
    """Return the pairs, in the given order, that are adjacent or may be split by an occlusion."""
    lows, highs = np.array([s.bounds for s in segments]).reshape(-1, 2, 3).transpose(1, 0, 2)
    gaps = np.linalg.norm(np.maximum(lows[:, None] - highs, lows - highs[:, None]).clip(0), axis=2)
    labels = np.array([segment.label for segment in segments], np.intp)
    has_face = np.array([segment.area > _MIN_FACE_AREA_M2 for segment in segments], bool)
    candidates = (gaps < _MAX_OCCLUSION_METERS) & (adjacent[np.ix_(labels, labels)] | has_face)
    return [[segments[i], segments[j]] for i, j in np.argwhere(np.triu(candidates, 1)).tolist()]


def _is_appendage(large: Segment, small: Segment, similarity: float) -> bool:
    """Test for a handle or a cap's brim. Segments of similar size may be two identical objects."""
    if small.area < _MAX_HANDLE_AREA_M2:
        return similarity > _HANDLE_SIMILARITY
    is_stacked = max(small.bottom, large.bottom) > min(small.top, large.top) - large.tolerance
    is_brim = similarity > _BRIM_SIMILARITY and small.area < _MAX_BRIM_AREA_RATIO * large.area
    return is_brim and not is_stacked


def _is_vessel(large: Segment, small: Segment, similarity: float) -> bool:
    """Test whether both lie on one surface of revolution, as the walls of a cup or bowl do."""
    has_level_rim = abs(large.top - small.top) < _MAX_RIM_DIFFERENCE_METERS
    cue_count = has_level_rim + (similarity > _VESSEL_SIMILARITY)
    min_area = _MAX_FRAGMENT_AREA_M2 if cue_count else _MAX_HANDLE_AREA_M2  # less fits any surface
    if large.area < min_area or min(large.top, small.top) <= max(large.bottom, small.bottom):
        return False
    residuals, radius = _fit_revolution(np.concatenate([large.plane_points, small.plane_points]))
    inliers, count = residuals < _VESSEL_TOLERANCES[cue_count] * large.tolerance, len(large.points)
    is_majority = all(2 * mask.sum() > len(mask) for mask in (inliers[:count], inliers[count:]))
    return is_majority and radius < _MAX_VESSEL_RADIUS_METERS


def _is_split_by_occlusion(large: Segment, small: Segment, cloud: PointCloud) -> bool:
    """Test whether a nearer object occludes the gap between the two, and they share a face."""
    if small.area < _MIN_FACE_AREA_M2:
        return False
    starts, ends, gap = find_nearest(large.points, small.points)
    lines, tolerance = (large.image_points[starts], small.image_points[ends]), large.tolerance
    return (
        gap <= _MAX_OCCLUSION_METERS
        and _is_occluded(cloud.depth, *lines, tolerance)
        and (_is_coplanar(large, small, tolerance) or _is_coplanar(small, large, tolerance))
    )


def _is_coplanar(segment: Segment, other: Segment, tolerance: float) -> bool:
    """Test whether enough points of both lie on the largest planar face of `segment`."""
    face = segment.points[_find_largest_face(segment.points, _FACE_TOLERANCES * tolerance)]
    if len(face) < 3 or len(face) / len(segment.points) <= _MIN_COPLANAR_FRACTION:
        return False
    normal, distance = fit_plane(face, np.ones(len(face)))
    on_face = np.abs(other.points @ normal + distance) < _COPLANAR_TOLERANCES * tolerance
    return bool(on_face.mean() > _MIN_COPLANAR_FRACTION)


@kernel
def _find_largest_face(points: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the inlier mask of RANSAC over consecutive triples, whose order is quasi-random."""
    best, max_count = np.zeros(len(points), np.bool_), 0
    for i in range(0, 3 * min(_FACE_TRIAL_COUNT, len(points) // 3), 3):
        a, b, c = np.cross(points[i + 1] - points[i], points[i + 2] - points[i])
        projections = a * points[:, 0] + b * points[:, 1] + c * points[:, 2]
        limit = tolerance * math.sqrt(a * a + b * b + c * c)
        inliers = np.abs(projections - projections[i]) < limit
        count = inliers.sum()
        if count > max_count:
            best, max_count = inliers, count
    return best


@kernel
def _fit_revolution(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit x^2 + y^2 = 2 a x + 2 b y + c + d h + e h^2 by iteratively reweighted least squares.

    Returns the distances of the points from this surface of revolution, and its mean radius.
    """
    points, residuals = points - points[0], np.zeros(len(points))
    for _ in range(_REWEIGHTING_ITERATIONS):
        system, radius = _RIDGE * np.eye(5, 6), 0.0  # the augmented normal equations
        for index in range(len(points)):
            x, y, h = points[index, 0], points[index, 1], points[index, 2]
            terms = 2 * x, 2 * y, 1.0, h, h * h, x * x + y * y
            weight = 1 / (residuals[index] ** 2 + _RESIDUAL_SCALE_METERS**2)
            for i in range(5):
                for j in range(6):
                    system[i, j] += weight * terms[i] * terms[j]
        a, b, c, d, e = np.linalg.solve(system[:, :5].copy(), system[:, 5].copy())
        for index in range(len(points)):
            x, y, h = points[index, 0], points[index, 1], points[index, 2]
            square = (x - a) ** 2 + (y - b) ** 2
            error = square - (a * a + b * b + c + d * h + e * h * h)
            residuals[index] = abs(error) / math.sqrt(4 * square + (d + 2 * e * h) ** 2 + 1e-12)
            radius += math.sqrt(square) / len(points)
    return residuals, radius


@kernel
def find_nearest(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the indices of the nearest pair for each of a few subsets of `second`, and the gap."""
    starts, ends = np.zeros(_NEAREST_PAIR_COUNT, np.int64), np.zeros(_NEAREST_PAIR_COUNT, np.int64)
    squares = np.full(_NEAREST_PAIR_COUNT, np.inf)
    for j in range(min(len(second), _NEAREST_SAMPLE_COUNT)):
        x, y, z, subset = second[j, 0], second[j, 1], second[j, 2], j % _NEAREST_PAIR_COUNT
        for i in range(min(len(first), _NEAREST_SAMPLE_COUNT)):
            square = (first[i, 0] - x) ** 2 + (first[i, 1] - y) ** 2 + (first[i, 2] - z) ** 2
            if square < squares[subset]:
                starts[subset], ends[subset], squares[subset] = i, j, square
    return starts, ends, math.sqrt(min(squares))


@kernel
def _is_occluded(depth: np.ndarray, starts: np.ndarray, ends: np.ndarray, tolerance: float) -> bool:
    """Test whether `depth` is in front of the lines between (row, column, depth) points."""
    in_front, behind, steps = 0, 0, 8
    for step in range(steps):
        fraction = (step + 1.5) / (steps + 2)  # excludes the endpoints, which are on the segments
        for row, column, z in starts + fraction * (ends - starts):
            measured = depth[round(row), round(column)]
            in_front += 0 < measured < z - tolerance
            behind += measured > z + tolerance
    count = len(starts) * steps
    return in_front / count >= _MIN_OCCLUDED_FRACTION and behind / count <= _MAX_BACKGROUND_FRACTION
