"""A validated, self-contained ONNX graph and its inference session."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from elmsight.extras import require_extra

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from onnx import ModelProto
    from onnxruntime import InferenceSession

_MAX_GRAPH_BYTES = 2**30
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")  # others can open files and load libraries
_LOG_SEVERITY_FATAL = 4  # errors are raised as exceptions, so logging them is redundant


@dataclass(frozen=True, eq=False)
class Graph:
    """An ONNX model, serialized in the uint8 array `data`, with its ``model_license`` metadata."""

    name: str
    license: str | None
    data: np.ndarray = field(repr=False)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read an ``.onnx`` file, and inline its local functions."""
        if path.stat().st_size > _MAX_GRAPH_BYTES:
            raise ValueError(f"{path} exceeds the limit of 1 GiB for a network; use a smaller one.")
        model = _parse_model(path.read_bytes(), path.name)
        if model.functions:
            from onnx.inliner import inline_local_functions

            model = inline_local_functions(model)
        return cls.from_model(model, path.name)

    @classmethod
    def from_model(cls, model: "ModelProto", name: str) -> Self:
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        data = np.frombuffer(model.SerializeToString(), np.uint8)
        return cls(name, metadata.get("model_license"), data)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "session"}

    @cached_property
    def session(self) -> "InferenceSession":
        """A single-threaded session: elmsight's thread pool parallelizes over images."""
        # ONNX Runtime reads this variable once, on import, and then starts no telemetry uploader.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        with require_extra("pretrained", f"The network {self.name}"):
            import onnxruntime
        # If the application imported it first, this still suppresses the events of our sessions.
        onnxruntime.disable_telemetry_events()

        data = self.data.tobytes()
        _validate_model(_parse_model(data, self.name), self.name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_SEVERITY_FATAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")  # as validated
        try:
            return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise ValueError(
                f"ONNX Runtime cannot load {self.name}; upgrade it, or export the network again. "
                f"Its error: {' '.join(str(error).split())}"
            ) from error

    def run(self, inputs: dict[str, np.ndarray], output_name: str) -> np.ndarray:
        session = self.session
        try:
            return session.run([output_name], inputs)[0]
        except Exception as error:
            shapes = ", ".join(str(array.shape) for array in inputs.values())
            raise ValueError(
                f"{self.name} fails on an input of shape {shapes}; export it with a fixed size, or "
                f"pass `size` to ONNXFeatures. ONNX Runtime's error: {' '.join(str(error).split())}"
            ) from error


def _parse_model(data: bytes, name: str) -> "ModelProto":
    with require_extra("pretrained", f"The network {name}"):
        from onnx import ModelProto
    from google.protobuf.message import DecodeError  # a dependency of onnx

    with suppress(DecodeError):
        if (model := ModelProto.FromString(data)).graph.node:
            return model
    raise ValueError(f"{name} is not an ONNX graph, or is corrupt; export it again.")


def _validate_model(model: "ModelProto", name: str) -> None:
    """Reject a graph that could read a file, loop, or run code outside the standard operators."""
    from onnx import AttributeProto, FunctionProto, NodeProto, TensorProto

    for message in _walk_messages(model):
        if isinstance(message, TensorProto) and (message.data_location or message.external_data):
            raise ValueError(
                f"{name} refers to other files for its weights (external data); if you trust it, "
                "convert it to a single file with onnx.save(onnx.load(OLD), NEW)."
            )
        if isinstance(message, AttributeProto) and (message.HasField("g") or message.graphs):
            raise ValueError(
                f"{name} has control flow (If, Loop or Scan); export it for one fixed input size, "
                "without branches."
            )
        if isinstance(message, FunctionProto) or (
            isinstance(message, NodeProto) and message.domain not in _STANDARD_DOMAINS
        ):
            raise ValueError(
                f"{name} has operators of the domain {message.domain!r}; export it with standard "
                "ONNX operators only, before any runtime has optimized it."
            )


def _walk_messages(message: "Message") -> Iterator["Message"]:
    """Yield `message` and all nested messages, so that no field with a tensor is missed."""
    from google.protobuf.message import Message

    yield message
    if message.DESCRIPTOR.name == "TensorProto":  # listing its fields would copy its bytes
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _walk_messages(child)
