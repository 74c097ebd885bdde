"""Data augmentation: random affine warps and tone curves of a frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Protocol, cast

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame
from elmsight.features.ldelm.dead_leaves import generate_color_frame
from elmsight.features.resizing import resize_image

_MAX_SIDE = 128  # pixels; more than the LDELM and face features resolve
_MIRROR, _EXPOSURE = 4, 7  # indices in a variant's random draws
_N_BACKGROUNDS = 8


class Augmenter(Protocol):
    """Makes `count` variants of a training frame."""

    @property
    def count(self) -> int: ...

    @property
    def preserves_masks(self) -> bool: ...

    def augment_frame(self, frame: Frame, rng: np.random.Generator) -> Iterator[Frame]: ...


class AugmentedFrame(Frame):
    """A small change of `original`, which an invariant extractor may read instead."""

    original: Frame


@dataclass(frozen=True)
class AffineAugmenter:
    """Each range is the largest change in either direction.

    A variant's index fixes its mirroring and the range of its exposure, so that a head can drop
    the rows of an index that makes two classes alike.

    Attributes
    ----------
    count : int
        The same for every frame: it cannot depend on the class size, since that changes later and
        a model keeps no image to augment again.
    rotation : float
        In degrees.
    zoom, stretch : float
        Logarithms of factors on both sides together, and on each alone.
    shift : float
        A fraction of the side.
    exposure, white_balance, gamma : float
        Logarithms of factors on all channels, on each alone, and on the contrast.
    mirror : float
        The fraction that is mirrored.
    background : float
        The fraction of a masked frame's variants whose background is replaced by a generated one.
    is_gray : bool
        The features use no color, depth or mask, so the variants have none.
    """

    count: int
    rotation: float
    zoom: float
    stretch: float
    shift: float
    exposure: float = 0.0
    white_balance: float = 0.0
    gamma: float = 0.0
    mirror: float = 0.0
    is_gray: bool = False
    background: float = 0.0

    @property
    def preserves_masks(self) -> bool:
        return not self.is_gray

    def augment_frame(self, frame: Frame, rng: np.random.Generator) -> Iterator[Frame]:
        shape = (min(frame.shape[0], _MAX_SIDE), min(frame.shape[1], _MAX_SIDE))
        color = frame.grey if self.is_gray else frame.rgb
        if color is not None:
            color = np.atleast_3d(resize_image(color, shape))
        depth, mask = (None, None) if self.is_gray else (frame.depth, frame.mask)
        # Latin hypercube sampling, so that even a few variants span each range.
        strata = rng.permuted(np.tile(np.arange(self.count), (12, 1)), axis=1).T
        indices = np.arange(self.count)
        strata[:, _MIRROR] = indices
        strata[:, _EXPOSURE] = np.where(indices % 2, self.count - 1 - indices // 2, indices // 2)
        for index, draw in enumerate(2 * (strata + rng.random(strata.shape)) / self.count - 1):
            warp, zooms = self._build_warp(draw[:7], frame.shape)
            fx, fy = np.array(frame.camera[:2]) * shape[::-1] / frame.shape[::-1] / zooms
            variant = AugmentedFrame(
                None if color is None else _warp_color(color, warp, self._build_tones(draw[7:])),
                None if depth is None else _warp_depth(depth, warp, shape),
                None if mask is None else _warp_mask(mask, warp, shape),
                depth_unit=1.0,
                intrinsics=(fx, fy, shape[1] / 2, shape[0] / 2),
                name=frame.name,
            )
            is_replaced = int((index + 1) * self.background) > int(index * self.background)
            if (
                is_replaced
                and variant.mask is not None
                and variant.mask.any()
                and variant.rgb is not None
            ):
                np.copyto(
                    variant.rgb, _generate_background(shape, rng), where=~variant.mask[..., None]
                )
            variant.original = frame
            yield variant

    def _build_warp(
        self, draw: np.ndarray, shape: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The affine map from output to input, in fractions of their sides, and its zooms."""
        angle = math.radians(self.rotation * draw[0])
        cos, sin, aspect = math.cos(angle), math.sin(angle), shape[1] / shape[0]
        zooms = np.exp(self.zoom * draw[1] + self.stretch * draw[2:4])
        flip = -1 if draw[_MIRROR] > 1 - 2 * self.mirror else 1
        linear = np.array([[cos, -sin / aspect], [sin * aspect, cos]]) * zooms * (flip, 1)
        return np.column_stack([linear, self.shift * draw[5:7]]), zooms

    def _build_tones(self, draw: np.ndarray) -> np.ndarray:
        """A lookup table of levels for each channel."""
        gains = np.exp(self.exposure * draw[0] + self.white_balance * draw[1:4])
        curve = 128 * (np.arange(256) / 128) ** math.exp(self.gamma * draw[4])
        return np.rint(gains[:, None] * curve).clip(0, 255).astype(np.uint8)


def _generate_background(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A window of a dead leaves image: plain if it is small, and cluttered if it is large."""
    image = _generate_dead_leaves(int(rng.integers(_N_BACKGROUNDS)))
    side = int(len(image) ** rng.uniform(0.2, 1))
    top, left = rng.integers(len(image) - side + 1, size=2)
    return resize_image(image[top : top + side, left : left + side].copy(), shape)


@cache
def _generate_dead_leaves(seed: int) -> np.ndarray:
    return cast(np.ndarray, generate_color_frame(np.random.default_rng(seed)).rgb)


@kernel
def _map_coordinates(
    warp: np.ndarray, shape: tuple[int, int], source: tuple[int, int]
) -> np.ndarray:
    """The source row and column of each output pixel, clamped to the edges."""
    coordinates = np.empty((2, *shape), np.float32)
    for axis in range(2):
        across, down, shift = warp[1 - axis] * source[axis]
        step, last = np.float32(across / shape[1]), np.float32(source[axis] - 1)
        for y in range(shape[0]):
            middle = down * ((y + 0.5) / shape[0] - 0.5) + shift + last / 2
            first = np.float32(middle - step * (shape[1] - 1) / 2)
            for x in range(shape[1]):
                position = first + step * np.float32(x)
                coordinates[axis, y, x] = min(max(position, np.float32(0)), last)
    return coordinates


@kernel
def _find_corners(coordinates: np.ndarray, y: int, x: int, source: tuple[int, int]) -> tuple:
    """The rows and columns around a point, and its offset from the first of each."""
    down, across, one = coordinates[0, y, x], coordinates[1, y, x], np.uint32(1)
    i, j = np.uint32(down), np.uint32(across)  # unsigned indices skip the wrap-around test
    k, m = min(i + one, np.uint32(source[0] - 1)), min(j + one, np.uint32(source[1] - 1))
    return i, j, k, m, down - np.float32(i), across - np.float32(j)


@kernel
def _interpolate_bilinear(
    a: float, b: float, c: float, d: float, down: float, across: float
) -> np.float32:
    upper = np.float32(a) + (np.float32(b) - np.float32(a)) * across
    lower = np.float32(c) + (np.float32(d) - np.float32(c)) * across
    return upper + (lower - upper) * down


@kernel
def _warp_color(image: np.ndarray, warp: np.ndarray, tones: np.ndarray) -> np.ndarray:
    out, shape = np.empty_like(image), image.shape[:2]
    coordinates = _map_coordinates(warp, shape, shape)
    for y in range(shape[0]):
        for x in range(shape[1]):
            i, j, k, m, down, across = _find_corners(coordinates, y, x, shape)
            for c in range(image.shape[2]):
                corners = image[i, j, c], image[i, m, c], image[k, j, c], image[k, m, c]
                level = np.uint8(_interpolate_bilinear(*corners, down, across) + np.float32(0.5))
                out[y, x, c] = tones[c, level]
    return out


@kernel
def _warp_depth(depth: np.ndarray, warp: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Beside a hole the nearest pixel is used, so that no depth is blended with the hole."""
    out, coordinates = np.empty(shape, np.float32), _map_coordinates(warp, shape, depth.shape)
    for y in range(shape[0]):
        for x in range(shape[1]):
            i, j, k, m, down, across = _find_corners(coordinates, y, x, depth.shape)
            corners = depth[i, j], depth[i, m], depth[k, j], depth[k, m]
            if min(corners) > 0:
                out[y, x] = _interpolate_bilinear(*corners, down, across)
            else:
                out[y, x] = depth[k if down > 0.5 else i, m if across > 0.5 else j]
    return out


@kernel
def _warp_mask(mask: np.ndarray, warp: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    out, coordinates = np.empty(shape, np.bool_), _map_coordinates(warp, shape, mask.shape)
    for y in range(shape[0]):
        for x in range(shape[1]):
            row, column = coordinates[0, y, x], coordinates[1, y, x]
            out[y, x] = mask[np.uint32(row + 0.5), np.uint32(column + 0.5)]
    return out
