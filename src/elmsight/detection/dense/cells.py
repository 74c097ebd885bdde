"""The features of each cell of an image: its color, and histograms of what surrounds it.

A pretrained network adds its feature maps, interpolated to the cells. Every feature lies in
[0, 255], so a model stores it as a byte, and what it means must never change.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame
from elmsight.detection.dense.channels import (
    CELL_PIXELS,
    N_COLORS,
    N_EDGES,
    convert_to_opponents,
)
from elmsight.detection.dense.windows import Pyramid
from elmsight.features.base import FeatureExtractor
from elmsight.features.onnx.extractor import ONNXFeatures
from elmsight.features.onnx.pretrained import PretrainedNetwork, find_pretrained_network

IMAGE_SIDE = 320  # pixels; every image is searched with its longer side resized to this

# The squares that are pooled, in cells: (radius, row offset, column offset).
_COLOR_SQUARES = np.array([(0, 0, 0), (2, 0, 0), (5, 0, 0)])
_EDGE_SQUARES = np.array([(2, 0, 0), (5, 0, 0), (3, -6, 0), (3, 6, 0), (3, 0, -6), (3, 0, 6)])
_OPPONENT_LEVELS = 48  # per unit of an opponent color
_MAP_LEVELS = 32  # per root mean square of a network's channels
# The weight of each group of features in a distance between cells.
_OPPONENT_WEIGHT, _MAP_WEIGHT = 4.0, 5.0
_COLOR_WEIGHTS, _EDGE_WEIGHTS = (1, 1, 0.6), (1, 0.6, 0.8, 0.8, 0.8, 0.8)
_N_OWN_FEATURES = 3 + len(_COLOR_SQUARES) * N_COLORS + len(_EDGE_SQUARES) * N_EDGES


@dataclass(frozen=True)
class CellExtractor:
    """Reads images that are `zoom` times the searched size, since a network needs the detail."""

    features: ONNXFeatures | None = None
    network: PretrainedNetwork | None = None

    @classmethod
    def from_extractor(cls, extractor: FeatureExtractor) -> Self:
        """Use the extractor's network if it has the feature maps of a named one."""
        features = extractor.pretrained
        if features and (network := find_pretrained_network(features.graph_)):
            outputs = {output.name for output in features.graph_.session.get_outputs()}
            if outputs >= set(network.map_outputs):
                return cls(features, network)
        return cls()

    @property
    def zoom(self) -> int:
        return 2 if self.network else 1

    def resize_scene(self, rgb: np.ndarray) -> Image.Image:
        """Return `rgb` at the size that is read, which is a whole number of cells."""
        shape = np.array(rgb.shape[1::-1]) * IMAGE_SIDE / CELL_PIXELS / max(rgb.shape[:2])
        size = np.rint(shape).clip(1).astype(int) * CELL_PIXELS * self.zoom
        return Image.fromarray(rgb).resize(size.tolist(), Image.Resampling.BILINEAR, reducing_gap=1)

    def extract_features(
        self, image: Image.Image, pyramid: Pyramid, indices: np.ndarray
    ) -> np.ndarray:
        """Return a float32 row for each cell of `indices`, which count in row-major order.

        `pyramid` is that of `image`, reduced by `zoom`.
        """
        (colors, edges), shape = pyramid.levels[0], pyramid.grid_shape
        rows, columns = np.divmod(indices, shape[1])
        means = np.asarray(pyramid.image.reduce(CELL_PIXELS))[rows, columns] / np.float32(255)
        X = np.empty((len(indices), _N_OWN_FEATURES), np.float32)
        X[:, :3] = 128 + _OPPONENT_LEVELS * convert_to_opponents(means)
        _pool_squares(colors, _COLOR_SQUARES, rows, columns, X, 3)
        _pool_squares(edges, _EDGE_SQUARES, rows, columns, X, 3 + len(_COLOR_SQUARES) * N_COLORS)
        maps = [_interpolate_map(each, shape)[indices] for each in self._compute_maps(image)]
        return np.hstack([X, *maps]) if maps else X

    def _compute_maps(self, image: Image.Image) -> list[np.ndarray]:
        """Return the network's maps, each (channels, rows, columns), with each cell normalized."""
        if self.features is None or self.network is None:
            return []
        stride, maps = self.network.stride, []
        width, height = (max(round(side / stride), 1) * stride for side in image.size)
        network_input = replace(self.features.input_, height=height, width=width)
        inputs = {network_input.name: network_input(Frame(np.asarray(image)))}
        for (each,) in self.features.graph_.session.run(self.network.map_outputs, inputs):
            scales = np.sqrt(np.square(each).mean(0)) + 1e-6
            maps.append((128 + each * (_MAP_LEVELS / scales)).clip(0, 255))
        return maps


def get_color(frame: Frame) -> np.ndarray:
    if frame.rgb is None:
        raise ValueError(f"{frame.name} has no color, which the dense detector needs.")
    return frame.rgb


def compute_feature_weights(n_features: int) -> np.ndarray:
    """Return the factor on each of a cell's features in a distance."""
    n_channels = n_features - _N_OWN_FEATURES
    return np.r_[
        np.full(3, _OPPONENT_WEIGHT / _OPPONENT_LEVELS),
        np.repeat(_COLOR_WEIGHTS, N_COLORS) / 255,
        np.repeat(_EDGE_WEIGHTS, N_EDGES) / 255,
        np.full(n_channels, _MAP_WEIGHT / _MAP_LEVELS) / np.sqrt(n_channels),
    ].astype(np.float32)


def _interpolate_map(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize a map bilinearly to `shape`, and return one row of channels for each cell."""
    for length in shape[::-1]:  # each product moves the last axis to the front
        n_inputs = values.shape[-1]
        positions = ((np.arange(length) + 0.5) * n_inputs / length - 0.5).clip(0, n_inputs - 1)
        weights = (1 - abs(positions[:, None] - np.arange(n_inputs))).clip(0)
        values = np.tensordot(weights.astype(np.float32), values, (1, 2))
    return values.reshape(-1, values.shape[2])


@kernel
def _pool_squares(
    integral: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    X: np.ndarray,
    start: int,
) -> None:
    """From the column `start` on, write 255 times the root of each square's mean channels."""
    height, width, n_channels = len(integral) - 1, integral.shape[1] - 1, integral.shape[2]
    for i in range(len(rows)):
        for j in range(len(squares)):
            radius, y, x = squares[j, 0], rows[i] + squares[j, 1], columns[i] + squares[j, 2]
            top, left = min(max(y - radius, 0), height - 1), min(max(x - radius, 0), width - 1)
            bottom, right = min(max(y + radius + 1, 1), height), min(max(x + radius + 1, 1), width)
            factor = np.float32(255**2 / ((bottom - top) * (right - left)))
            a, b = integral[top, left], integral[top, right]
            c, d = integral[bottom, left], integral[bottom, right]
            out = X[i, start + j * n_channels :]
            for k in range(n_channels):
                out[k] = np.sqrt(max((d[k] - c[k] - b[k] + a[k]) * factor, np.float32(0)))
