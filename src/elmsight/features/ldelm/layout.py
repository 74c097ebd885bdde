"""The input map, patch weighting and pooling of one LDELM feature block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from elmsight.compute.cpu.products import filter_planes
from elmsight.features.ldelm.channels import Channels, compute_area_weights
from elmsight.features.ldelm.maps import COLOR_MAPS, DEPTH_MAPS, MAPS

_MIN_WEIGHT = 1e-4  # of a patch outside the mask, so that an empty mask has a nonzero total


def _compute_central_weights(coverage: np.ndarray, has_mask: np.ndarray) -> np.ndarray:
    weights = np.square(coverage * coverage) + _MIN_WEIGHT
    y, x = (np.linspace(-1, 1, n, dtype=np.float32) for n in coverage.shape[-2:])
    return np.where(has_mask, weights, weights * np.exp(-2 * (y[:, None] ** 2 + x**2)))


# A patch's weight, from its mask coverage and whether the mask came from the frame. Model files
# store these keys, so what a key computes must never change.
WEIGHTINGS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "mask": lambda coverage, _: coverage + _MIN_WEIGHT,
    # The floor is squared, since the fourth root of second-order pooling would amplify it.
    "inside given mask": lambda coverage, has_mask: np.where(
        has_mask, np.square(coverage * coverage) + _MIN_WEIGHT**2, 1
    ),
    "inside mask or central": _compute_central_weights,
    "touching mask": lambda coverage, _: np.minimum(4 * coverage, 1) + _MIN_WEIGHT,
    "touching given mask or nothing": lambda coverage, has_mask: (
        WEIGHTINGS["touching mask"](coverage, has_mask) * has_mask
    ),
}


@dataclass(frozen=True)
class Layout:
    """The hyperparameters of a block, all of which model files store.

    "quadrants" pooling is the neurons' mean in each quadrant; "cells" the square root of their mean
    in each Gaussian cell; "second order" the fourth root of their second-moment matrix. The last
    two are L2-normalized, and require a network of one ReLU layer.
    """

    map: str  # a key of `MAPS`
    patch_size: int  # the side of a patch, in pixels
    map_size: int | None = None  # the channels are first downsampled to this side
    pooling: Literal["quadrants", "cells", "second order"] = "cells"
    grid_size: int = 1  # pooling cells per axis
    center_bias: float = 0.0  # multiplies cell weights by exp(-center_bias u^2), u from -1 to 1
    weighting: str = "uniform"  # or a key of `WEIGHTINGS`
    contrast_epsilon: float = 0.0  # if nonzero, divide a patch by sqrt(mean square + epsilon)
    centered: bool = False  # subtract the patch's mean before that division

    def compute_maps(self, channels: Channels) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the maps, and the patch weights (n_frames, 1, rows, columns) unless uniform."""
        if self.map_size:
            modalities = self.map in COLOR_MAPS, self.map in DEPTH_MAPS
            channels = channels.downsample_planes(self.map_size, *modalities)
        maps = MAPS[self.map](channels)
        if self.weighting == "uniform":
            return maps, None
        vertical, _ = _compute_averaging(channels.mask.shape[2], maps.shape[2], self.patch_size)
        _, horizontal = _compute_averaging(channels.mask.shape[3], maps.shape[3], self.patch_size)
        coverage = filter_planes(vertical, channels.mask, horizontal)
        return maps, WEIGHTINGS[self.weighting](coverage, channels.has_mask[:, None, None, None])

    def normalize_contrast(self, patches: np.ndarray) -> np.ndarray:
        """Apply `contrast_epsilon` and `centered` to each row of `patches`."""
        if not self.contrast_epsilon:
            return patches
        if self.centered:
            patches = patches - patches.mean(1, keepdims=True)
        return patches / np.sqrt(np.square(patches).mean(1, keepdims=True) + self.contrast_epsilon)


@cache
def _compute_averaging(length: int, size: int, patch_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix that resizes `length` to `size` and averages each patch; its transpose."""
    shifts = [np.eye(size - patch_size + 1, size, k, np.float32) for k in range(patch_size)]
    weights = np.mean(shifts, axis=0) @ compute_area_weights(size, length)[0]
    return weights, weights.T.copy()
