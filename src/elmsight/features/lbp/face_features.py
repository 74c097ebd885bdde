"""The default face features: local ternary patterns of an illumination-normalized image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from elmsight.compute.cpu.products import multiply_matrices
from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame
from elmsight.features.base import FeatureExtractor
from elmsight.features.lbp import illumination
from elmsight.features.lbp.extractor import ALL_BINS, N_UNIFORM_BINS, UNIFORM_BINS, count_patterns
from elmsight.features.resizing import BILINEAR, resize_into_planes

# For each uniform bin, the bin of its patterns in the horizontally flipped image.
_FLIPPED_CODES = sum((ALL_BINS >> bit & 1) << (2 - bit) % 8 for bit in range(8))
_FLIPPED_BINS = np.empty(N_UNIFORM_BINS, np.uint8)
_FLIPPED_BINS[UNIFORM_BINS] = UNIFORM_BINS[_FLIPPED_CODES]


@dataclass(frozen=True)
class TernaryHistograms:
    """Flip-invariant histograms of local ternary patterns at one `radius`, in overlapping windows.

    A neighbor is brighter or darker if it differs by `margin`: a fraction of the robust scale on
    the "contrast" `map`, or a log difference on the "brightness" map. `row_weights` weight the
    windows from top to bottom, and `column_weights` from the border to the center. With a
    `root_offset`, the square root ``x`` of each bin becomes ``sqrt(x + root_offset)``.
    """

    map: str
    radius: int
    margin: float
    row_weights: tuple[float, ...]
    column_weights: tuple[float, ...]
    root_offset: float | None

    @property
    def n_features(self) -> int:
        return 2 * len(self.row_weights) * len(self.column_weights) * N_UNIFORM_BINS

    def __call__(self, brightness: np.ndarray) -> np.ndarray:
        """Return one row of features for each log `brightness` image."""
        parameters = self.map == "contrast", self.radius, self.margin, self.root_offset or 0.0
        matrices = _build_window_matrices(self.row_weights, self.column_weights)
        return _compute_histograms(brightness, *parameters, *matrices).reshape(len(brightness), -1)


@cache
def _build_window_matrices(rows: tuple[float, ...], columns: tuple[float, ...]) -> list[np.ndarray]:
    """Return each axis's matrix that sums cells into windows as 1, 3, 3, 1; then their weights."""
    window_counts = len(rows), 2 * len(columns)
    distances = [np.arange(2 * n) - 0.5 - 2 * np.arange(n)[:, None] for n in window_counts]
    overlaps = [np.maximum(4 - 2 * np.abs(distance), 0) for distance in distances]
    return [matrix.astype(np.float32) for matrix in (*overlaps, np.outer(rows, columns))]


@kernel
def _compute_histograms(
    brightness: np.ndarray,
    use_contrast: bool,
    radius: int,
    margin: float,
    root_offset: float,
    vertical: np.ndarray,
    horizontal: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    rows, columns = len(vertical), len(horizontal)
    out = np.empty((len(brightness), 2, *weights.shape, N_UNIFORM_BINS), np.float32)
    cells = np.empty((2 * rows, 2 * columns, N_UNIFORM_BINS), np.float32)
    bands = np.empty((rows, 2 * columns, N_UNIFORM_BINS), np.float32)
    windows = np.empty((columns, N_UNIFORM_BINS), np.float32)
    for i in range(len(brightness)):
        image, threshold = brightness[i], round(margin * illumination.LOG_SCALE)
        if use_contrast:
            image = illumination.compute_local_contrast(image)
            # Scaling the threshold equalizes contrast without a pass over the pixels.
            threshold = 1 + int(margin * illumination.compute_robust_scale(image))
        # A ternary pattern is two binary ones: brighter by the threshold, and not darker by it.
        for half, signed_threshold in enumerate((threshold, 1 - threshold)):
            counts = np.zeros(cells.shape, np.int32)
            count_patterns(image, radius, signed_threshold, UNIFORM_BINS, counts)
            integers, floats = counts.reshape(-1), cells.reshape(-1)
            for j in range(len(integers)):
                floats[j] = integers[j]
            # Overlapping windows tolerate a crop that is misaligned by a few pixels.
            multiply_matrices(vertical, cells.reshape(2 * rows, -1), bands.reshape(rows, -1))
            for row in range(rows):
                multiply_matrices(horizontal, bands[row], windows)
                _average_flipped(windows, root_offset, weights[row], out[i, half, row])
    return out


@kernel
def _average_flipped(
    windows: np.ndarray, root_offset: float, weights: np.ndarray, out: np.ndarray
) -> None:
    """Average the square root of each window's normalized histogram with the flipped image's.

    For a linear head this equals flip augmentation, at half the columns instead of twice the rows.
    The lit side of a face then compensates for the shadowed side.
    """
    for column in range(len(windows)):
        total = np.float32(0)
        for j in range(N_UNIFORM_BINS):
            total += windows[column, j]
        for j in range(N_UNIFORM_BINS):
            windows[column, j] *= np.float32(1) / total
    roots, averages = windows.reshape(-1), out.reshape(-1)
    for j in range(len(roots)):
        roots[j] = np.sqrt(roots[j])
    for column in range(len(out)):
        left, right = windows[column], windows[len(windows) - 1 - column]
        for j in range(N_UNIFORM_BINS):
            out[column, j] = np.float32(0.5) * (left[j] + right[_FLIPPED_BINS[j]])
    offset, root_at_zero = np.float32(root_offset), np.float32(np.sqrt(root_offset))
    for j in range(len(averages) if root_offset else 0):
        averages[j] = np.sqrt(averages[j] + offset) - root_at_zero
    for column in range(len(out)):
        for j in range(N_UNIFORM_BINS):
            out[column, j] *= weights[column]


# The mouth moves and the border windows contain background, so both have lower weights.
_DEFAULT_HISTOGRAMS = (
    TernaryHistograms("contrast", 2, 0.6, (1, 1, 1, 1, 1, 0.7, 0.7, 0.7), (0.6, 1, 1), 0.02),
    TernaryHistograms("brightness", 4, 0.08, (1, 1, 1, 1, 0.7, 0.7), (0.7, 1), 0.02),
)


@dataclass(repr=False, eq=False)
class FaceFeatures(FeatureExtractor):
    """Illumination-robust features of roughly frontal faces. ``transform`` needs no ``fit``.

    Each image is converted to gray, resized and log-scaled. Local ternary patterns (Tan and Triggs)
    then give flip-invariant, square-rooted histograms.

    Parameters
    ----------
    size : (width, height), default=(72, 88)
    histograms : sequence of `TernaryHistograms`
        By default, radius 2 on the local contrast in 8 x 6 windows, which is robust to hard
        shadows; and radius 4 on the brightness in 6 x 4 windows, which tolerates head rotation and
        loose crops, and so improves the rejection of unknown faces.
    window : (left, top, right, bottom)
        The part of each image to use, as fractions of its width and height.

    Examples
    --------
    >>> image = np.random.default_rng(0).integers(0, 256, (112, 92), dtype=np.uint8)
    >>> FaceFeatures().transform([image]).shape
    (1, 4248)
    """

    size: tuple[int, int] = (72, 88)
    histograms: tuple[TernaryHistograms, ...] = _DEFAULT_HISTOGRAMS
    window: tuple[float, ...] = (0.0, 0.0, 1.0, 1.0)

    batch_size = 128

    @property
    def blocks_(self) -> dict[str, int]:
        return {"patterns": sum(histograms.n_features for histograms in self.histograms)}

    def extract_features(self, frames: Sequence[Frame], device: str = "cpu") -> np.ndarray:
        images = np.empty((len(frames), self.size[1], self.size[0]), np.uint8)
        left, top, right, bottom = self.window
        for i, frame in enumerate(frames):
            height, width = frame.shape
            rows = slice(int(top * height), math.ceil(bottom * height))
            columns = slice(int(left * width), math.ceil(right * width))
            gray = np.ascontiguousarray(frame.grey[rows, columns])
            resize_into_planes(gray, images[i : i + 1], BILINEAR)
        brightness = illumination.compute_log_brightness(images)
        return np.concatenate([histograms(brightness) for histograms in self.histograms], axis=1)
