"""Resize the color, depth and masks of frames to one shape, with depth relative to the object."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from elmsight.compute.cpu.products import filter_planes
from elmsight.core.frame import Frame
from elmsight.features.ldelm.relative_depth import sample_depth, sample_mask
from elmsight.features.resizing import HAMMING, resize_into_planes

_NO_MASK, _NO_PLANES = np.empty((0, 0), bool), np.empty((0, 0, 0, 0), np.float32)


class Channels(NamedTuple):
    """Frames as float32 planes of shape (n_frames, n_channels, height, width); empty if absent."""

    color: np.ndarray  # from 0 to 1
    depth: np.ndarray  # meters from the object, clipped to `depth_range`, with holes filled
    mask: np.ndarray  # the frame's mask, else the pixels near the object's depth, else all ones
    has_mask: np.ndarray  # per frame, whether `mask` came from the frame
    pixel_size: np.ndarray  # per frame, a pixel's height and width on the object in meters, or 0
    depth_range: float

    def downsample_planes(self, size: int, color: bool, depth: bool) -> "Channels":
        """Area-average the square mask and the requested modalities to `size` x `size` pixels."""
        length = self.mask.shape[2]
        vertical, horizontal = compute_area_weights(size, length)
        return self._replace(
            color=filter_planes(vertical, self.color, horizontal) if color else _NO_PLANES,
            depth=filter_planes(vertical, self.depth, horizontal) if depth else _NO_PLANES,
            mask=filter_planes(vertical, self.mask, horizontal),
            pixel_size=self.pixel_size * (length / size),
        )


@dataclass(frozen=True)
class Sampling:
    """The parameters that convert frames to `Channels`."""

    min_side: int  # pixels; a frame within the bounds keeps its size
    max_side: int  # equal bounds give a square
    depth_range: float = 0.15  # meters in front of and behind the object at which depth is clipped
    mask_depth_range: float = 0.12  # meters around the object's depth that replace a missing mask
    background_sigma: float | None = None  # pixels, of the Gaussian blur outside a frame's mask
    focal_length: float | None = None  # pixels, without intrinsics; None uses `Frame.camera`

    def get_shape(self, frame: Frame) -> tuple[int, int]:
        """Return the height and width of the planes of `frame`."""
        if self.min_side == self.max_side:
            return self.max_side, self.max_side
        scale = min(1, self.max_side / max(frame.shape))
        height, width = (max(round(side * scale), self.min_side) for side in frame.shape)
        return height, width

    def __call__(self, frames: Sequence[Frame], color: bool, depth: bool) -> Channels:
        """Return the mask and the requested modalities of `frames` with equal `get_shape`."""
        n_frames, shape = len(frames), self.get_shape(frames[0])
        planes = np.empty((n_frames, 2, *shape), np.float32)  # mask and depth
        has_mask, pixel_size = np.zeros(n_frames, bool), np.zeros((n_frames, 2))
        for i, frame in enumerate(frames):
            mask = _NO_MASK if frame.mask is None else frame.mask
            if depth:
                ranges = self.depth_range, self.mask_depth_range
                has_mask[i], distance = sample_depth(frame.depth, mask, *ranges, planes[i])
                focal_length = None if frame.intrinsics else self.focal_length
                scale = distance / (focal_length or frame.camera.fx)  # meters per input pixel
                pixel_size[i] = frame.shape[0] / shape[0] * scale, frame.shape[1] / shape[1] * scale
            else:
                has_mask[i] = sample_mask(mask, planes[i])
        mask, depth_planes = planes[:, :1].copy(), planes[:, 1:].copy() if depth else _NO_PLANES
        rgb = _resize_color(frames, shape) if color else _NO_PLANES
        if color and (sigma := self.background_sigma) and has_mask.any():
            rgb[has_mask] = _blur_background(rgb[has_mask], mask[has_mask], sigma)
        return Channels(rgb, depth_planes, mask, has_mask, pixel_size, self.depth_range)


def _resize_color(frames: Sequence[Frame], shape: tuple[int, int]) -> np.ndarray:
    pixels = np.empty((len(frames), 3, *shape), np.uint8)
    for frame, out in zip(frames, pixels, strict=True):
        assert frame.rgb is not None
        resize_into_planes(frame.rgb.reshape(frame.shape[0], -1), out, HAMMING)
    color = pixels.astype(np.float32)
    return np.divide(color, np.float32(255), out=color)


@cache
def compute_area_weights(size: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix that area-averages `length` pixels into `size`, and its transpose."""
    edges = np.arange(size + 1) * length / size
    coverage = (edges[:, None] - np.arange(length)).clip(0, 1)
    weights = (np.diff(coverage, axis=0) * size / length).astype(np.float32)
    return weights, weights.T.copy()


def _blur_background(color: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Remove the detail outside `mask` by normalized convolution, which preserves the outline."""
    background = np.float32(1 + 1e-4) - mask
    vertical, horizontal = (_compute_gaussian_weights(side, sigma) for side in mask.shape[2:])
    blurred = filter_planes(vertical, color * background, horizontal)
    blurred *= (1 - mask) / filter_planes(vertical, background, horizontal)
    return color * mask + blurred


@cache
def _compute_gaussian_weights(length: int, sigma: float) -> np.ndarray:
    distances = (np.arange(length) - np.arange(length)[:, None]) / sigma
    return np.exp(-0.5 * distances.clip(-6, 6) ** 2).astype(np.float32)
