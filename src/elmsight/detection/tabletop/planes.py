"""Extraction of the dominant planes of a point cloud by RANSAC (Fischler and Bolles, 1981)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from elmsight.compute.jit import kernel
from elmsight.detection.tabletop.cloud import PointCloud, compute_tolerance, erode_mask

_GRID_POINT_COUNT = 4800
_TRIAL_COUNT = 128
_PARALLEL_TRIAL_COUNT = 8  # of those trials, for each plane that is already extracted
_MAX_PLANES = 7
_MAX_FAILURES = 2  # hypotheses without a large connected component; then only clutter is left
_MIN_INLIER_FRACTION = 0.015  # of the grid points
_MIN_COMPONENT_RATIO = 0.05  # of a plane's largest connected component
_COLOR_RANGE_MADS = 4.5  # median absolute deviations
_MIN_COLOR_RANGE = 0.06  # added, so that a uniform plane has a nonzero range
HULL_SIDE_COUNT = 32


@dataclass(frozen=True, eq=False)
class Plane:
    """A plane, and a polygon that approximates the convex hull of its inliers."""

    normal: np.ndarray  # unit length, oriented toward the camera
    distance: float  # from the camera
    points: np.ndarray  # (n, 3) inliers
    colors: np.ndarray  # (n, 3)
    width: float  # the shorter side of a rectangle with the covariance of the inliers
    length: float  # the longer side, of the largest component only: a row of boxes is not a wall

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Return the signed distances of (n, 3) points from the plane."""
        return points @ self.normal + self.distance

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Convert (n, 3) points to plane coordinates: two in the plane, then the height."""
        axes = np.array([*self.hull_normals[[0, HULL_SIDE_COUNT // 4]], self.normal]).T
        return points @ axes + (0, 0, self.distance)

    def compute_overhangs(self, points: np.ndarray) -> np.ndarray:
        """Return the signed distances of (n, 3) points from the hull, negative inside it."""
        return _compute_overhangs(self.hull_normals, self.hull_offsets, points.T.copy())

    def match_colors(self, colors: np.ndarray) -> np.ndarray:
        """Return a mask of the (n, 3) colors that are within the color range of the inliers."""
        median, radius = self._color_range
        in_range = np.abs(colors - median) < radius
        return in_range[:, 0] & in_range[:, 1] & in_range[:, 2]

    @cached_property
    def centroid(self) -> np.ndarray:
        return self.points.mean(axis=0)

    @cached_property
    def hull_normals(self) -> np.ndarray:
        tangent = np.cross(self.normal, np.eye(3)[np.abs(self.normal).argmin()])
        tangent /= np.linalg.norm(tangent)
        angles = np.arange(HULL_SIDE_COUNT)[:, None] * (2 * np.pi / HULL_SIDE_COUNT)
        return np.cos(angles) * tangent + np.sin(angles) * np.cross(self.normal, tangent)

    @cached_property
    def hull_offsets(self) -> np.ndarray:
        return (self.hull_normals @ self.points.T).max(axis=1)

    @cached_property
    def _color_range(self) -> tuple[np.ndarray, np.ndarray]:
        median = np.median(self.colors, axis=0)
        deviation = np.median(np.abs(self.colors - median), axis=0)
        return median, _COLOR_RANGE_MADS * deviation + _MIN_COLOR_RANGE


@kernel
def _compute_overhangs(normals: np.ndarray, offsets: np.ndarray, points: np.ndarray) -> np.ndarray:
    overhangs = np.full(points.shape[1], -np.inf)
    for side in range(len(offsets)):
        a, b, c = normals[side]
        for i in range(len(overhangs)):
            distance = a * points[0, i] + b * points[1, i] + c * points[2, i] - offsets[side]
            overhangs[i] = distance if distance > overhangs[i] else overhangs[i]
    return overhangs


def find_planes(cloud: PointCloud, near: float, far: float) -> tuple[list[Plane], np.ndarray]:
    """Return the planes from `near` to `far` meters, and the outlier points. Deterministic."""
    height, width = cloud.depth.shape
    step = max(round((height * width / _GRID_POINT_COUNT) ** 0.5), 1)
    rows, columns = np.mgrid[step // 2 : height : step, step // 2 : width : step]
    points = cloud.get_points(rows, columns)
    tolerances = compute_tolerance(points[..., 2], cloud.noise)
    remaining = (points[..., 2] > near) & (points[..., 2] <= far)
    min_inliers = max(_MIN_INLIER_FRACTION * remaining.size, 3)
    rng, failure_count = np.random.default_rng(0), 0
    planes: list[Plane] = []
    for _ in range(_MAX_PLANES):
        if remaining.sum() < min_inliers or failure_count == _MAX_FAILURES:
            break
        normal, distance = _propose_plane(points, tolerances, remaining, planes, rng)
        inliers = remaining & (np.abs(points @ normal + distance) < tolerances)
        for _ in range(2):
            largest, retained = _find_components(inliers)
            if largest.sum() < min_inliers:
                failure_count += 1
                break
            normal, distance = fit_plane(points[retained], tolerances[retained] ** -2)
            inliers = remaining & (np.abs(points @ normal + distance) < tolerances)
        else:
            colors = cloud.get_colors(rows[retained], columns[retained])
            sides = _measure_sides(points[retained])[0], _measure_sides(points[largest])[1]
            planes.append(Plane(normal, distance, points[retained], colors, *sides))
        remaining &= ~inliers
    return planes, points[remaining]


def fit_plane(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the normal and the camera distance of the weighted total least squares plane."""
    centroid, covariance = _compute_moments(points, weights)
    normal = np.linalg.eigh(covariance)[1][:, 0]
    distance = -float(normal @ centroid)
    return (normal, distance) if distance > 0 else (-normal, -distance)


def _propose_plane(
    points: np.ndarray,
    tolerances: np.ndarray,
    mask: np.ndarray,
    planes: list[Plane],
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Return the plane through a random triple that best fits the points in `mask`."""
    # Neighboring points usually share a surface, so few local triples find even a small plane.
    rows, columns = np.nonzero(mask)
    seeds = rng.integers(len(rows), size=(_TRIAL_COUNT, 1))
    radius = max(max(mask.shape) // 8, 1)
    offsets = rng.integers(-radius, radius + 1, (2, _TRIAL_COUNT, 3)) * [0, 1, 1]
    a, b, c = points[
        (rows[seeds] + offsets[0]).clip(0, mask.shape[0] - 1).T,
        (columns[seeds] + offsets[1]).clip(0, mask.shape[1] - 1).T,
    ]
    normals = np.cross(b - a, c - a)
    norms = np.linalg.norm(normals, axis=1)
    valid = (norms > 1e-9) & (b[:, 2] > 0) & (c[:, 2] > 0)
    normals /= np.where(valid, norms, 1)[:, None]
    # A table may be visible only between its objects, but is parallel to some of their tops.
    for index, plane in enumerate(planes):
        trials = slice(index * _PARALLEL_TRIAL_COUNT, (index + 1) * _PARALLEL_TRIAL_COUNT)
        normals[trials], valid[trials] = plane.normal, True
    distances = np.where(valid, -np.sum(normals * a, axis=1), 1e9)
    samples = np.ascontiguousarray(np.vstack([points[mask].T, tolerances[mask]]), np.float32)
    best = _score_planes(normals, distances, samples).argmax()
    return normals[best], distances[best]


@kernel
def _score_planes(normals: np.ndarray, distances: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Weight inliers by residual (MSAC), so a true plane outscores one that slants through two.

    The rows of `samples` are x, y, z and the tolerance.
    """
    x, y, z, weights = samples[0], samples[1], samples[2], np.float32(1) / samples[3]
    scores = np.zeros(len(normals), np.float32)
    for trial in range(len(normals)):
        a, b, c = normals[trial].astype(np.float32)
        d, score = np.float32(distances[trial]), np.float32(0)
        for i in range(len(x)):
            residual = abs(a * x[i] + b * y[i] + c * z[i] + d) * weights[i]
            score += np.float32(1) - residual if residual < 1 else np.float32(0)
        scores[trial] = score
    return scores


def _find_components(inliers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the largest connected component, and of all that are comparable in size."""
    # The opening removes the thin lines in which the plane merely intersects other surfaces.
    labels, _ = ndimage.label(inliers & ~erode_mask(~erode_mask(inliers)))
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return labels == max(sizes.argmax(), 1), (sizes > _MIN_COMPONENT_RATIO * sizes.max())[labels]


def _measure_sides(points: np.ndarray) -> np.ndarray:
    # The area of the plane that a pixel covers is proportional to the cube of its depth.
    _, covariance = _compute_moments(points, points[:, 2] ** 3)
    return np.sqrt(12 * np.abs(np.linalg.eigvalsh(covariance)[1:]))


def _compute_moments(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = weights / weights.sum()
    centroid = weights @ points
    return centroid, (points.T * weights) @ points - np.outer(centroid, centroid)
