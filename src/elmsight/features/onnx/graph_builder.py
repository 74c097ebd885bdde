"""Assemble an ONNX graph from published weights, so that no export from PyTorch is needed."""

import numpy as np
from numpy.typing import ArrayLike

from elmsight.extras import require_extra
from elmsight.features.onnx.graph import Graph

with require_extra("pretrained", "A pretrained network"):
    from onnx import NodeProto, TensorProto, helper, numpy_helper

INPUT_NAME = "pixels"


class GraphBuilder:
    """Collects nodes and initializers. Each `add_` method returns the name of its output."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []

    def add_tensor(self, values: ArrayLike) -> str:
        self.tensors.append(numpy_helper.from_array(np.asarray(values), f"{len(self.tensors)}"))
        return self.tensors[-1].name

    def add_half_tensor(self, values: np.ndarray) -> str:
        """Store `values` in 16 bits. ONNX Runtime converts them to 32 once, on loading."""
        return self.add_node("Cast", values.astype(np.float16), to=TensorProto.FLOAT)

    def add_node(
        self, operator: str, *inputs: str | ArrayLike, name: str = "", **attributes: object
    ) -> str:
        """Add a node, each of whose `inputs` is the name of an output or a constant."""
        names = [each if isinstance(each, str) else self.add_tensor(each) for each in inputs]
        node = helper.make_node(operator, names, [name or f"{operator} {len(self.nodes)}"])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return node.output[0]

    def build_graph(self, name: str, license_name: str, outputs: list[str]) -> Graph:
        """Return the graph from one RGB image of any size to the feature maps `outputs`."""
        pixels = helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, (1, 3, "y", "x"))
        shape = (1, None, None, None)
        maps = [helper.make_tensor_value_info(each, TensorProto.FLOAT, shape) for each in outputs]
        graph = helper.make_graph(self.nodes, name, [pixels], maps, self.tensors)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        helper.set_model_props(model, {"model_license": license_name})
        return Graph.from_model(model, name)
