"""Template matching, on a grid of cells that scales with the object.

A box is an array (left, top, right, bottom) in pixels. Maps have shape (channels, rows, columns).
"""

import math

import numpy as np
from scipy import fft, ndimage

from elmsight.compute.jit import kernel

CELLS_PER_SIDE = 24  # across the object: coarse enough to tolerate a change of viewpoint
_TAPS_PER_CELL = 3  # pixels averaged along each axis, so the cost is the same at any resolution
_DISTANCE_PENALTY = 0.1  # similarity per side moved, so that the nearest of equal matches wins
_NOISE_ENERGY = 20.0  # per cell, in squared levels: two maps without contrast are similar


def compute_cell_size(box: np.ndarray) -> float:
    """Return the side in pixels of a cell of the grid over `box`."""
    return math.sqrt((box[2:] - box[:2]).prod()) / CELLS_PER_SIDE


def sample_cells(image: np.ndarray, box: np.ndarray, margin: int) -> np.ndarray:
    """Return the mean RGB of the cells of `box` and `margin` more each way; -1 outside `image`."""
    cell_size = compute_cell_size(box)
    counts = np.maximum(np.rint((box[2:] - box[:2]) / cell_size), 1).astype(int) + 2 * margin
    left, top = (box[:2] + box[2:] - counts * cell_size) / 2
    cells = np.full((3, counts[1], counts[0]), -1, np.float32)
    _average_cells(np.ascontiguousarray(image), left, top, cell_size, cells)
    return cells


def trim_margin(maps: np.ndarray, margin: int) -> np.ndarray:
    return maps[..., margin:-margin, margin:-margin]


def compute_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Return 1 - |a - b|² / (|a|² + |b|² + noise): 1 for equal maps, and 0 for unrelated ones."""
    energy = np.square(first).sum() + np.square(second).sum()
    noise = _NOISE_ENERGY * max(first[0].size, 1)
    return float(1 - np.square(first - second).sum() / (energy + noise))


def match_template(
    maps: np.ndarray, template: np.ndarray, expected_offset: np.ndarray | float = 0.0
) -> tuple[np.ndarray, float]:
    """Return the offset (x, y) of the best match in cells from the center of `maps`, and its score.

    The score is 2 a·b / (|a|² + |b|²). Unlike normalized cross-correlation, it does not amplify a
    window of low contrast. Matches near `expected_offset` are preferred.
    """
    _, height, width = template.shape
    shape = [fft.next_fast_len(side, real=True) for side in maps.shape[1:]]
    spectrum = (fft.rfft2(maps, shape) * fft.rfft2(template, shape).conj()).sum(axis=0)
    row_count, column_count = maps.shape[1] - height + 1, maps.shape[2] - width + 1
    means = ndimage.uniform_filter(np.square(maps).sum(axis=0), (height, width))
    energies = means[height // 2 :, width // 2 :][:row_count, :column_count] * (height * width)
    energies += np.square(template).sum() + _NOISE_ENERGY
    scores = 2 * fft.irfft2(spectrum, shape)[:row_count, :column_count] / energies

    center = np.array([column_count - 1, row_count - 1]) / 2
    x, y = center + expected_offset
    distances = np.hypot(np.arange(column_count) - x, np.arange(row_count)[:, None] - y)
    penalties = distances * (_DISTANCE_PENALTY / CELLS_PER_SIDE)
    row, column = divmod(int((scores - penalties).argmax()), column_count)
    peak = _interpolate_peak(scores[row], column), _interpolate_peak(scores[:, column], row)
    return peak - center, float(scores[row, column])


def _interpolate_peak(scores: np.ndarray, index: int) -> float:
    """Return the vertex of the parabola through `index` and its neighbors."""
    if not 0 < index < len(scores) - 1:
        return index
    before, peak, after = scores[index - 1 : index + 2].tolist()
    curvature = before - 2 * peak + after
    return index + (min(max((before - after) / curvature, -1), 1) / 2 if curvature < 0 else 0)


@kernel
def _average_cells(
    image: np.ndarray, left: float, top: float, cell_size: float, cells: np.ndarray
) -> None:
    height, width = image.shape[:2]
    offsets = (np.arange(_TAPS_PER_CELL) + 0.5) * (cell_size / _TAPS_PER_CELL)
    for row in range(cells.shape[1]):
        for column in range(cells.shape[2]):
            y, x = top + row * cell_size, left + column * cell_size
            if y < 0 or x < 0 or y + cell_size > height or x + cell_size > width:
                continue
            red = green = blue = 0
            for row_tap in range(_TAPS_PER_CELL):
                for column_tap in range(_TAPS_PER_CELL):
                    i, j = int(y + offsets[row_tap]), int(x + offsets[column_tap])
                    red += image[i, j, 0]
                    green += image[i, j, 1]
                    blue += image[i, j, 2]
            cells[0, row, column] = red / _TAPS_PER_CELL**2
            cells[1, row, column] = green / _TAPS_PER_CELL**2
            cells[2, row, column] = blue / _TAPS_PER_CELL**2
