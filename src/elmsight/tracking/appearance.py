"""An online color model that separates an object from its surroundings.

The surroundings' histogram tells a new side of the object from an occluder: the occluder's colors
were outside the box before they entered it, so they stay background.
"""

import numpy as np
from scipy import ndimage

from elmsight.tracking.matching import compute_cell_size, sample_cells, trim_margin

# Brightness and two color differences, of square roots so that dark colors are told apart too.
_RGB_TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32)
_BIN_COUNT = 16  # per channel
_BIN_WIDTHS = np.array([16, 10, 10], np.float32)[:, None, None]  # levels; exposure varies most
_BIN_OFFSETS = np.array([0, 8, 8], np.float32)[:, None, None]  # the bin of level 0
_OUTSIDE_BIN = _BIN_COUNT**3  # for cells outside the image
_SMOOTHING_BINS = 0.6  # a standard deviation; a view has too few cells to fill the bins
_PRIOR_DENSITY = 2e-4  # per bin of both histograms, so that an unseen color has probability 0.5
_UPDATE_RATE = 0.1  # per frame
_SURROUND_CELLS = 12  # the width of the ring that is sampled as background

_PROBABILITY_LEVELS = 60  # the weight of the outline in the maps: that of a clear color edge
_HIGH_PASS_CELLS = 9  # a third of the object; coarser structure is mostly shading

_MAX_EDGE_SHIFT_CELLS = 10  # per frame, unless the image border truncated the object at that edge
_MAX_TRUNCATED_CELLS = 50
_EDGE_SHIFT_PENALTY = 0.06  # probability per cell, so that an edge without contrast stays
# An edge lies where the mean probability along it is this far from the outside's to the box's.
_EDGE_LEVEL = 0.3  # low, since a round object fills little of its outer rows
_MAX_OUTSIDE_FRACTION = 0.7  # of the box's probability; a box does not grow into similar colors
_TRUNCATED_EDGE_LEVEL = 0.7  # from 0, since the outside was not visible


class AppearanceModel:
    """Histograms of the colors inside and around a box, whose ratio is a foreground probability."""

    def __init__(self, image: np.ndarray, box: np.ndarray) -> None:
        self._histograms = np.zeros((2, _BIN_COUNT**3))
        self._probabilities = np.append(np.full(_BIN_COUNT**3, 0.5), 0).astype(np.float32)
        self._view_count = 0
        self.add_view(image, box)

    def add_view(self, image: np.ndarray, box: np.ndarray) -> None:
        """Update the histograms. A cell in `box` counts by its current foreground probability."""
        _, bins = _sample_colors(image, box, _SURROUND_CELLS)
        is_inside = np.zeros(bins.shape, bool)
        trim_margin(is_inside, _SURROUND_CELLS)[:] = True
        weights = is_inside * self._probabilities[bins], ~is_inside
        self._view_count += 1
        rate = max(1 / self._view_count, _UPDATE_RATE)
        for histogram, weight in zip(self._histograms, weights, strict=True):
            counts = np.bincount(bins.ravel(), weight.ravel(), _OUTSIDE_BIN + 1)[:_OUTSIDE_BIN]
            smoothed = ndimage.gaussian_filter(counts.reshape((_BIN_COUNT,) * 3), _SMOOTHING_BINS)
            histogram += rate * (smoothed.ravel() / max(counts.sum(), 1) - histogram)
        foreground, background = self._histograms + _PRIOR_DENSITY
        self._probabilities[:_OUTSIDE_BIN] = foreground / (foreground + background)

    def compute_maps(self, image: np.ndarray, box: np.ndarray, margin: int) -> np.ndarray:
        """Return high-pass maps: three of color, with the background suppressed, then the outline.

        They cover `box` and `margin` cells around it, and are 0 outside `image`.
        """
        padding = _HIGH_PASS_CELLS // 2
        colors, bins = _sample_colors(image, box, margin + padding)
        probabilities, is_valid = self._probabilities[bins], np.float32(bins != _OUTSIDE_BIN)
        maps = np.concatenate([colors, [_PROBABILITY_LEVELS * probabilities, is_valid]])
        means = ndimage.uniform_filter(maps, (0, _HIGH_PASS_CELLS, _HIGH_PASS_CELLS))
        maps = (maps[:-1] - means[:-1] / (means[-1] + 1e-6)) * is_valid
        maps[:-1] *= ndimage.uniform_filter(probabilities, 3)
        return trim_margin(maps, padding)

    def fit_box(self, image: np.ndarray, box: np.ndarray, was_truncated: np.ndarray) -> np.ndarray:
        """Move each edge of `box` to the foreground's boundary.

        Matching alone follows the surface of a turning object, and so drifts off it.
        `was_truncated` says which edges were on the image border in the previous frame.
        """
        reaches = np.where(was_truncated, _MAX_TRUNCATED_CELLS, _MAX_EDGE_SHIFT_CELLS)
        margin = int(reaches.max())
        probabilities = self._probabilities[_sample_colors(image, box, margin)[1]]
        inside = trim_margin(probabilities, margin).mean()
        columns = probabilities[margin:-margin].mean(axis=0)
        rows = probabilities[:, margin:-margin].mean(axis=1)
        shifts = []
        for edge, profile in enumerate([columns, rows, columns[::-1], rows[::-1]]):
            reach = reaches[edge]
            profile = profile[margin - reach : margin + _MAX_EDGE_SHIFT_CELLS]  # from outside in
            outside = min(np.median(profile[:reach]), inside)
            level = outside + _EDGE_LEVEL * (inside - outside)
            if was_truncated[edge]:
                level = _TRUNCATED_EDGE_LEVEL * inside
            gains = np.append(0, np.cumsum(level - profile))  # of excluding the outer cells
            gains -= _EDGE_SHIFT_PENALTY * np.abs(np.arange(len(gains)) - reach)
            if outside > _MAX_OUTSIDE_FRACTION * inside and not was_truncated[edge]:
                gains[:reach] = -np.inf
            shifts.append(reach - gains.argmax())
        return box + np.multiply(shifts, [-1, -1, 1, 1]) * compute_cell_size(box)


def _sample_colors(
    image: np.ndarray, box: np.ndarray, margin: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's opponent color (0 outside `image`) and its histogram bin."""
    cells = sample_cells(image, box, margin)
    colors = np.einsum("ij,jyx->iyx", _RGB_TO_OPPONENT, np.sqrt(255 * cells.clip(min=0)))
    indices = (colors / _BIN_WIDTHS + _BIN_OFFSETS).clip(0, _BIN_COUNT - 1).astype(np.int32)
    bins = (indices[0] * _BIN_COUNT + indices[1]) * _BIN_COUNT + indices[2]
    return colors, np.where(cells[0] < 0, _OUTSIDE_BIN, bins)
