"""The pooled output of a pretrained network as features."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from sklearn.utils.validation import check_is_fitted

from elmsight.core.frame import Frame
from elmsight.features.augmentation import AugmentedFrame
from elmsight.features.base import FeatureExtractor
from elmsight.features.onnx.graph import Graph
from elmsight.features.onnx.network_input import NetworkInput
from elmsight.features.onnx.pretrained import NETWORKS, find_pretrained_network, load_directory
from elmsight.io.reading import ImageLike

_MAX_FEATURES = 8192  # the head stores three n_features x n_features matrices
_CENTER_BIAS = 1.0  # the middle of a border has exp(-1) times the weight of the center
_POWER = 0.5  # power normalization keeps a few strong channels from dominating distances
_BACKGROUND_WEIGHT = 1e-6  # of a cell outside the mask, so that an empty mask equals no mask


@dataclass(repr=False, eq=False)
class ONNXFeatures(FeatureExtractor):
    """Features from a frozen network, which runs in ONNX Runtime on the CPU.

    An image is resized to the network's input and standardized as ``(pixels - mean) / scale``.
    Tokens are averaged. A feature map is averaged over the frame's mask, weighted toward the
    center, and square-rooted, except that of "dinov2". Each row is then L2-normalized.

    Parameters
    ----------
    network : "mobilenet", "dinov2", "sface" or path
        An ``.onnx`` file, or a directory that contains a named network's weights. The name
        downloads that file once.
    mean, scale : float or one float per channel, optional
        For RGB from 0 to 1. A named network has its own. For a file, omitting both gives 0 and 1
        with a warning.
    size : int or (height, width), optional
        The input size, where the graph's is dynamic; by default 224, or 168 for "dinov2".
    output : str, optional
        The name of the output to use; by default the first.

    Attributes
    ----------
    graph_ : Graph
        The network, with its `name` and `license`.
    blocks_ : dict
        The number of columns, under the key "network".
    """

    network: str | os.PathLike[str] | Graph = "mobilenet"
    mean: ArrayLike | None = None
    scale: ArrayLike | None = None
    size: int | Sequence[int] | None = None
    output: str | None = None

    max_input_side = 672  # three times the usual input size

    def fit(self, X: Iterable[ImageLike] = (), y: ArrayLike | None = None) -> Self:
        """Load the network and validate it on a test image. `X` and `y` are ignored."""
        graph, mean, scale, size = _load_graph(self.network), self.mean, self.scale, self.size
        if known := find_pretrained_network(graph):
            mean = known.mean if mean is None else mean
            scale = known.scale if scale is None else scale
            size = known.size if size is None else size
        names = [output.name for output in graph.session.get_outputs()]
        if self.output not in (None, *names):
            raise ValueError(f"{graph.name} has no output {self.output!r}; choose among {names}.")
        self._graph, self.input_ = graph, NetworkInput.from_graph(graph, mean, scale, size)
        self.output_, self.center_bias_ = self.output or names[0], _CENTER_BIAS
        self.power_ = known.power if known else _POWER
        self.width_ = self.measure_width()
        if mean is None and scale is None and self.input_.dtype != "uint8":
            warnings.warn(
                f"{graph.name} gets pixels from 0 to 1, since a graph does not state its "
                "normalization. Pass the `mean` and `scale` that it was trained with (--mean and "
                "--scale): for ImageNet's, 0.485,0.456,0.406 and 0.229,0.224,0.225; to confirm "
                "this one, 0 and 1.",
                stacklevel=2,
            )
        return self

    @property
    def pretrained(self) -> Self:
        return self

    @property
    def graph_(self) -> Graph:
        return self.network if isinstance(self.network, Graph) else self._graph

    @property
    def is_invariant(self) -> bool:
        """Whether an augmented frame gets the features of its original."""
        known = find_pretrained_network(self.graph_)
        return known is not None and known.is_invariant

    @property
    def blocks_(self) -> dict[str, int]:
        check_is_fitted(self)
        return {"network": self.width_}

    def measure_width(self) -> int:
        """Run the network on a constant gray image, and return the number of features."""
        output = self._run_network(Frame(np.full((8, 8), 128, np.uint8)))
        if not 1 < (n_features := len(self._pool_output(output, None))) <= _MAX_FEATURES:
            raise ValueError(
                f"The output {self.output_!r} of {self.graph_.name} has {n_features:,} features; "
                f"export it with 2 to {_MAX_FEATURES:,}, or select another `output`."
            )
        return n_features

    def extract_features(self, frames: Sequence[Frame], device: str = "cpu") -> np.ndarray:
        features, previous_rgb = np.empty((len(frames), self.width_), np.float32), None
        for index, frame in enumerate(frames):
            mask = frame.mask
            if isinstance(frame, AugmentedFrame) and self.is_invariant:
                frame = frame.original
                mask = None if mask is None else frame.mask
            # The variants of an image are adjacent, and share a forward pass if they share pixels.
            if previous_rgb is None or frame.rgb is not previous_rgb:
                output, previous_rgb = self._run_network(frame), frame.rgb
            row = self._pool_output(output, mask)
            features[index] = row / (np.linalg.norm(row.astype(float)) or 1)
        return features

    def _run_network(self, frame: Frame) -> np.ndarray:
        """Return the output without its batch axis, as a vector if only one axis exceeds 1."""
        graph = self.graph_
        output = graph.run({self.input_.name: self.input_(frame)}, self.output_)
        is_numeric = isinstance(output, np.ndarray) and output.dtype.kind in "fiu"
        if is_numeric and output.squeeze().ndim < 2:
            output = output.ravel()
        elif is_numeric and len(output) == 1:
            output = output[0]
        if not is_numeric or output.ndim > 3:
            raise ValueError(
                f"The output {self.output_!r} of {graph.name} is not a numeric vector, token "
                "sequence or feature map; export it with one, or select another `output`."
            )
        output = output.astype(np.float32, copy=False)
        if not np.isfinite(output).all():
            raise ValueError(
                f"{graph.name} returns NaN or infinity for {frame.name}; check `mean` and `scale`."
            )
        return output

    def _pool_output(self, output: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        if output.ndim < 3:
            return np.atleast_2d(output).mean(0)
        first, middle, last = output.shape
        # A square map identifies its channel axis. Any other is assumed to have the input's layout.
        is_square = (first == middle) != (middle == last)
        channels_last = first == middle if is_square else self.input_.channels_last
        cells = output.transpose(2, 0, 1) if channels_last else output
        weights = _compute_center_weights(cells.shape[1:], self.center_bias_)
        if mask is not None:
            image = Image.fromarray(mask.astype(np.float32))
            coverage = np.asarray(image.resize(weights.shape[::-1], Image.Resampling.BOX))
            weights = weights * (coverage + _BACKGROUND_WEIGHT)
        means = np.vecdot(cells.reshape(len(cells), -1), weights.ravel() / weights.sum())
        return np.copysign(np.abs(means) ** self.power_, means)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "width_")


def _load_graph(network: str | os.PathLike[str] | Graph) -> Graph:
    if isinstance(network, Graph):
        return network
    if isinstance(network, str) and (known := NETWORKS.get(network)):
        return known.load_graph(known.download_weights())
    if (path := Path(network).expanduser()).suffix.lower() == ".onnx" and path.is_file():
        known = find_pretrained_network(path)
        return known.load_graph(path) if known else Graph.from_file(path)
    if os.fspath(network) and path.is_dir():
        return load_directory(path)
    raise ValueError(
        f"{os.fspath(network)!r} is not {', '.join(map(repr, NETWORKS))}, an existing .onnx file "
        "or a directory with a named network's weights; pass one of those as the features."
    )


@cache
def _compute_center_weights(shape: tuple[int, ...], center_bias: float) -> np.ndarray:
    y, x = ((2 * np.arange(length, dtype=np.float32) + 1) / length - 1 for length in shape)
    return np.exp(-center_bias * np.add.outer(y**2, x**2))
