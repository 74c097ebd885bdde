"""Histograms of local binary patterns (LBP)."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame
from elmsight.features.base import FeatureExtractor

# Lookup tables from code to histogram bin. The 58 uniform codes have at most two bit transitions.
N_UNIFORM_BINS = 59
ALL_BINS = np.arange(256, dtype=np.uint8)
_IS_UNIFORM = np.bitwise_count(ALL_BINS ^ (ALL_BINS >> 1 | ALL_BINS << 7)) <= 2
UNIFORM_BINS = np.where(_IS_UNIFORM, _IS_UNIFORM.cumsum() - 1, N_UNIFORM_BINS - 1).astype(np.uint8)


class LBPFeatures(FeatureExtractor):
    """Histograms of local binary patterns, as in the MAELM paper.

    Bit ``k`` of a pixel's code is set if neighbor ``k``, clockwise from the top left, is at least
    as bright as the pixel. The codes are divided into ``windows x windows`` regions, each of which
    yields ``sqrt(histogram / histogram.sum())``. Columns are ordered by radius, window row, window
    column and bin. Images are converted to gray and not resized. ``transform`` needs no ``fit``.

    Parameters
    ----------
    windows : int, default=5
        Number of windows along each side of the image.
    radii : sequence of int, default=(1,)
        Distances to the neighbors, in pixels. Radius 1 is the paper's 3 x 3 operator. Neighbors
        are the pixels nearest to the circle, never interpolated, so the codes are the same on
        every platform. Pixels closer to the border than the radius have no code.
    uniform : bool, default=False
        Use one bin for each of the 58 codes with at most one circular run of ones, and one bin
        for all others: 59 bins per window instead of 256.

    Examples
    --------
    >>> image = np.random.default_rng(0).integers(0, 256, (40, 30), dtype=np.uint8)
    >>> LBPFeatures().transform([image]).shape  # 5 x 5 windows of 256 bins
    (1, 6400)
    >>> LBPFeatures(windows=3, radii=(1, 2), uniform=True).transform([image]).shape
    (1, 1062)
    """

    def __init__(self, windows: int = 5, radii: Sequence[int] = (1,), uniform: bool = False):
        self.windows = windows
        self.radii = radii
        self.uniform = uniform

    @property
    def blocks_(self) -> dict[str, int]:
        if not _is_positive_integer(self.windows):
            raise ValueError(f"windows must be a positive integer, not {self.windows!r}.")
        radii = self.radii.tolist() if isinstance(self.radii, np.ndarray) else self.radii
        is_sequence = isinstance(radii, list | tuple | range)
        if not (is_sequence and radii and all(map(_is_positive_integer, radii))):
            raise ValueError(
                f"radii must be a sequence of positive integers such as (1, 2), not {self.radii!r}."
            )
        if not isinstance(self.uniform, bool | np.bool_):
            raise ValueError(f"uniform must be True or False, not {self.uniform!r}.")
        n_bins = N_UNIFORM_BINS if self.uniform else 256
        return {"patterns": len(radii) * int(self.windows) ** 2 * n_bins}

    def extract_features(self, frames: Sequence[Frame], device: str = "cpu") -> np.ndarray:
        return np.stack([self._compute_histograms(frame) for frame in frames])

    def _compute_histograms(self, frame: Frame) -> np.ndarray:
        image = np.array(frame.grey, np.int16, order="C")
        windows, radii = int(self.windows), [int(radius) for radius in self.radii]
        if min(image.shape) < (min_side := windows + 2 * max(radii)):
            raise ValueError(
                f"{frame.name} is {image.shape[1]} x {image.shape[0]} pixels, but "
                f"windows={windows} at radius {max(radii)} needs {min_side} x {min_side}; "
                "use a larger image or fewer windows."
            )
        bins, n_bins = (UNIFORM_BINS, N_UNIFORM_BINS) if self.uniform else (ALL_BINS, 256)
        counts = np.zeros((len(radii), windows, windows, n_bins), np.int32)
        for radius, radius_counts in zip(radii, counts, strict=True):
            count_patterns(image, radius, 0, bins, radius_counts)
        histograms = counts.astype(np.float32)
        histograms /= counts.sum(axis=-1, keepdims=True).astype(np.float32)
        return np.sqrt(histograms, out=histograms).ravel()


@kernel
def count_patterns(
    image: np.ndarray, radius: int, margin: int, bins: np.ndarray, counts: np.ndarray
) -> None:
    """Add the patterns of a contiguous int16 `image` to `counts`, of shape (rows, columns, n_bins).

    A bit is set if ``neighbor >= center + margin``, a sum that must fit in int16. A code counts in
    bin ``bins[code]`` of the grid cell that contains its pixel's center.
    """
    height, width = image.shape
    if not 0 < 2 * radius < min(height, width):
        raise ValueError("radius must be positive and less than half of the image's shorter side.")
    diagonal = round(radius * 0.5**0.5)
    # The image is processed as one flat row, since short rows would leave much of the work to the
    # scalar tail of the vectorized loop. Codes that wrap around a border are never counted.
    flat, start = image.reshape(-1), radius * width + radius
    center = flat[start:]
    north_west = flat[start - diagonal * width - diagonal :]
    north = flat[start - radius * width :]
    north_east = flat[start - diagonal * width + diagonal :]
    east = flat[start + radius :]
    south_east = flat[start + diagonal * width + diagonal :]
    south = flat[start + radius * width :]
    south_west = flat[start + diagonal * width - diagonal :]
    west = flat[start - radius :]
    codes = np.empty(flat.size - 2 * start, dtype=np.uint8)
    for i in range(codes.size):
        threshold = np.int16(center[i] + margin)  # Numba's int64 would have 1/4 of the SIMD lanes
        codes[i] = (
            (north_west[i] >= threshold)
            | (north[i] >= threshold) << 1
            | (north_east[i] >= threshold) << 2
            | (east[i] >= threshold) << 3
            | (south_east[i] >= threshold) << 4
            | (south[i] >= threshold) << 5
            | (south_west[i] >= threshold) << 6
            | (west[i] >= threshold) << 7
        )

    rows, columns, n_bins = counts.shape
    inner_height, inner_width = height - 2 * radius, width - 2 * radius
    offsets = np.empty(inner_width, dtype=np.uint32)  # unsigned indices skip the wraparound check
    for x in range(inner_width):
        offsets[x] = (2 * x + 1) * columns // (2 * inner_width) * n_bins
    for y in range(inner_height):
        histograms = counts[(2 * y + 1) * rows // (2 * inner_height)].reshape(-1)
        row_codes = codes[y * width :]
        for x in range(inner_width):
            histograms[offsets[x] + bins[row_codes[x]]] += 1


def _is_positive_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0
