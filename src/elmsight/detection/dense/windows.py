"""The features of any window of an image, in constant time from its integral images.

A window has the square roots of the color histograms of 3 x 3 inner regions and 4 outer strips, the
similarity of each inner region to each strip, and edge histograms on a 4 x 4 grid that straddles
its border. All lie in [0, 255], so they are stored as bytes.
"""

import numpy as np
from PIL import Image

from elmsight.compute.jit import kernel
from elmsight.detection.dense.channels import CELL_PIXELS, N_COLORS, N_EDGES, compute_integrals

WINDOW_SIDE = 44  # pixels; a window is pooled on the pyramid level where it is nearest this size
_N_LEVELS = 4

# Grid lines in fractions of the window, and regions as (left, top, right, bottom) line indices.
_COLOR_LINES = np.array([-0.25, 0, 1 / 3, 2 / 3, 1, 1.25], np.float32)
_COLOR_REGIONS = np.array(
    [(x, y, x + 1, y + 1) for y in (1, 2, 3) for x in (1, 2, 3)]
    + [(0, 1, 1, 4), (4, 1, 5, 4), (1, 0, 4, 1), (1, 4, 4, 5)]
)
_EDGE_LINES = np.array([-0.12, 0.12, 0.5, 0.88, 1.12], np.float32)
_EDGE_REGIONS = np.array([(x, y, x + 1, y + 1) for y in range(4) for x in range(4)])
# That the strips differ from the inside carries over to other backgrounds; their colors do not.
_STRIP_WEIGHT, _SIMILARITY_WEIGHT = 0.3, 0.7
_EDGE_START = len(_COLOR_REGIONS) * N_COLORS
_SIMILARITY_START = _EDGE_START + len(_EDGE_REGIONS) * N_EDGES
N_FEATURES = _SIMILARITY_START + 9 * 4


class Pyramid:
    """The integral images of an RGB image at full size, and at a half, a quarter and an eighth."""

    def __init__(self, image: Image.Image) -> None:
        self.image, self.size = image, image.size
        self.levels = [compute_integrals(np.array(image))]
        while (
            len(self.levels) < _N_LEVELS
            and max(image.size) >= 3 * WINDOW_SIDE
            and min(image.size) >= 4 * CELL_PIXELS
        ):
            image = image.reduce(2)
            self.levels.append(compute_integrals(np.array(image)))

    @property
    def grid_shape(self) -> tuple[int, int]:
        """The number of rows and columns of cells at full size."""
        return self.size[1] // CELL_PIXELS, self.size[0] // CELL_PIXELS

    def extract_features(self, boxes: np.ndarray) -> np.ndarray:
        """Return float32 features of shape (n_boxes, N_FEATURES)."""
        sides = np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))
        levels = np.rint(np.log2(sides / WINDOW_SIDE)).clip(0, len(self.levels) - 1)
        X = np.empty((len(boxes), N_FEATURES), np.float32)
        for level, (colors, edges) in enumerate(self.levels):
            cells = (boxes / (CELL_PIXELS << level)).astype(np.float32)
            _pool_windows(colors, edges, cells, np.flatnonzero(levels == level), X)
        return X


def clip_boxes(boxes: np.ndarray, size: tuple[int, int] | np.ndarray) -> np.ndarray:
    """Clip boxes to an image of `size` (width, height), leaving each at least one cell a side."""
    top_left = boxes[:, :2].clip(0, np.subtract(size, CELL_PIXELS))
    return np.hstack([top_left, boxes[:, 2:].clip(top_left + CELL_PIXELS, size)])


@kernel
def _pool_windows(
    colors: np.ndarray, edges: np.ndarray, boxes: np.ndarray, rows: np.ndarray, X: np.ndarray
) -> None:
    corners, lines = np.empty((36, N_COLORS), np.float32), np.empty((2, 6), np.float32)
    for row in rows:
        x, box = X[row], boxes[row]
        _pool_regions(colors, box, _COLOR_LINES, _COLOR_REGIONS, N_COLORS, lines, corners, x, 0)
        _pool_regions(
            edges, box, _EDGE_LINES, _EDGE_REGIONS, N_EDGES, lines, corners, x, _EDGE_START
        )
        for pair in range(9 * 4):
            inner, strip, total = pair // 4 * N_COLORS, (9 + pair % 4) * N_COLORS, np.float32(0)
            for k in range(N_COLORS):
                total += x[np.uint64(inner + k)] * x[np.uint64(strip + k)]
            x[_SIMILARITY_START + pair] = total * np.float32(_SIMILARITY_WEIGHT / 255)
        for k in range(9 * N_COLORS, _EDGE_START):
            x[k] *= np.float32(_STRIP_WEIGHT)


@kernel
def _pool_regions(
    integral: np.ndarray,
    box: np.ndarray,
    fractions: np.ndarray,
    regions: np.ndarray,
    n_channels: int,
    lines: np.ndarray,
    corners: np.ndarray,
    out: np.ndarray,
    start: int,
) -> None:
    """Write 255 times the root of each region's mean. `lines` and `corners` are buffers."""
    n = len(fractions)
    for axis in range(2):
        for i in range(n):
            line = box[axis] + fractions[i] * (box[axis + 2] - box[axis])
            lines[axis, i] = min(max(line, 0), integral.shape[1 - axis] - 1.001)
    for i in range(n):
        for j in range(n):  # bilinear interpolation gives the integral up to a fractional corner
            x, y, corner = np.uint32(lines[0, j]), np.uint32(lines[1, i]), np.uint32(i * n + j)
            dx, dy, one = lines[0, j] - np.float32(x), lines[1, i] - np.float32(y), np.uint32(1)
            for k in range(n_channels):
                a, b = integral[y, x, k], integral[y, x + one, k]
                c, d = integral[y + one, x, k], integral[y + one, x + one, k]
                upper = a + (b - a) * dx
                corners[corner, k] = upper + (c + (d - c) * dx - upper) * dy
    for index in range(len(regions)):
        left, top, right, bottom = regions[index]
        area = (lines[0, right] - lines[0, left]) * (lines[1, bottom] - lines[1, top])
        factor = np.float32(255**2) / max(area, np.float32(0.3))  # outside the image it is empty
        a, b = np.uint32(top * n + left), np.uint32(top * n + right)
        c, d = np.uint32(bottom * n + left), np.uint32(bottom * n + right)
        for k in range(n_channels):
            total = corners[d, k] - corners[c, k] - corners[b, k] + corners[a, k]
            out[np.uint64(start + index * n_channels + k)] = np.sqrt(
                max(total * factor, np.float32(0))
            )
