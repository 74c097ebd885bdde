"""Convert a document of plain data to JSON and tensors named by their path, and back.

Plain data is None, booleans, numbers, strings, arrays, sparse matrices, and lists, tuples and dicts
of those. What JSON lacks is encoded as an object with one key that starts with ``$``.
"""

import json
import re
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Data: TypeAlias = Any  # plain data, which only the schema's checks can narrow
Tensors: TypeAlias = dict[str, np.ndarray]

MAX_TEXT_BYTES = 2**28  # in one array of labels or column names, once padded to its longest
_PLAIN_KEY = re.compile(r"[\w -]+", re.ASCII)  # can be part of a tensor's name


def pack_document(document: Data) -> tuple[str, Tensors]:
    """The JSON text of `document`, and the tensors that it names."""
    tensors: Tensors = {}
    return json.dumps(_encode_value(document, (), tensors), separators=(",", ":")), tensors


def unpack_document(text: str, tensors: Tensors) -> Data:
    """The document that `pack_document` turned into `text` and `tensors`."""

    def decode_object(entry: dict[str, Data]) -> Data:
        match entry:
            case {"$tensor": name}:
                return tensors[name]
            case {"$transposed": name}:
                return tensors[name].T
            case {"$text": items}:
                return make_text_array(items)
            case {"$objects": items}:
                return make_object_array(items)
            case {"$csr": parts}:
                return make_csr_matrix(**parts)
            case {"$tuple": items}:
                return tuple(items)
            case {"$pairs": pairs}:
                return dict(pairs)
        return entry

    return json.loads(text, object_hook=decode_object)


def make_text_array(items: list[str]) -> np.ndarray:
    """An array of strings, unless padding them all to the longest would take too much memory."""
    if not all(isinstance(item, str) for item in items):
        raise ValueError("a $text array has an item that is not a string")
    if 4 * len(items) * max(map(len, items), default=0) > MAX_TEXT_BYTES:
        raise ValueError("The labels would take over 256 MiB; shorten the longest.")
    return np.array(items, str)


def make_object_array(items: list[str | float | None]) -> np.ndarray:
    """An array of Python strings or numbers, as pandas gives, or the background's None."""
    if not all(isinstance(item, str | int | float | None) for item in items):
        raise ValueError("A model file holds only strings and numbers as labels; convert them.")
    return np.array(items, object)


def make_csr_matrix(
    values: np.ndarray, columns: np.ndarray, row_starts: np.ndarray, shape: list[int]
) -> sparse.csr_array:
    """A sparse matrix whose indices have been checked, since its products trust them."""
    matrix = sparse.csr_array((values, columns, row_starts), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _encode_value(value: Data, path: tuple[str, ...], tensors: Tensors) -> Data:
    """The JSON form of the `value` at `path`; its numeric arrays go into `tensors`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        return _encode_array(value, path, tensors)
    if isinstance(value, list):
        return [_encode_value(item, (*path, str(i)), tensors) for i, item in enumerate(value)]
    if isinstance(value, tuple | range):
        return {"$tuple": _encode_value(list(value), path, tensors)}
    if isinstance(value, dict):
        if all(isinstance(key, str) and _PLAIN_KEY.fullmatch(key) for key in value):
            return {key: _encode_value(item, (*path, key), tensors) for key, item in value.items()}
        return {"$pairs": _encode_value([list(pair) for pair in value.items()], path, tensors)}
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        parts = {"values": rows.data, "columns": rows.indices, "row_starts": rows.indptr}
        return {"$csr": _encode_value(parts | {"shape": list(rows.shape)}, path, tensors)}
    raise ValueError(
        f"A model file cannot hold a {type(value).__name__} as {'.'.join(path)}; "
        "use strings, numbers, lists and dicts."
    )


def _encode_array(array: np.ndarray, path: tuple[str, ...], tensors: Tensors) -> Data:
    if array.dtype.kind == "U":
        return {"$text": make_text_array(array.tolist()).tolist()}
    if array.dtype.kind == "O":
        items = _encode_value(array.tolist(), path, tensors)
        return {"$objects": make_object_array(items).tolist()}
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ValueError(
            f"A model file cannot hold {array.dtype} labels; use strings or plain numbers."
        )
    # safetensors takes C order only. Keeping the order keeps BLAS's rounding, to the last bit.
    is_fortran, name = array.ndim == 2 and array.strides[0] < array.strides[1], ".".join(path)
    tensors[name] = np.asarray(array.T if is_fortran else array, array.dtype.newbyteorder("="), "C")
    return {"$transposed" if is_fortran else "$tensor": name}
