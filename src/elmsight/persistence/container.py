"""The bytes of a model file: safetensors, with a format number, a JSON text and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from elmsight.compute import thread_pool
from elmsight.persistence.atomic import PathLike, replace_atomically

FORMAT = 3
MAX_BYTES = 2**34
_MAX_HEADER_BYTES = 10**8  # that safetensors reads


class Contents(NamedTuple):
    format: int
    text: str
    tensors: dict[str, np.ndarray]


def make_invalid_model_error(path: PathLike) -> ValueError:
    return ValueError(
        f"{path} is not an elmsight model, or is corrupt; check the path or train again."
    )


def write_container(path: PathLike, text: str, tensors: dict[str, np.ndarray]) -> None:
    """Replace `path` with a file of the current format.

    The library's own writers either hold two more copies of the tensors in memory, or leave a
    temporary file after a kill. The layout is a length, a JSON header and the bytes.
    """
    metadata = {
        "elmsight_format": str(FORMAT),
        "sha256": compute_checksum(text, tensors),
        "model": text,
    }
    entries: dict[str, object] = {"__metadata__": metadata}
    names = sorted(tensors, key=lambda name: -tensors[name].itemsize)  # keeps each one aligned
    end = 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + tensor.nbytes
        kind = tensor.dtype.kind.upper()
        dtype = "BOOL" if kind == "B" else f"{kind}{8 * tensor.itemsize}"
        entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": (start, end)}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > _MAX_HEADER_BYTES:
        raise ValueError(f"The labels and names for {path} exceed 100 MB; shorten them.")
    if 8 + len(header) + end > MAX_BYTES:
        raise ValueError(f"The model for {path} exceeds the limit of 16 GiB; use fewer neurons.")
    with replace_atomically(path) as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.writelines(tensors[name].data for name in names)


def is_model(path: PathLike) -> bool:
    """Whether a file's header is that of a model, of any format and with any checksum."""
    if not _is_regular_file(path):
        return False
    try:
        with safe_open(path, "numpy") as file:
            return "elmsight_format" in (file.metadata() or {})
    except SafetensorError:
        return False


def read_container(path: PathLike) -> Contents:
    """Read and verify a file of the current format or an earlier one."""
    if not _is_regular_file(path):
        raise make_invalid_model_error(path)
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} exceeds the limit of 16 GiB for a model; check the path.")
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            version, names = int(header["elmsight_format"]), file.keys()
            tensors = {name: file.get_tensor(name) for name in names if version <= FORMAT}
    except (SafetensorError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise make_invalid_model_error(path) from error
    if version > FORMAT:
        raise ValueError(
            f"{path} is in model format {version}, newer than {FORMAT}; upgrade elmsight."
        )
    text = header.get("model", "")
    if version < 1 or header.get("sha256") != compute_checksum(text, tensors):
        raise ValueError(f"{path} has an invalid checksum; restore a copy or train again.")
    return Contents(version, text, tensors)


def compute_checksum(text: str, tensors: dict[str, np.ndarray]) -> str:
    """SHA-256 of the text, and of each tensor's name, type, shape and own SHA-256."""

    def describe_tensor(name: str) -> str:
        tensor = tensors[name]
        digest = hashlib.sha256(tensor.data).hexdigest()
        return f"{name} {tensor.dtype} {list(tensor.shape)} {digest}"

    lines = [text, *thread_pool.map_ordered(describe_tensor, sorted(tensors))]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _is_regular_file(path: PathLike) -> bool:
    """False for a pipe or a device. A directory, or an unreadable file, raises `OSError`."""
    file = Path(path)
    if file.exists() and not (file.is_file() or file.is_dir()):
        return False
    with file.open("rb"):  # safetensors does not report the system's error
        return True
