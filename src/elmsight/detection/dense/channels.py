"""Integral images of soft color and edge histograms, in cells of 4 x 4 pixels.

Saved models hold features of these channels, so what they compute must never change.
"""

from colorsys import hsv_to_rgb
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from elmsight.compute.jit import kernel

CELL_PIXELS = 4
N_COLORS, N_EDGES = 32, 16
_MAX_STEP = 63  # the largest gradient in the edge table, in units of `_ROOT_LEVELS`
# A square root, so that a gradient in shadow counts nearly as much as in light.
_ROOT_LEVELS = (8 * np.sqrt(np.arange(256) + 8)).astype(np.int16)


def compute_integrals(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the color and the edge integral image, each (rows + 1, columns + 1, channels)."""
    rgb = np.require(rgb, None, ["C", "W"])
    return _sum_channels(rgb, _ROOT_LEVELS, _build_color_table(), _build_edge_table())


@cache
def _build_color_table() -> np.ndarray:
    """For each 15-bit color, the normalized output of radial neurons at 5 grays and 27 colors."""
    tones = (0.3, 0.75), (0.5, 0.35), (0.8, 0.65)  # saturation and value
    palette = [hsv_to_rgb(hue / 9, *tone) for hue in range(9) for tone in tones]
    centers = convert_to_opponents(
        np.array(palette + [(v, v, v) for v in (0.04, 0.17, 0.37, 0.62, 0.92)])
    )
    widths = np.sort(cdist(centers, centers, "sqeuclidean"))[:, 1:3].mean(1) / 2
    colors = convert_to_opponents((np.indices((32, 32, 32)).reshape(3, -1).T + 0.5) / 32)
    return softmax(-cdist(colors, centers, "sqeuclidean") / widths, axis=1).astype(np.float32)


def convert_to_opponents(rgb: np.ndarray) -> np.ndarray:
    """Brightness, and two opponent colors relative to it, which exposure hardly changes."""
    r, g, b = np.sqrt(rgb.T + 0.02)
    brightness = (r + g + b) / 3
    return np.c_[
        brightness, np.c_[1.4 * (r - g), 0.8 * (r + g - 2 * b)] / (brightness[:, None] + 0.15)
    ]


@cache
def _build_edge_table() -> np.ndarray:
    """For each gradient: 8 orientations of any edge, 4 of a strong edge, and 4 magnitude bins."""
    dy, dx = (np.indices((2 * _MAX_STEP + 1,) * 2)[..., None] - _MAX_STEP) / 8
    energy, turns = dx * dx + dy * dy, np.arctan2(dy, dx) / np.pi
    parts = [
        (1 - abs((turns * n - np.arange(n) + n / 2) % n - n / 2)).clip(0) * energy / (energy + knee)
        for n, knee in ((8, 1), (4, 12))
    ]
    octave = (np.log2(energy + 1e-12) / 2 + 1.5).clip(0, 3)
    return np.dstack([*parts, (1 - abs(octave - np.arange(4))).clip(0) / 2]).astype(np.float32)


@kernel
def _sum_channels(
    rgb: np.ndarray, levels: np.ndarray, color_table: np.ndarray, edge_table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    height, width = rgb.shape[:2]
    n_rows, n_columns = height // CELL_PIXELS, width // CELL_PIXELS
    colors = np.zeros((n_rows + 1, n_columns + 1, N_COLORS), np.float32)
    edges = np.zeros((n_rows + 1, n_columns + 1, N_EDGES), np.float32)
    roots = levels[rgb.reshape(-1)].reshape(rgb.shape)
    for y in range(n_rows * CELL_PIXELS):
        above, below, row = max(y - 1, 0), min(y + 1, height - 1), y // CELL_PIXELS + 1
        # Every second pixel, as on a checkerboard, is enough for a histogram.
        for x in range(y % 2, n_columns * CELL_PIXELS, 2):
            left, right, column = max(x - 1, 0), min(x + 1, width - 1), x // CELL_PIXELS + 1
            largest, i, j, color = -1, 0, 0, 0
            for c in range(3):  # the gradient is that of the channel that changes most
                dy = np.int64(roots[below, x, c]) - roots[above, x, c]
                dx = np.int64(roots[y, right, c]) - roots[y, left, c]
                if dx * dx + dy * dy > largest:
                    largest, i, j = dx * dx + dy * dy, dy, dx
                color = 32 * color + (rgb[y, x, c] >> 3)
            i = min(max(i, -_MAX_STEP), _MAX_STEP) + _MAX_STEP
            j = min(max(j, -_MAX_STEP), _MAX_STEP) + _MAX_STEP
            for k in range(N_EDGES):
                edges[row, column, k] += edge_table[i, j, k]
            for k in range(N_COLORS):
                colors[row, column, k] += color_table[color, k]
    return _accumulate_cells(colors), _accumulate_cells(edges)


@kernel
def _accumulate_cells(sums: np.ndarray) -> np.ndarray:
    """Turn the cells' sums into the integral image of their means, in place."""
    running = np.empty(sums.shape[2], np.float32)
    for y in range(1, len(sums)):
        running[:] = 0
        for x in range(1, sums.shape[1]):
            for k in range(len(running)):
                running[k] += sums[y, x, k] * np.float32(2 / CELL_PIXELS**2)
                sums[y, x, k] = sums[y - 1, x, k] + running[k]
    return sums
