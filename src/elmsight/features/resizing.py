"""Separable image resizing with Pillow's filters, without the GIL.

Pillow's own call holds the GIL for a tenth of a frame's feature extraction time, and its rounding
differs between versions. Here each pass rounds to 8 bits, so a pixel is within 1 level of the exact
filter, or 1.7 after box reduction; it need not equal Pillow's. A pass sums whole rows, which
vectorizes, so the image is transposed around the horizontal pass.
"""

import math

import numpy as np

from elmsight.compute.cpu.products import multiply_matrices
from elmsight.compute.jit import kernel

HAMMING, BILINEAR = 0, 1
_REDUCING_GAPS = (4, 3)  # by filter: box reduction leaves at least this multiple of the output size
_WEIGHT_BITS = 22  # fixed-point precision
_BAND_ROWS = 128  # transposed together, so that their cache lines stay in L1


def resize_image(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize an 8-bit gray or color `image` to `shape`, (height, width), by the Hamming filter."""
    if image.shape[:2] == shape:
        return image
    planes = np.empty((image[0, 0].size, *shape), np.uint8)
    resize_into_planes(np.ascontiguousarray(image).reshape(len(image), -1), planes, HAMMING)
    return planes[0] if image.ndim == 2 else np.ascontiguousarray(planes.transpose(1, 2, 0))


@kernel
def resize_into_planes(image: np.ndarray, out: np.ndarray, method: int) -> None:
    """Resize uint8 `image`, (height, width * channels), into `out`, (channels, height, width)."""
    channels, new_height, new_width = out.shape
    height, width, gap = len(image), image.shape[1] // channels, _REDUCING_GAPS[method]
    factor_y, factor_x = max(height // (new_height * gap), 1), max(width // (new_width * gap), 1)
    if factor_y * factor_x > 1:
        image = _average_boxes(image, channels, factor_y, factor_x)
    n_columns, extent_y = -(-width // factor_x), np.float32(height / factor_y)
    if len(image) - new_height > max(2 * (n_columns - new_width), 0):  # vertical first is cheaper
        shortened = np.empty((new_height, image.shape[1]), np.uint8)
        _filter_rows(image, extent_y, method, shortened)
        image, extent_y = shortened, np.float32(new_height)
    columns = np.empty((n_columns, channels, len(image)), np.uint8)
    for top in range(0, len(image), _BAND_ROWS):
        band = image[top : top + _BAND_ROWS]
        for x in range(n_columns):
            for channel in range(channels):
                _copy_column(band, x * factor_x * channels + channel, columns[x, channel, top:])
    narrowed = np.empty((new_width, channels * len(image)), np.uint8)
    _filter_rows(columns.reshape(n_columns, -1), np.float32(width / factor_x), method, narrowed)
    plane = np.empty((len(image), new_width), np.uint8)
    for channel in range(channels):
        for y in range(len(plane)):
            _copy_column(narrowed, channel * len(plane) + y, plane[y])
        _filter_rows(plane, extent_y, method, out[channel])


@kernel
def _copy_column(matrix: np.ndarray, column: int, out: np.ndarray) -> None:
    for y in range(len(matrix)):
        out[y] = matrix[y, np.uint64(column)]


@kernel
def resize_float_planes(planes: np.ndarray, out: np.ndarray) -> None:
    """Resize float32 `planes`, (n_planes, height, width), into `out` by the Hamming filter."""
    vertical = np.zeros((out.shape[1], planes.shape[1]), np.float32)
    horizontal = np.zeros((planes.shape[2], out.shape[2]), np.float32)
    _fill_filter_matrix(vertical)
    _fill_filter_matrix(horizontal.T)
    shortened = np.empty((out.shape[1], planes.shape[2]), np.float32)
    for i in range(len(planes)):
        multiply_matrices(vertical, planes[i], shortened)
        multiply_matrices(shortened, horizontal, out[i])


@kernel
def _fill_filter_matrix(matrix: np.ndarray) -> None:
    (new_length, length), weights = matrix.shape, np.empty(matrix.shape[1])
    for index in range(new_length):
        start, count = _compute_taps(index, length / new_length, length, HAMMING, weights)
        for k in range(count):
            matrix[index, start + k] = weights[k]


@kernel
def _compute_taps(
    index: int, scale: float, length: int, method: int, weights: np.ndarray
) -> tuple[int, int]:
    """Fill the `weights` of output pixel `index`. Return its first input index and tap count."""
    center, support = (index + 0.5) * scale, max(scale, 1.0)
    start = max(int(center - support + 0.5), 0)
    count, total = min(int(center + support + 0.5), length) - start, 0.0
    for k in range(count):
        x = abs(start + k - center + 0.5) / support
        weights[k] = max(1 - x, 0.0)
        if method == HAMMING and 0 < x < 1:
            window = np.float32(0.54) + np.float32(0.46) * math.cos(math.pi * x)
            weights[k] = math.sin(math.pi * x) / (math.pi * x) * window
        total += weights[k]
    for k in range(count):
        weights[k] /= total
    return start, count


@kernel
def _filter_rows(rows: np.ndarray, extent: float, method: int, out: np.ndarray) -> None:
    """Resize the interval from 0 to `extent` of the first axis of `rows` into `out`."""
    weights, sums = np.empty(len(rows)), np.empty(rows.shape[1], np.int32)
    for y in range(len(out)):
        start, count = _compute_taps(y, extent / len(out), len(rows), method, weights)
        for x in range(len(sums)):
            sums[x] = 1 << (_WEIGHT_BITS - 1)
        for k in range(count):
            row, weight = rows[start + k], np.int32(0.5 + weights[k] * (1 << _WEIGHT_BITS))
            for x in range(len(sums)):
                sums[x] += weight * row[x]
        for x in range(len(sums)):
            out[y, x] = sums[x] >> _WEIGHT_BITS


@kernel
def _average_boxes(image: np.ndarray, channels: int, factor_y: int, factor_x: int) -> np.ndarray:
    """Return box means at every column, since that is faster than a loop of stride `factor_x`."""
    (height, length), stride = image.shape, factor_x * channels
    means = np.empty((-(-height // factor_y), length), np.uint8)
    last_box = (length - 1) // stride * stride  # it may be narrower than the others
    column_sums, box_sums = np.empty(length + stride, np.uint32), np.empty(length, np.uint32)
    for y in range(len(means)):
        column_sums[:], box_sums[:], n_rows = 0, 0, min(factor_y, height - y * factor_y)
        for k in range(n_rows):
            _add_values(image[y * factor_y + k], column_sums)
        for k in range(factor_x):
            _add_values(column_sums[k * channels : k * channels + length], box_sums)
        _average_sums(box_sums[:last_box], n_rows * factor_x, means[y])
        last_count = n_rows * (length - last_box) // channels
        _average_sums(box_sums[last_box:], last_count, means[y, last_box:])
    return means


@kernel
def _add_values(values: np.ndarray, sums: np.ndarray) -> None:
    for x in range(len(values)):
        sums[x] += values[x]


@kernel
def _average_sums(sums: np.ndarray, count: int, means: np.ndarray) -> None:
    half, inverse = np.uint32(count // 2), np.uint32(np.float32(2**24 / count))
    for x in range(len(sums)):
        means[x] = np.uint32(np.uint32(sums[x] + half) * inverse) >> 24
