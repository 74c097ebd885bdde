"""Segments and clusters of segments, with their geometry and color statistics."""

from dataclasses import dataclass

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.detection.tabletop.cloud import PointCloud, compute_tolerance
from elmsight.detection.tabletop.planes import Plane

# 200 points represent a segment. The golden ratio sequence has low discrepancy in every prefix,
# and does not alias with the image rows.
_SAMPLE_POSITIONS = np.arange(200) * (np.sqrt(5) - 1) / 2 % 1
_OUTLIER_FRACTION = 0.03  # trimmed from each end of the height range
_BIN_WIDTH, _BIN_COUNT = 0.25, 16  # for each log color; covers all but the most saturated colors


@dataclass(frozen=True, eq=False)
class Segment:
    """A convex surface of the foreground. Lengths are in meters."""

    label: int
    pixels: np.ndarray  # flat indices of all its pixels; the arrays below describe a sample
    image_points: np.ndarray  # (n, 3) row, column and depth
    points: np.ndarray  # (n, 3) camera coordinates
    plane_points: np.ndarray  # (n, 3) support plane coordinates
    colors: np.ndarray  # (n, 3)
    overhangs: np.ndarray  # (n,) signed distances from the hull of the support plane
    histogram: np.ndarray  # of `colors`; sums to 1
    bounds: np.ndarray  # (2, 3) minimum and maximum of `plane_points`
    area: float  # projected along the camera's axis
    tolerance: float
    bottom: float  # the trimmed range of heights
    top: float


class Cluster:
    """The segments of one candidate object, and their combined attributes."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments, self.tolerance = segments, segments[0].tolerance
        self.pixels = np.concatenate([segment.pixels for segment in segments])
        self.points = np.concatenate([segment.points for segment in segments])
        self.plane_points = np.concatenate([segment.plane_points for segment in segments])
        self.overhangs = np.concatenate([segment.overhangs for segment in segments])
        self.bottom = min(segment.bottom for segment in segments)
        self.top = max(segment.top for segment in segments)


def measure_segments(pixels: list[np.ndarray], cloud: PointCloud, support: Plane) -> list[Segment]:
    """Build a segment from each array of flat pixel indices, in one batch, labeled from 1."""
    if not pixels:
        return []
    sizes = [len(indices) for indices in pixels]
    samples = [i[(_SAMPLE_POSITIONS[: len(i)] * len(i)).astype(np.intp)] for i in pixels]
    counts = np.array([len(sample) for sample in samples])
    starts = counts.cumsum() - counts
    rows, columns = np.divmod(np.concatenate(samples), cloud.depth.shape[1])
    points, colors = cloud.get_points(rows, columns), cloud.get_colors(rows, columns)
    image_points = np.column_stack([rows, columns, points[:, 2]])
    plane_points, overhangs = support.transform_points(points), support.compute_overhangs(points)
    bounds = np.stack([op.reduceat(plane_points, starts) for op in (np.minimum, np.maximum)], 1)
    depths = np.add.reduceat(points[:, 2], starts) / counts
    areas = (sizes * (cloud.pixel_pitch * depths) ** 2).tolist()
    tolerances = compute_tolerance(depths, cloud.noise).tolist()
    segments = []
    for i, start in enumerate(starts):
        span = slice(start, start + counts[i])
        sample = image_points[span], points[span], plane_points[span], colors[span], overhangs[span]
        heights, trim = np.sort(plane_points[span, 2]), int(_OUTLIER_FRACTION * counts[i])
        statistics = _compute_histogram(colors[span]), bounds[i], areas[i], tolerances[i]
        bottom, top = float(heights[trim]), float(heights[-1 - trim])
        segments.append(Segment(i + 1, pixels[i], *sample, *statistics, bottom, top))
    return segments


@kernel
def group_pixels(labels: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each label from 1 in the flat image `labels`, by counting sort."""
    counts = np.zeros(labels.max() + 1, np.int64)
    for label in labels:
        if label:
            counts[label] += 1
    ends = np.cumsum(counts)
    pixels, cursors = np.empty(ends[-1], np.int32), ends - counts
    for pixel, label in enumerate(labels):
        if label:
            pixels[cursors[label]] = pixel
            cursors[label] += 1
    return [pixels[ends[label - 1] : ends[label]] for label in range(1, len(ends))]


@kernel
def _compute_histogram(colors: np.ndarray) -> np.ndarray:
    """Bin with trilinear weights, so that the histograms of similar colors intersect."""
    histogram = np.zeros((_BIN_COUNT, _BIN_COUNT, _BIN_COUNT), np.float32)
    for color in colors:
        u = min(max(color[0] / _BIN_WIDTH + _BIN_COUNT / 2, 0), _BIN_COUNT - 1.001)
        v = min(max(color[1] / _BIN_WIDTH + _BIN_COUNT / 2, 0), _BIN_COUNT - 1.001)
        w = color[2] / _BIN_WIDTH
        for i in (int(u), int(u) + 1):
            for j in (int(v), int(v) + 1):
                for k in (int(w), int(w) + 1):
                    weight = (1 - abs(u - i)) * (1 - abs(v - j)) * (1 - abs(w - k))
                    histogram[i, j, k] += weight / len(colors)
    return histogram.ravel()
