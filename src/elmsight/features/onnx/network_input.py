"""Preprocess a frame into a network's input tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame
from elmsight.elm.preprocessing import checks
from elmsight.features.onnx.graph import Graph
from elmsight.features.resizing import BILINEAR, resize_into_planes

MAX_SIDE_PIXELS = 2048
_DEFAULT_SIDE_PIXELS = 224
_DTYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}


@dataclass(frozen=True)
class NetworkInput:
    """A batch of one image, resized to `height` and `width`, as ``(pixels - mean) / scale``.

    Pixels range from 0 to 1. `mean` and `scale` have one value per channel: three for RGB, one
    for gray. A uint8 input receives the raw pixels, from 0 to 255.
    """

    name: str
    height: int
    width: int
    channels_last: bool
    dtype: str
    mean: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def from_graph(
        cls,
        graph: Graph,
        mean: ArrayLike | None,
        scale: ArrayLike | None,
        size: int | Sequence[int] | None,
    ) -> Self:
        """Return the input that `graph` declares, with `size` for its dynamic axes."""
        inputs = graph.session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _DTYPES:
            signature = ", ".join(f"{info.name} {info.shape} of {info.type}" for info in inputs)
            raise ValueError(
                f"{graph.name} takes {signature or 'no input'}; export it with one input of floats "
                "or uint8, of shape (1, 3, height, width) or (1, height, width, 3)."
            )
        name, shape, dtype = inputs[0].name, inputs[0].shape, _DTYPES[inputs[0].type]
        batch_size, *axes = (n if isinstance(n, int) and n > 0 else None for n in shape)
        channels_last = axes[2] in (1, 3) and axes[0] not in (1, 3)
        n_channels = axes.pop(2 if channels_last else 0) or 3
        if batch_size not in (1, None) or n_channels not in (1, 3):
            raise ValueError(f"{graph.name} takes {shape}; export it for one RGB or gray image.")
        if dtype == "uint8" and (mean is not None or scale is not None):
            raise ValueError(f"{graph.name} takes raw uint8 pixels; omit `mean` and `scale`.")
        means = _expand_to_channels("mean", 0 if mean is None else mean, n_channels)
        scales = _expand_to_channels("scale", 1 if scale is None else scale, n_channels)
        if min(scales) <= 0:
            raise ValueError(f"scale={scale!r} must be above 0; the pixels are divided by it.")
        if max(means) > 1:
            raise ValueError(f"mean={mean!r} must be at most 1; divide it and `scale` by 255.")
        height, width = _resolve_size(axes, size, graph.name)
        return cls(name, height, width, channels_last, dtype, means, scales)

    def __call__(self, frame: Frame) -> np.ndarray:
        if frame.rgb is None:
            raise ValueError(
                f"{frame.name} has no color, which the network needs; add its color image, or "
                "train without `features`."
            )
        pixels = frame.rgb if len(self.mean) == 3 else frame.grey
        planes = np.empty((len(self.mean), self.height, self.width), np.uint8)
        resize_into_planes(pixels.reshape(len(pixels), -1), planes, BILINEAR)
        if self.dtype != "uint8":
            planes = _standardize_planes(planes, _compute_coefficients(self.mean, self.scale))
        image = planes.transpose(1, 2, 0) if self.channels_last else planes
        return np.ascontiguousarray(image[None], self.dtype)


@cache
def _compute_coefficients(mean: tuple[float, ...], scale: tuple[float, ...]) -> np.ndarray:
    return np.array([1 / np.multiply(255, scale), np.divide(mean, scale)], np.float32)


@kernel
def _standardize_planes(planes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    out = np.empty(planes.shape, np.float32)
    for channel in range(len(planes)):
        gain, offset = coefficients[0, channel], coefficients[1, channel]
        pixels, values = planes[channel].reshape(-1), out[channel].reshape(-1)
        for i in range(len(pixels)):
            values[i] = np.float32(pixels[i]) * gain - offset
    return out


def _expand_to_channels(name: str, value: ArrayLike, n_channels: int) -> tuple[float, ...]:
    values = np.ravel(value)
    is_finite = values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not is_finite or len(values) not in (1, n_channels):
        raise ValueError(f"{name}={value!r} must be one number, or one per channel ({n_channels}).")
    return tuple(np.resize(values, n_channels).astype(float).tolist())


def _resolve_size(axes: list[int | None], size: int | Sequence[int] | None, name: str) -> list[int]:
    """Return the height and width: the graph's static `axes`, else `size`, else the default."""
    if size is None:
        sides = [axis or _DEFAULT_SIDE_PIXELS for axis in axes]
    else:
        sides = [checks.check_count("size", side) for side in np.ravel(size).tolist()]
        sides = sides * 2 if len(sides) == 1 else sides
        if len(sides) != 2:
            raise ValueError(f"size={size!r} must be one integer or (height, width).")
        if any(axis not in (None, side) for axis, side in zip(axes, sides, strict=True)):
            raise ValueError(f"{name} fixes its height and width at {axes}; omit size={size!r}.")
    if max(sides) > MAX_SIDE_PIXELS:
        raise ValueError(
            f"The input of {name}, {sides[1]} x {sides[0]} pixels, exceeds the limit of "
            f"{MAX_SIDE_PIXELS} per side; use a smaller input."
        )
    return sides
