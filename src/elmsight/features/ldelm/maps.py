"""The input maps of the LDELM networks, each of shape (n_frames, n_channels, height, width).

Model files store the keys of `MAPS`, so what a key computes must never change.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import ndimage

from elmsight.compute.cpu.products import filter_planes, multiply_matrices
from elmsight.compute.jit import kernel
from elmsight.features.ldelm.channels import Channels

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_GRAY_MATRIX = np.full((1, 3), 1 / 3, np.float32)
_LOG_OFFSET = np.float32(0.04)  # without it, the logarithm turns noise in shadows into color
# Brightness, red-green and yellow-blue. Brightness has the most variance and the least information.
_OPPONENT_MATRIX = np.array([[0.11, 0.11, 0.11], [0.7, -0.7, 0], [0.4, 0.4, -0.8]], np.float32)
_N_ORIENTATIONS = 6
_CELL_PIXELS, _STRIDE_PIXELS = 4, 3  # of the oriented edges


def _compute_gray(channels: Channels) -> np.ndarray:
    return _combine_channels(_GRAY_MATRIX, channels.color)


def _compute_luma(channels: Channels) -> np.ndarray:
    return np.einsum("c,ncyx->nyx", _LUMA_WEIGHTS, channels.color, order="C")[:, None]


def _normalize_depth(channels: Channels) -> np.ndarray:
    """Scale depth to the range 0 to 1, with the object at 0.5."""
    return channels.depth.astype(float) * (0.5 / channels.depth_range) + 0.5


def _compute_log_opponents(channels: Channels) -> np.ndarray:
    """Illumination multiplies reflectance, so in log space exposure shifts only the brightness."""
    color = channels.color + _LOG_OFFSET
    return _combine_channels(_OPPONENT_MATRIX, np.log(color, out=color))


def _compute_surface(channels: Channels) -> np.ndarray:
    """Return the unit normal and the scaled depth, slightly blurred."""
    normals = _compute_normals(channels.depth, channels.pixel_size, channels.depth_range)
    height, width = normals.shape[2:]
    return filter_planes(_build_blur_matrix(height, 0), normals, _build_blur_matrix(width, 1))


@cache
def _build_blur_matrix(length: int, axis: int) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), 0.5, axis, radius=1)


COLOR_MAPS: dict[str, Callable[[Channels], np.ndarray]] = {
    "red": lambda channels: channels.color[:, 0:1].copy(),
    "green": lambda channels: channels.color[:, 1:2].copy(),
    "blue": lambda channels: channels.color[:, 2:3].copy(),
    "grey gradient": lambda channels: _compute_gradient(_compute_luma(channels), direction=False),
    "grey direction": lambda channels: _compute_gradient(_compute_luma(channels), direction=True),
    "rgb": lambda channels: channels.color,
    "grey": _compute_gray,
    "masked grey": lambda channels: _compute_gray(channels) * channels.mask,
    "log opponents": _compute_log_opponents,
    "oriented edges": lambda channels: _compute_oriented_edges(_compute_gray(channels)),
}
DEPTH_MAPS: dict[str, Callable[[Channels], np.ndarray]] = {
    "depth": lambda channels: _normalize_depth(channels).astype(np.float32),
    "depth gradient": lambda channels: _compute_gradient(_normalize_depth(channels), False),
    "depth direction": lambda channels: _compute_gradient(_normalize_depth(channels), True),
    "surface": _compute_surface,
}
MAPS = COLOR_MAPS | DEPTH_MAPS | {"mask": lambda channels: channels.mask}


@kernel
def _combine_channels(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Multiply each pixel's channel vector by `matrix`."""
    n_frames, channels, height, width = planes.shape
    out = np.empty((n_frames, len(matrix), height, width), np.float32)
    for i in range(n_frames):
        multiply_matrices(matrix, planes[i].reshape(channels, -1), out[i].reshape(len(matrix), -1))
    return out


@kernel
def _compute_derivatives(plane: np.ndarray, y: int, x: int) -> tuple[float, float]:
    """Return the vertical and horizontal central differences, one-sided at the borders."""
    top, bottom = max(y - 1, 0), min(y + 1, plane.shape[0] - 1)
    left, right = max(x - 1, 0), min(x + 1, plane.shape[1] - 1)
    dy = (plane[bottom, x] - plane[top, x]) / (bottom - top)
    return dy, (plane[y, right] - plane[y, left]) / (right - left)


@kernel
def _compute_gradient(planes: np.ndarray, direction: bool) -> np.ndarray:
    """Return the gradient's magnitude, or its `direction`: ``atan(dy / dx)`` scaled to 0 to 1."""
    out = np.empty(planes.shape, np.float32)
    for i in range(len(planes)):
        plane = planes[i, 0]
        for y, x in np.ndindex(plane.shape):
            dy, dx = _compute_derivatives(plane, y, x)
            if direction:
                # Rounding error must not decide the direction of a zero or vertical gradient.
                dy, dx = dy * (abs(dy) > 1e-6), dx * (abs(dx) > 1e-6)
                out[i, 0, y, x] = np.arctan(dy / dx if dx else dy * 1e30) / np.pi + 0.5
            else:
                out[i, 0, y, x] = np.sqrt(dx * dx + dy * dy)
    return out


@kernel
def _compute_normals(depth: np.ndarray, pixel_size: np.ndarray, depth_range: float) -> np.ndarray:
    """Return four channels: the unit normal, and `depth` divided by `depth_range`."""
    out = np.empty((len(depth), 4, *depth.shape[2:]), np.float32)
    for i in range(len(depth)):
        plane, scale_y, scale_x = depth[i, 0], 1 / pixel_size[i, 0], 1 / pixel_size[i, 1]
        for y, x in np.ndindex(plane.shape):
            dy, dx = _compute_derivatives(plane, y, x)
            dy, dx = np.float32(dy * scale_y), np.float32(dx * scale_x)
            z = np.float32(1) / np.sqrt(np.float32(1) + dx * dx + dy * dy)
            out[i, 0, y, x], out[i, 1, y, x], out[i, 2, y, x] = dx * z, dy * z, z
            out[i, 3, y, x] = plane[y, x] / depth_range
    return out


@kernel
def _compute_oriented_edges(gray: np.ndarray) -> np.ndarray:
    """Return the square root of the mean gradient per orientation, in small overlapping cells.

    A gradient at angle ``a`` to an orientation has weight ``cos(a)^8``, which ignores polarity.
    """
    n_frames, _, height, width = gray.shape
    rows = (height - 2 - _CELL_PIXELS) // _STRIDE_PIXELS + 1
    columns = (width - 2 - _CELL_PIXELS) // _STRIDE_PIXELS + 1
    out = np.empty((n_frames, _N_ORIENTATIONS, rows, columns), np.float32)
    # An image is one flat row, which vectorizes; values that wrap around a border are never used.
    length = (height - 2) * width - 2
    cosines, sines = np.empty(length, np.float32), np.empty(length, np.float32)
    magnitudes, energy = np.empty(length, np.float32), np.zeros(length + 2, np.float32)
    column_sums = np.empty(width, np.float32)
    for i in range(n_frames):
        pixels = gray[i].reshape(-1)
        above, left, right = pixels[1:], pixels[width:], pixels[width + 2 :]
        below = pixels[2 * width + 1 :]
        for p in range(length):
            dx, dy = right[p] - left[p], below[p] - above[p]
            magnitudes[p] = np.sqrt(dx * dx + dy * dy + np.float32(1e-10))
            cosines[p], sines[p] = dx / magnitudes[p], dy / magnitudes[p]
        for k in range(_N_ORIENTATIONS):
            angle = np.pi * k / _N_ORIENTATIONS
            cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
            for p in range(length):
                projection = cosines[p] * cos + sines[p] * sin
                squared = max(projection * projection, np.float32(1e-3))  # avoids subnormals
                energy[p] = squared * squared * squared * squared * magnitudes[p]
            _sum_cells(energy, column_sums, out[i, k])
    flat = out.reshape(-1)
    for p in range(len(flat)):
        flat[p] = np.sqrt(flat[p]) / np.float32(_CELL_PIXELS)
    return out


@kernel
def _sum_cells(energy: np.ndarray, column_sums: np.ndarray, out: np.ndarray) -> None:
    """Sum the flat image `energy` over each cell. `column_sums` is a buffer of its width."""
    width = len(column_sums)
    for i in range(len(out)):
        for x in range(width):
            total = np.float32(0)
            for y in range(_CELL_PIXELS):  # unsigned indices skip the wraparound check
                total += energy[np.uint64((i * _STRIDE_PIXELS + y) * width + x)]
            column_sums[x] = total
        for j in range(out.shape[1]):
            total = np.float32(0)
            for x in range(_CELL_PIXELS):
                total += column_sums[np.uint64(j * _STRIDE_PIXELS + x)]
            out[i, j] = total
