"""Parse format 1, which held release 0.1's classes and attributes, as a format 2 document."""

import json
from collections.abc import Callable, Mapping
from typing import TypeAlias

from elmsight.persistence.document import (
    Data,
    Tensors,
    make_csr_matrix,
    make_object_array,
    make_text_array,
)

State: TypeAlias = dict[str, Data]
# From the attributes of a format 1 object, whose own parts are records already, to its record.
Migration: TypeAlias = Callable[[State], State]


def make_renaming_migration(type_name: str, /, **old_names: str) -> Migration:
    """The migration that keeps every value, under the names given as ``new="old"``."""
    new_names = {old: new for new, old in old_names.items()}

    def rename_fields(state: State) -> State:
        return {"type": type_name} | {new_names.get(old, old): state[old] for old in state}

    return rename_fields


def parse_document(text: str, tensors: Tensors, migrations: Mapping[str, Migration]) -> Data:
    """The document of a format 1 file, given the migration for each of its class names."""

    def decode_object(entry: State) -> Data:
        match entry:
            case {"kind": name, "state": dict(state)}:
                state.pop("device", None)  # always "cpu"
                if output := state.pop("_sklearn_output_config", None):
                    state["output"] = output["transform"]
                return migrations[name](state)
            case {"array": name}:
                return tensors[name]
            case {"transposed": name}:
                return tensors[name].T
            case {"text": items}:
                return make_text_array(items)
            case {"objects": items}:
                return make_object_array(items)
            case {"csr": [values, columns, row_starts, *shape]}:
                return make_csr_matrix(values, columns, row_starts, shape)
            case {"tuple": items}:
                return tuple(items)
            case {"dict": pairs}:
                return dict(pairs)
        return entry  # a state

    return json.loads(text, object_hook=decode_object)
