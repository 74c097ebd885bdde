"""The dead leaves model: occluding random shapes, with the edge and scale statistics of photos."""

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame

_SIDE_PIXELS = 128
_DISTANCE_METERS, _WIDTH_METERS = 0.8, 0.15  # typical of a crop around a tabletop object


def generate_color_frame(rng: np.random.Generator) -> Frame:
    """Generate uniformly colored shapes, with the size distribution of natural images."""
    count = 700
    radii = 0.05 / np.sqrt(rng.uniform(0.004, 1, (count, 1))) * rng.uniform(0.7, 1.3, (count, 2))
    labels, _ = _scatter_shapes(radii, rng)
    colors = rng.uniform(0.08, 0.9, (count, 1)) * np.exp(rng.normal(0, 0.25, (count, 3)))
    return Frame(colors.clip(0, 1).astype(np.float32)[labels])


def generate_depth_frame(rng: np.random.Generator) -> Frame:
    """Generate a few tilted convex shapes in front of a tilted plane, with sensor noise."""
    count = 6
    radii = np.exp(rng.uniform(-2, 0, (count, 2)))
    labels, relief = _scatter_shapes(radii, rng)
    # The background has label -1, so it is the last element of each array.
    offsets = np.r_[np.sort(rng.uniform(-0.04, 0.06, count))[::-1], rng.uniform(0.05, 0.25)]
    heights = np.r_[radii.min(1) * _WIDTH_METERS / 2, 0]
    slopes = rng.normal(0, 0.04, (2, count + 1))
    tilt = (slopes[:, labels] * (np.indices(labels.shape) * 2 / _SIDE_PIXELS - 1)).sum(0)
    depth = _DISTANCE_METERS + offsets[labels] - heights[labels] * relief + tilt
    focal_length = _SIDE_PIXELS * _DISTANCE_METERS / _WIDTH_METERS
    intrinsics = (focal_length, focal_length, _SIDE_PIXELS / 2, _SIDE_PIXELS / 2)
    return Frame(depth=depth + rng.normal(0, 0.002, depth.shape), intrinsics=intrinsics)


def _scatter_shapes(radii: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw randomly posed ellipses and rectangles, with `radii` in half sides of the image."""
    count = len(radii)
    centers, angles = rng.uniform(0, _SIDE_PIXELS, (count, 2)), rng.uniform(0, np.pi, count)
    return draw_shapes(centers, radii * (_SIDE_PIXELS / 2), angles, rng.random(count) < 0.5)


@kernel
def draw_shapes(
    centers: np.ndarray, radii: np.ndarray, angles: np.ndarray, is_rectangle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return per pixel the index of the topmost shape or -1, and its height from 0 to 1."""
    shape = _SIDE_PIXELS, _SIDE_PIXELS
    labels, relief = np.full(shape, -1), np.zeros(shape)
    for i in range(len(centers)):
        cy, cx, a, b = centers[i, 0], centers[i, 1], radii[i, 0], radii[i, 1]
        cos, sin, extent = np.cos(angles[i]), np.sin(angles[i]), np.hypot(a, b)
        for y in range(max(int(cy - extent), 0), min(int(cy + extent) + 1, _SIDE_PIXELS)):
            for x in range(max(int(cx - extent), 0), min(int(cx + extent) + 1, _SIDE_PIXELS)):
                u = (((x - cx) * cos + (y - cy) * sin) / a) ** 2
                v = (((y - cy) * cos - (x - cx) * sin) / b) ** 2
                squared_height = 1 - (u**4 + v**4 if is_rectangle[i] else u + v)
                if squared_height > 0:
                    labels[y, x], relief[y, x] = i, np.sqrt(squared_height)
    return labels, relief
