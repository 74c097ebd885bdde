"""Resize one frame's mask, and its depth relative to the object's distance.

A large frame is first subsampled to about three times the output size. Depth is interpolated only
after its holes are filled.
"""

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.features.resizing import resize_float_planes


@kernel
def sample_mask(mask: np.ndarray, out: np.ndarray) -> bool:
    """Resize `mask` into ``out[0]`` and return True. If it is empty, fill that with ones."""
    planes = _allocate_planes(1, mask.shape, out)
    if mask.size and _subsample_plane(mask, out, planes[0]) > 0:
        resize_float_planes(planes, out[:1])
        return True
    out[0] = 1
    return False


@kernel
def sample_depth(
    depth: np.ndarray, mask: np.ndarray, depth_range: float, mask_range: float, out: np.ndarray
) -> tuple[bool, float]:
    """Fill `out` with a mask and relative depth. Return whether `mask` was used, and the distance.

    An empty `mask` is replaced by the pixels within `mask_range` of the object's distance.
    """
    if mask.size and mask.shape != depth.shape:
        raise ValueError("A frame's mask and depth must have the same shape.")
    planes = _allocate_planes(2, depth.shape, out)
    has_mask = mask.size > 0 and _subsample_plane(mask, out, planes[0]) > 0
    _subsample_plane(depth, out, planes[1])
    fill_holes(planes[1])
    distance = _estimate_distance(planes[1], planes[0], has_mask)
    coverage, values, limit = planes[0].reshape(-1), planes[1].reshape(-1), np.float32(depth_range)
    for i in range(len(values)):
        offset = values[i] - np.float32(distance)
        coverage[i] = coverage[i] if has_mask else np.float32(abs(offset) < np.float32(mask_range))
        values[i] = min(max(offset, -limit), limit)
    resize_float_planes(planes, out)
    return has_mask, distance


@kernel
def _get_strides(shape: tuple[int, int], out: np.ndarray) -> tuple[int, int]:
    return max(shape[0] // (3 * out.shape[1]), 1), max(shape[1] // (3 * out.shape[2]), 1)


@kernel
def _allocate_planes(count: int, shape: tuple[int, int], out: np.ndarray) -> np.ndarray:
    stride_y, stride_x = _get_strides(shape, out)
    return np.empty((count, -(-shape[0] // stride_y), -(-shape[1] // stride_x)), np.float32)


@kernel
def _subsample_plane(plane: np.ndarray, out: np.ndarray, subsampled: np.ndarray) -> np.float32:
    """Fill `subsampled` from `plane`, at the strides for `out`, and return its sum."""
    (stride_y, stride_x), total = _get_strides(plane.shape, out), np.float32(0)
    for y in range(len(subsampled)):
        row = plane[y * stride_y]
        for x in range(subsampled.shape[1]):
            subsampled[y, x] = value = np.float32(row[np.uint64(x * stride_x)])
            total += value
    return total


@kernel
def fill_holes(depth: np.ndarray) -> None:
    """Fill each hole in place from the nearest valid pixel, or with 1 meter if there is none.

    Each hole searches outward along its row, over each column's nearest valid pixel. Unlike a full
    distance transform, this is almost free where holes are small.
    """
    height, width = depth.shape
    distances, candidates = np.empty(depth.shape, np.int32), np.empty(width, np.float32)
    for y in range(height):
        for x in range(width):
            distances[y, x] = 0 if depth[y, x] > 0 else height + width
    for step in range(1, 2 * height - 1):  # a downward pass, then an upward pass
        y = min(step, 2 * height - 2 - step)
        previous = y - 1 if step < height else y + 1
        dy, previous_dy = distances[y], distances[previous]
        row, previous_row = depth[y], depth[previous]
        for x in range(width):
            distance, value = dy[x], row[x]
            new_distance, new_value = np.int32(previous_dy[x] + 1), previous_row[x]
            dy[x] = min(distance, new_distance)
            row[x] = new_value if new_distance < distance else value
    for y in range(height):
        dy, row = distances[y], depth[y]
        for x in range(width):
            candidates[x] = row[x]
        for x in range(width):
            if not dy[x]:
                continue
            min_squared, dx = dy[x] ** 2, 1
            while dx * dx < min_squared and dx < width:
                for column in (x - dx, x + dx):
                    if 0 <= column < width and dy[column] ** 2 + dx * dx < min_squared:
                        min_squared, row[x] = dy[column] ** 2 + dx * dx, candidates[column]
                dx += 1
            row[x] = row[x] or 1.0


@kernel
def _estimate_distance(depth: np.ndarray, mask: np.ndarray, has_mask: bool) -> float:
    """Return the median `depth` under `mask`, or else the 30th percentile of the central half."""
    height, width = depth.shape
    top, left = (0, 0) if has_mask else (height // 4, width // 4)
    values, count = np.empty(depth.size, np.float32), np.uint64(0)
    for y in range(top, height - top):
        row, mask_row = depth[y, left : width - left], mask[y, left:]
        for x in range(len(row)):
            values[count] = row[x]
            count += np.uint64(not has_mask or mask_row[x] > 0)
    rank = (0.5 if has_mask else 0.3) * (np.int64(count) - 1)
    bits = values[:count].view(np.int32)
    low, high = _select_rank(bits, int(np.floor(rank))), _select_rank(bits, int(np.ceil(rank)))
    return low + (high - low) * np.float32(rank % 1)


@kernel
def _select_rank(bits: np.ndarray, rank: int) -> np.float32:
    """Return the order statistic `rank` by radix selection: positive floats sort like `bits`."""
    result = np.int32(0)
    for bit in range(30, -1, -1):
        candidate, n_below = np.int32(result | 1 << bit), np.int32(0)
        for i in range(len(bits)):
            n_below = np.int32(n_below + (bits[i] < candidate))
        result = candidate if n_below <= rank else result
    return np.int32(result).view(np.float32)
