"""Evaluation of scikit-image's face cascade, a boosted classifier of multi-block LBP features.

A feature compares the sums of eight blocks with that of the central block. The 8-bit code indexes
a table of leaf values, and each stage has a threshold for the sum of its leaf values. OpenCV
rejects a window at the first stage below its threshold. Here the deficits are summed over the
stages, as in a soft cascade, which gives each window a graded score.
"""

import math
from functools import cache
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from elmsight.compute.jit import kernel

WINDOW_PIXELS = 24  # the side of the windows that the cascade was trained on
_DENSE_STAGE_COUNT = 3  # these reject 90% of the windows, so they are vectorized over whole rows
_SUM_SCALE = 4  # sums are in quarters of a gray level, at which the largest block fits in 16 bits

_Offsets = tuple[tuple[np.uint64, ...], tuple[np.uint64, ...]]
_Pose = tuple[float, float, float]  # the center (x, y), and the clockwise tilt in radians


class Cascade(NamedTuple):
    """The trained features, ordered by stage."""

    blocks: np.ndarray  # (left, top, width, height) of each feature's first block
    leaves: np.ndarray  # (n_features, 256), indexed by the LBP code
    starts: np.ndarray  # stage `i` has the features from `starts[i]` up to `starts[i + 1]`
    thresholds: np.ndarray  # (n_stages,)


@cache
def load_cascade() -> Cascade:
    """Parse the cascade for upright frontal faces from its file in OpenCV's XML format."""
    from skimage.data import lbp_frontal_face_cascade_filename

    root = ElementTree.parse(lbp_frontal_face_cascade_filename())

    def read_table(tag: str) -> np.ndarray:
        return np.array([(node.text or "").split() for node in root.iterfind(f".//{tag}")], float)

    nodes = read_table("internalNodes").astype(np.int64)  # two links, a block, a 256-bit set
    codes, leaves = np.arange(256), read_table("leafValues")
    in_set = nodes[:, 3 + codes // 32] >> (codes % 32) & 1
    return Cascade(
        read_table("rect").astype(np.int64)[nodes[:, 2]],
        np.ascontiguousarray(np.where(in_set, leaves[:, :1], leaves[:, 1:]), np.float32),
        np.cumsum([0, *read_table("stages/_/maxWeakCount").ravel()]).astype(np.int64),
        # A threshold often equals a sum of leaf values, which must pass despite rounding.
        (read_table("stageThreshold").ravel() - 1e-5).astype(np.float32),
    )


@kernel
def scan_windows(
    cascade: Cascade,
    gray: np.ndarray,
    pose: _Pose,
    sides: np.ndarray,
    grids: np.ndarray,
    stride: int,
    max_deficits: np.ndarray,
) -> np.ndarray:
    """Return the windows that `cascade` accepts, as rows of (x, y, side, tilt, deficit).

    `gray` is a uint8 image, padded by edge replication. Scale `i` has a grid of ``grids[i]``
    (columns, rows) windows of ``sides[i]`` pixels, centered at `pose` and spaced by `stride` (1 or
    2) 24ths of a side. It accepts the windows whose total deficit is at most ``max_deficits[i]``.
    """
    x, y, tilt = pose
    cos, sin = math.cos(tilt), math.sin(tilt)
    width = (sides * (1 + (grids[:, 0] - 1) * stride / WINDOW_PIXELS)).max()
    height = (sides * (1 + (grids[:, 1] - 1) * stride / WINDOW_PIXELS)).max()
    integral = _compute_rotated_integral(gray, pose, math.ceil(width), math.ceil(height))
    accepted = []
    for level, side in enumerate(sides):
        (columns, rows), max_deficit = grids[level], np.float32(max_deficits[level])
        pitch, row_count = columns + WINDOW_PIXELS // stride, rows + WINDOW_PIXELS // stride
        sums = _resample_integral(integral, side / WINDOW_PIXELS, stride, pitch, row_count)
        offsets, deficits = _run_stages(cascade, sums, columns, rows, max_deficit)
        step = stride * side / WINDOW_PIXELS
        for i in range(len(offsets)):
            u = (offsets[i] % pitch - (columns - 1) / 2) * step
            v = (offsets[i] // pitch - (rows - 1) / 2) * step
            deficit = np.float64(deficits[i])
            accepted.append((x + cos * u - sin * v, y + sin * u + cos * v, side, tilt, deficit))
    return np.array(accepted) if accepted else np.empty((0, 5))


@kernel
def _compute_rotated_integral(gray: np.ndarray, pose: _Pose, width: int, height: int) -> np.ndarray:
    """Return the integral image of the `width` by `height` rectangle at `pose`."""
    rows, columns = gray.shape
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    # Coordinates are in 16.16 fixed point, which is twice as fast as floating point.
    step_x, step_y = round(cos * 2**16), round(sin * 2**16)
    max_x, max_y = (columns - 1) * 2**16 - 1, (rows - 1) * 2**16 - 1
    pixels, pitch, one = gray.ravel(), np.uint64(columns), np.uint64(1)
    integral = np.empty((height + 1, width + 1))
    integral[0], integral[:, 0] = 0, 0
    for row in range(height):
        u, v, total = (1 - width) / 2, row + (1 - height) / 2, 0
        start_x = round((pose[0] - 0.5 + cos * u - sin * v) * 2**16)
        start_y = round((pose[1] - 0.5 + sin * u + cos * v) * 2**16)
        for column in range(width):
            x = min(max(start_x + column * step_x, 0), max_x)
            y = min(max(start_y + column * step_y, 0), max_y)
            index, dx, dy = np.uint64((y >> 16) * columns + (x >> 16)), x & 0xFFFF, y & 0xFFFF
            upper = pixels[index] * (2**16 - dx) + pixels[index + one] * dx
            lower = pixels[index + pitch] * (2**16 - dx) + pixels[index + pitch + one] * dx
            total += upper * (2**16 - dy) + lower * dy
            integral[row + 1, column + 1] = integral[row, column + 1] + total / 2**32
    return integral


@kernel
def _run_stages(
    cascade: Cascade, sums: np.ndarray, columns: int, rows: int, max_deficit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets into `sums` of the windows that pass every stage, and their deficits."""
    flat, pitch, count = sums.ravel(), sums.shape[3], 0
    windows, deficits = np.empty(columns * rows, np.uint32), np.empty(columns * rows, np.float32)
    codes, row_deficits = np.empty(columns, np.uint8), np.empty(columns, np.float32)
    residuals = np.empty(columns * rows, np.float32)
    dense_count = _DENSE_STAGE_COUNT if columns > WINDOW_PIXELS else 0
    for row in range(rows):
        row_deficits[:] = 0
        for stage in range(dense_count):
            residuals[:columns] = cascade.thresholds[stage]
            for feature in range(cascade.starts[stage], cascade.starts[stage + 1]):
                offsets = _compute_offsets(cascade.blocks, feature, sums.shape)
                for i in range(columns):
                    codes[i] = _compute_code(flat, np.uint64(row * pitch + i), offsets)
                for i in range(columns):
                    residuals[i] -= cascade.leaves[feature, codes[i]]
            for i in range(columns):
                row_deficits[i] += residuals[i] if residuals[i] > 0 else np.float32(0)
        for i in range(columns):
            windows[count], deficits[count] = row * pitch + i, row_deficits[i]
            count += row_deficits[i] <= max_deficit
    for stage in range(dense_count, len(cascade.thresholds)):
        if count == 0:
            break
        residuals[:count] = cascade.thresholds[stage]
        for feature in range(cascade.starts[stage], cascade.starts[stage + 1]):
            offsets = _compute_offsets(cascade.blocks, feature, sums.shape)
            for i in range(count):
                code = _compute_code(flat, np.uint64(windows[i]), offsets)
                residuals[i] -= cascade.leaves[feature, code]
        previous_count, count = count, 0
        for i in range(previous_count):
            deficit = deficits[i] + (residuals[i] if residuals[i] > 0 else np.float32(0))
            windows[count], deficits[count] = windows[i], deficit
            count += deficit <= max_deficit
    return windows[:count], deficits[:count]


@kernel
def _resample_integral(
    integral: np.ndarray, scale: float, stride: int, width: int, height: int
) -> np.ndarray:
    """Downscale the center of `integral` by `scale`. Interpolating it is exact area averaging.

    Point (y, x) is stored at ``[y % stride, x % stride, y // stride, x // stride]``, so that
    adjacent windows read adjacent memory. Sums overflow 16 bits, which their differences cancel.
    """
    xs, x_fractions = _compute_positions(integral.shape[1], scale, stride, width)
    ys, y_fractions = _compute_positions(integral.shape[0], scale, stride, height)
    sums = np.empty((stride, stride, height, width), np.uint16)
    line, gain = np.empty(integral.shape[1]), _SUM_SCALE / scale**2
    for y in range(height * stride):
        upper, lower, fraction = integral[ys[y]], integral[ys[y] + 1], y_fractions[y]
        for x in range(len(line)):
            line[x] = (upper[x] + (lower[x] - upper[x]) * fraction) * gain
        for phase in range(stride):
            out = sums[y % stride, phase, y // stride]
            for i in range(width):
                index = np.uint64(i * stride + phase)
                left, right = line[xs[index]], line[xs[index] + np.uint32(1)]
                out[i] = np.int64(left + (right - left) * x_fractions[index] + 0.5)
    return sums


@kernel
def _compute_positions(
    length: int, scale: float, stride: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer and fractional parts of positions `scale` apart, centered in `length`."""
    indices, fractions = np.empty(count * stride, np.uint32), np.empty(count * stride)
    for i in range(len(indices)):
        position = (length - 1) / 2 + (i - (count - 1) * stride / 2) * scale
        indices[i] = min(max(int(position), 0), length - 2)
        fractions[i] = position - indices[i]
    return indices, fractions


@kernel
def _compute_offsets(blocks: np.ndarray, feature: int, shape: tuple[int, ...]) -> _Offsets:
    """Return the memory offsets of a feature's four vertical and four horizontal block edges."""
    stride, _, height, width = shape
    left, top = blocks[feature, 0], blocks[feature, 1]
    block_width, block_height, shift = blocks[feature, 2], blocks[feature, 3], stride - 1

    def map_x(edge: int) -> np.uint64:
        x = left + edge * block_width
        return np.uint64((x & shift) * height * width + (x >> shift))

    def map_y(edge: int) -> np.uint64:
        y = top + edge * block_height
        return np.uint64(((y & shift) * stride * height + (y >> shift)) * width)

    return (map_x(0), map_x(1), map_x(2), map_x(3)), (map_y(0), map_y(1), map_y(2), map_y(3))


@kernel
def _compute_code(sums: np.ndarray, window: np.uint64, offsets: _Offsets) -> np.uint8:
    """Pack the eight comparisons into a byte, clockwise from the top left block."""
    xs, ys = offsets

    def sum_block(i: int, j: int) -> np.uint16:
        top, bottom = window + ys[i], window + ys[i + 1]
        above = sums[top + xs[j + 1]] - sums[top + xs[j]]
        return np.uint16(sums[bottom + xs[j + 1]] - sums[bottom + xs[j]] - above)

    center = sum_block(1, 1)
    return np.uint8(
        (sum_block(0, 0) >= center) << 7
        | (sum_block(0, 1) >= center) << 6
        | (sum_block(0, 2) >= center) << 5
        | (sum_block(1, 2) >= center) << 4
        | (sum_block(2, 2) >= center) << 3
        | (sum_block(2, 1) >= center) << 2
        | (sum_block(2, 0) >= center) << 1
        | (sum_block(1, 0) >= center)
    )
