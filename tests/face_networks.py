"""Generated stand-ins for YuNet and SFace, and photos that they can read."""

import hashlib

import numpy as np
from networks import build_network, write_network
from onnx import TensorProto, helper, numpy_helper

from elmsight.detection.faces.yunet import YUNET
from elmsight.features.onnx.pretrained import NETWORKS

HEAD_WIDTHS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}
LANDMARKS = np.array([[-10, -8], [12, -9], [1, 3], [-7, 15], [10, 14]])  # from a marker's center
IDENTITY_KERNEL = np.pad([[1]], 1)


def build_yunet(make_weights, smoothing=IDENTITY_KERNEL):
    """Build YuNet's interface, with heads that are linear in each cell's mean BGR color.

    `smoothing` is the 3 x 3 kernel of each head's depthwise convolution.
    """
    nodes, tensors, outputs = [], {}, []
    for stride in (8, 16, 32):
        window = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
        nodes.append(helper.make_node("AveragePool", ["input"], [f"cells_{stride}"], **window))
        for head, width in HEAD_WIDTHS.items():
            name = f"{head}_{stride}"
            weights, bias = make_weights(head, stride)
            tensors[f"{name}_w"] = np.float32(np.broadcast_to(weights, (width, 3)))[..., None, None]
            tensors[f"{name}_b"] = np.float32(np.broadcast_to(bias, width))
            tensors[f"{name}_dw"] = np.float32(np.broadcast_to(smoothing, (width, 1, 3, 3)))
            tensors[f"{name}_db"] = np.zeros(width, np.float32)
            tensors[f"{name}_shape"] = np.array([1, -1, width])
            activation = "Sigmoid" if width == 1 else "Identity"
            nodes += [
                helper.make_node(
                    "Conv",
                    [f"cells_{stride}", f"{name}_w", f"{name}_b"],
                    [f"{name}_0"],
                    kernel_shape=[1, 1],
                ),
                helper.make_node(
                    "Conv",
                    [f"{name}_0", f"{name}_dw", f"{name}_db"],
                    [f"{name}_1"],
                    kernel_shape=[3, 3],
                    pads=[1] * 4,
                    group=width,
                ),
                helper.make_node("Transpose", [f"{name}_1"], [f"{name}_2"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [f"{name}_2", f"{name}_shape"], [f"{name}_3"]),
                helper.make_node(activation, [f"{name}_3"], [name]),
            ]
            shape = 1, (640 // stride) ** 2, width
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, (1, 3, 640, 640))
    initializers = [numpy_helper.from_array(value, name) for name, value in tensors.items()]
    graph = helper.make_graph(nodes, "yunet", [image], outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)


def build_marker_detector():
    """Detect each pure red cell of 8 pixels as the center of a face of 48 pixels."""

    def make_weights(head, stride):
        return {
            "cls": ([-1, -1, 1], -240 if stride == 8 else -999),
            "obj": (0, 20),
            "bbox": (0, [0.5, 0.5, np.log(6), np.log(6)]),
            "kps": (0, LANDMARKS.ravel() / 8 + 0.5),
        }[head]

    return build_yunet(make_weights)


def build_sface():
    """Build SFace's interface. Its bias makes the features depend on the scale of the pixels."""
    rng = np.random.default_rng(0)
    nodes = [
        helper.make_node("Sub", ["x", "mean"], ["centered"]),
        helper.make_node(
            "AveragePool", ["centered"], ["cells"], kernel_shape=[8, 8], strides=[8, 8]
        ),
        helper.make_node("Flatten", ["cells"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    weights = rng.standard_normal((3 * 14 * 14, 128), np.float32)
    network = build_network(nodes, (1, 3, 112, 112), mean=np.float32([127.5]), w=weights)
    network.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 128))
    )
    return network


def pin_networks(directory, monkeypatch):
    """Write the two stand-ins to `directory`, and make theirs the pinned sizes and hashes."""
    for pinned, network in ((YUNET, build_marker_detector()), (NETWORKS["sface"], build_sface())):
        data = write_network(network, directory, pinned.filename).read_bytes()
        monkeypatch.setitem(vars(pinned), "file_bytes", len(data))
        monkeypatch.setitem(vars(pinned), "sha256", hashlib.sha256(data).hexdigest())
    return directory


def make_photo(people, seed):
    """Return a row of noisy faces, each a person's own pattern around a marker at (52, 52)."""
    patterns = [np.random.default_rng(each).integers(30, 226, (12, 12, 3)) for each in people]
    photo = np.hstack(patterns).repeat(8, 0).repeat(8, 1)
    photo += np.random.default_rng(seed).integers(-30, 30, photo.shape)
    photo.reshape(96, -1, 96, 3)[48:56, :, 48:56] = 255, 0, 0
    return photo.astype(np.uint8)
