"""The networks that are known by name: their pinned weights, and how they are fed and pooled."""

import os
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
from safetensors.numpy import load

from elmsight.features.onnx.graph import Graph
from elmsight.features.onnx.pinned_file import PinnedFile


@dataclass(frozen=True)
class PretrainedNetwork(PinnedFile):
    """A file of weights on the Hugging Face Hub, and the architecture that they belong to.

    Attributes
    ----------
    builder : str or None
        The import path of a `GraphBuilder` with `add_network`. It needs the optional onnx package.
        None if the file is an ONNX graph.
    size : int
        The side of the input, in pixels.
    power : float
        The exponent of the pooled features' power normalization.
    is_invariant : bool
        Augmentation hardly changes its features, so an augmented image shares its original's.
    map_outputs, stride : tuple of str, int
        The feature maps that the dense detector reads, and the largest of their strides.
    canvas_count : int
        How many times the dense detector renders each object. A slow network can afford few.
    """

    builder: str | None
    size: int
    power: float
    is_invariant: bool
    map_outputs: tuple[str, ...]
    stride: int
    canvas_count: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    scale: tuple[float, ...] = (0.229, 0.224, 0.225)

    def load_graph(self, path: Path) -> Graph:
        """Verify the weights in the file or directory `path`, and build the network."""
        data = self.read_verified(path)
        if self.builder is None:
            return Graph(self.repository, self.license, np.frombuffer(data, np.uint8))
        builder = resolve_name(self.builder)(load(data))
        return builder.build_graph(self.repository, self.license, builder.add_network())


NETWORKS = {
    "mobilenet": PretrainedNetwork(
        "MobileNet",
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "331fb803779522b685cf942e15f914fb6741c1eb",
        15_223_016,
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        "elmsight.features.onnx.mobilenet:MobileNetBuilder",
        size=224,
        power=0.5,
        is_invariant=False,
        map_outputs=("stage_2", "stage_3"),
        stride=32,
        canvas_count=8,
    ),
    "dinov2": PretrainedNetwork(
        "DINOv2",
        "timm/vit_small_patch14_dinov2.lvd142m",
        "4610ca143709d58a633b6397a74412c2c3842454",
        88_240_510,
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
        "elmsight.features.onnx.dinov2:DINOv2Builder",
        size=168,  # 12 x 12 patches, at half the cost of 224 pixels
        power=1.0,
        is_invariant=True,
        map_outputs=("patch_tokens",),
        stride=14,
        canvas_count=3,
    ),
    # OpenCV's FaceRecognizerSF feeds it an aligned crop in RGB, from 0 to 255.
    "sface": PretrainedNetwork(
        "SFace",
        "opencv/face_recognition_sface",
        "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
        38_696_353,
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        None,
        size=112,
        power=1.0,
        is_invariant=False,
        map_outputs=(),
        stride=1,
        canvas_count=1,
        mean=(0.0,),
        scale=(1 / 255,),
        filename="face_recognition_sface_2021dec.onnx",
    ),
}


def find_pretrained_network(source: str | os.PathLike[str] | Graph) -> PretrainedNetwork | None:
    """Return the entry of `NETWORKS` for a name, a path or a built graph. No file is read."""
    if isinstance(source, Graph):
        return next((each for each in NETWORKS.values() if each.repository == source.name), None)
    if source in NETWORKS or not os.fspath(source):
        return NETWORKS.get(os.fspath(source))
    path = Path(source).expanduser()
    for network in NETWORKS.values():
        # Also by an ONNX file's name, so that a truncated download fails the hash check.
        if network.matches_size(path) or (path.name == network.filename and not network.builder):
            return network
    return None


def load_directory(directory: Path) -> Graph:
    """Build the network whose weights are in `directory`, which their size identifies."""
    if network := find_pretrained_network(directory):
        return network.load_graph(directory)
    sources = ", or ".join(f"{each.title}'s {each.source}" for each in NETWORKS.values())
    raise ValueError(f"{directory} lacks the weights of a known network; put {sources} there.")
