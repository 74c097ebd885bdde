"""YuNet (Wu, Peng and Yu, 2023): its pinned weights, its forward pass and its output decoding."""

import os
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit

from elmsight.compute import thread_pool
from elmsight.compute.jit import kernel
from elmsight.extras import require_extra
from elmsight.features.onnx.graph import Graph
from elmsight.features.onnx.pinned_file import PinnedFile

if TYPE_CHECKING:
    from onnx import GraphProto
    from onnxruntime import InferenceSession

YUNET = PinnedFile(
    "YuNet",
    "opencv/face_detection_yunet",
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    232_589,
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    filename="face_detection_yunet_2023mar.onnx",
    license="MIT",
    parameter="detector",
)
STRIDES = 8, 16, 32
_HEADS = "cls", "obj", "bbox", "kps"  # of 1, 1, 4 and 10 channels


class Candidates(NamedTuple):
    """The cells that respond to a face. Points are complex numbers, x + iy."""

    image_indices: np.ndarray  # (n,), into the batch
    scores: np.ndarray  # (n,), from 0 to 1
    points: np.ndarray  # (n, 7): two opposite corners of the box, then the five landmarks


@cache
def _build_dynamic_graph(data: bytes) -> Graph:
    """Merge the heads of the serialized network, and remove its fixed batch and image size."""
    with require_extra("pretrained", YUNET.title):
        from onnx import ModelProto

    model = ModelProto.FromString(data)
    model.graph.ClearField("value_info")
    for axis in (0, 2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].Clear()
    model.graph.ClearField("output")
    for stride in STRIDES:
        _merge_heads(model.graph, stride)
    return Graph.from_model(model, YUNET.repository)


def _merge_heads(graph: "GraphProto", stride: int) -> None:
    """Replace the four heads of `stride` by one output of shape (n, 16, rows, columns).

    A head is a pointwise and a depthwise convolution, then a reshape and for scores a sigmoid.
    ONNX Runtime pads channels to the SIMD width, so 16 of them cost no more than one.
    """
    from onnx import NodeProto, TensorProto, helper, numpy_helper

    producers = {node.output[0]: node for node in graph.node}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    heads = []
    for head in _HEADS:
        name, convolutions = f"{head}_{stride}", list[NodeProto]()
        while len(convolutions) < 2:
            graph.node.remove(node := producers[name])
            name = node.input[0]
            if node.op_type == "Conv":
                convolutions.insert(0, node)
        heads.append(convolutions)
    for layer, nodes in enumerate(zip(*heads, strict=True)):
        inputs, name = [name], f"heads_{stride}_{layer}"
        for index in (1, 2):  # the weights and the bias
            array = np.concatenate([numpy_helper.to_array(tensors[n.input[index]]) for n in nodes])
            inputs.append(f"{name}_{index}")
            graph.initializer.append(numpy_helper.from_array(array, inputs[-1]))
        group, padding = (len(array), 1) if layer else (1, 0)
        graph.node.append(helper.make_node("Conv", inputs, [name], group=group, pads=[padding] * 4))
    graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))


def get_session(data: bytes, is_parallel: bool = False) -> "InferenceSession":
    """Return a session of the serialized network. No pool thread gets a parallel one."""
    if is_parallel and not thread_pool.is_worker_thread():
        # A forked process lacks its parent's threads, so it needs its own session.
        return _create_parallel_session(data, thread_pool.get_thread_count(), os.getpid())
    return _build_dynamic_graph(data).session


@cache
def _create_parallel_session(data: bytes, thread_count: int, process_id: int) -> "InferenceSession":
    graph = replace(_build_dynamic_graph(data))  # a copy, whose session has its own options
    options = graph.session.get_session_options()
    options.intra_op_num_threads = thread_count
    return type(graph.session)(graph.data.tobytes(), options, graph.session.get_providers())


def run_network(session: "InferenceSession", images: np.ndarray, min_score: float) -> Candidates:
    """Return the cells that reach `min_score` in uint8 RGB `images` of shape (n, H, W, 3)."""
    height, width = (side + -side % STRIDES[-1] for side in images.shape[1:3])
    planes = np.empty((len(images), 3, height, width), np.float32)
    _copy_to_bgr_planes(np.require(images, requirements=["C", "W"]), planes)
    parts = []
    for stride, heads in zip(STRIDES, session.run(None, {"input": planes}), strict=True):
        scores = np.sqrt(expit(heads[:, 0]) * expit(heads[:, 1]))
        image_indices, rows, columns = cells = np.nonzero(scores >= min_score)
        values = heads[image_indices, 2:, rows, columns]
        centers, radii = values[:, :2], np.exp(values[:, 2:4]) / 2
        offsets = np.concatenate([centers - radii, centers + radii, values[:, 4:]], axis=1)
        points = stride * ((columns + 1j * rows)[:, None] + offsets.view(np.complex64))
        parts.append((image_indices, scores[cells], points))
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _copy_to_bgr_planes(images: np.ndarray, planes: np.ndarray) -> None:
    """Fill `planes` with `images`, padded with zeros at the right and bottom."""
    count, height, width, _ = images.shape
    planes[:, :, height:], planes[:, :, :, width:] = 0, 0
    for index in range(count):
        for y in range(height):
            pixels = images[index, y].reshape(-1)
            for channel in range(3):  # one output row for each loop lets it vectorize
                row, samples = planes[index, 2 - channel, y], pixels[channel:]
                for x in range(width):
                    row[x] = samples[np.uint64(3 * x)]
