"""Tiny ONNX networks whose outputs NumPy can check."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FILTERS = np.random.default_rng(0).normal(size=(12, 3, 4, 4)).astype(np.float32)


def build_network(nodes, shape=(1, 3, 16, 16), dtype=TensorProto.FLOAT, outputs=("y",), **tensors):
    """Build a network with the input "x". ONNX Runtime infers the output types and shapes."""
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", dtype, shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in tensors.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def build_flattening_network(shape=(1, 3, 16, 16), dtype=TensorProto.FLOAT):
    """Build a network that returns its flattened input."""
    return build_network([helper.make_node("Flatten", ["x"], ["y"])], shape, dtype)


def build_convolving_network():
    """Build a network that returns a 12 x 4 x 4 feature map."""
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["z"], strides=[4, 4]),
        helper.make_node("Relu", ["z"], ["y"]),
    ]
    return build_network(nodes, w=FILTERS)


def build_external_data_network():
    network = build_convolving_network()
    (weights,) = network.graph.initializer
    onnx.external_data_helper.set_external_data(weights, "weights.bin")
    weights.ClearField("raw_data")
    return network


def build_external_constant_network():
    constant = helper.make_node(
        "Constant", [], ["w"], value=build_external_data_network().graph.initializer[0]
    )
    return build_network([constant, *build_convolving_network().graph.node])


def build_branching_network():
    result = helper.make_tensor_value_info("inner", TensorProto.FLOAT, None)
    branch = helper.make_graph([helper.make_node("Flatten", ["x"], ["inner"])], "b", [], [result])
    node = helper.make_node("If", ["condition"], ["y"], then_branch=branch, else_branch=branch)
    return build_network([node], condition=True)


def build_custom_operator_network():
    network = build_network([helper.make_node("Gelu", ["x"], ["y"], domain="com.microsoft")])
    network.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return network


def wrap_in_function(inner):
    """Wrap the network `inner` in a model-local function."""
    network = build_network([helper.make_node("Inner", ["x"], ["y"], domain="own")])
    constants = [
        helper.make_node("Constant", [], [tensor.name], value=tensor)
        for tensor in inner.graph.initializer
    ]
    nodes = [*constants, *inner.graph.node]
    function = helper.make_function("own", "Inner", ["x"], ["y"], nodes, inner.opset_import)
    network.functions.append(function)
    network.opset_import.append(helper.make_opsetid("own", 1))
    return network


def write_network(network, directory, name="tiny.onnx"):
    (directory / name).write_bytes(network.SerializeToString())
    return directory / name


# The audit hook exits instead of raising, because HTTP clients catch exceptions. Native code
# bypasses it, so it also requires ONNX Runtime's telemetry to be off before the library loads.
_OFFLINE_SCRIPT = """
import os, sys

def forbid_network_access(event, arguments):
    is_runtime_import = event == "import" and arguments[0].startswith("onnxruntime")
    starts_telemetry = is_runtime_import and os.environ.get("ORT_DISABLE_TELEMETRY") != "1"
    if starts_telemetry or event.startswith(("socket.connect", "socket.send", "socket.getaddr")):
        print("forbidden:", event, arguments[:2], file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(forbid_network_access)
import elmsight as es
from samples import make_views
{setup}
frames, labels = make_views(35, [0, 1], 3)
model = es.ObjectRecognizer(random_state=0, features="mobilenet").fit(frames, labels)
es.save(model, "model.elm")
assert list(es.load("model.elm").predict(frames)) == list(labels)
"""


def assert_mobilenet_runs_offline(directory, hub_cache, setup=""):
    """Fit, save, load and predict in a new process whose home directory is `directory`."""
    # ONNX Runtime and the Hub client are silent under some of the removed variables.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ORT_", "HF_", "XDG_")) and name not in ("CI", "DO_NOT_TRACK")
    }
    import_paths = [Path(__file__).parent, *map(os.path.abspath, sys.path)]
    environment |= {
        "HOME": str(directory),
        "HF_HUB_CACHE": str(hub_cache),
        "PYTHONPATH": os.pathsep.join(map(str, import_paths)),
    }
    command = [sys.executable, "-c", _OFFLINE_SCRIPT.format(setup=setup)]
    subprocess.run(command, cwd=directory, env=environment, check=True)
    assert not list(directory.rglob("*onnxruntime*")), "ONNX Runtime wrote telemetry files"


REJECTED_NETWORKS = [
    (build_external_data_network, "other files"),
    (build_external_constant_network, "other files"),
    (build_branching_network, "control flow"),
    (build_custom_operator_network, "domain 'com.microsoft'"),
]
