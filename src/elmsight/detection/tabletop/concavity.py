"""Per-pixel concavity. Objects are mostly convex, so concave edges are boundaries between them.

The inner loops are branch-free and read whole shifted rows, so that they vectorize.
"""

import math

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.detection.tabletop.cloud import PointCloud

MAX_CONCAVITY_DEGREES = 60  # also the value of a depth discontinuity
MAX_SLOPE = 8  # depth over lateral distance; a steeper surface is a blurred discontinuity
_SMOOTHING_RADIUS_PIXELS = 3
_COLLINEAR_TOLERANCES = np.float32(1.5)  # neighbors that deviate more are not averaged
_CHORD_PIXELS = 5
_NOISE_MARGIN_SIGMAS = 0.5  # of the raw depth, which is about two sigmas after smoothing


def compute_concavity(cloud: PointCloud) -> np.ndarray:
    """Return each pixel's maximum concave angle over four directions, in whole degrees."""
    depth, radius = cloud.depth, cloud.scale_pixels(_SMOOTHING_RADIUS_PIXELS)
    for stride in (1, depth.shape[1]):
        depth = _smooth_depth(depth, cloud.tolerances, stride, radius)
    chord, margin = max(cloud.scale_pixels(_CHORD_PIXELS), 2), _NOISE_MARGIN_SIGMAS * cloud.noise
    return _compute_angles(depth, cloud.pixel_pitch, chord, np.float32(margin))


@kernel
def _smooth_depth(depth: np.ndarray, tolerance: np.ndarray, stride: int, radius: int) -> np.ndarray:
    """Average each pixel with symmetric pairs of neighbors, which preserves slopes."""
    height, width = depth.shape
    flat, smoothed, counts = depth.ravel(), np.zeros_like(depth), np.empty(width, np.float32)
    for row in range(radius, height - radius):
        z, row_tolerance, totals = depth[row], tolerance[row], smoothed[row]
        for i in range(width):
            totals[i], counts[i] = z[i], 1
        for offset in range(stride, (radius + 1) * stride, stride):
            before, after = flat[row * width - offset :], flat[row * width + offset :]
            for i in range(width):
                pair_sum = before[i] + after[i]
                collinear = abs(pair_sum - z[i] - z[i]) < _COLLINEAR_TOLERANCES * row_tolerance[i]
                totals[i] += pair_sum if collinear else np.float32(0)
                counts[i] += np.float32(2) if collinear else np.float32(0)
        for i in range(width):
            totals[i] /= counts[i]
    return smoothed


@kernel
def _compute_angles(depth: np.ndarray, pitch: float, chord: int, margin: float) -> np.ndarray:
    height, width = depth.shape
    flat, angles, slope = depth.ravel(), np.zeros(depth.shape, np.uint8), np.float32(MAX_SLOPE)
    axial = chord, np.float32(pitch)
    diagonal = round(chord / math.sqrt(2)), np.float32(pitch * math.sqrt(2))
    directions = (1, axial), (width, axial), (width + 1, diagonal), (width - 1, diagonal)
    tangents = np.empty(width, np.float32)
    for row in range(chord + 1, height - chord - 1):
        z, start = depth[row], row * width
        tangents[:] = 0
        for stride, (steps, spacing) in directions:
            before, after = flat[start - steps * stride :], flat[start + steps * stride :]
            for i in range(width):
                # The angle between the incoming and the outgoing chord.
                run = np.float32(steps) * spacing * z[i]
                incoming, outgoing = z[i] - before[i], after[i] - z[i]
                curvature = incoming - outgoing - margin * z[i] * z[i]
                tangent = curvature * run / abs(run * run + incoming * outgoing)
                continuous = (abs(incoming) < slope * run) & (abs(outgoing) < slope * run)
                tangents[i] = tangent if continuous & (tangent > tangents[i]) else tangents[i]
            before, after = flat[start - stride :], flat[start + stride :]
            for i in range(width):
                discontinuous = abs(after[i] - before[i]) > (slope + slope) * spacing * z[i]
                discontinuous &= (before[i] > 0) & (after[i] > 0) & (z[i] > 0)
                tangents[i] = np.float32(np.inf) if discontinuous else tangents[i]
        for i in range(width):
            if tangents[i] > 0:
                angles[row, i] = min(math.degrees(math.atan(tangents[i])), MAX_CONCAVITY_DEGREES)
    return angles
