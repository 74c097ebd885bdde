"""docs/model-file.md describes the format. Run this file to rewrite its table of types."""

import json
import re
from pathlib import Path

import numpy as np

import elmsight as es
from elmsight.persistence import container, schema
from elmsight.persistence.model_file import SCHEMA

PAGE = Path(__file__).parents[2] / "docs/model-file.md"
HEAD = "| Type | Fields |\n|---|---|\n"


def format_field(field):
    match field:
        case schema.Seed():
            return "seed"
        case schema.Scalar(kind):
            return kind.__name__
        case schema.Choice(options):
            return " or ".join(f'"{option}"' for option in options.split(" or "))
        case schema.Tensor(shape):
            return f"[{shape}]"
        case schema.Record(types):
            return types
        case schema.Items(item):
            return f"list of {format_field(item)}"
        case schema.Named(item):
            return f"{format_field(item)} by name"
    return "as given"


def describe_field(name, field):
    notes = {"or null": field.null, "if any": field.optional, "if resumable": field.resumable}
    return ", ".join(
        [f"`{name}` {format_field(field)}", *(note for note, applies in notes.items() if applies)]
    )


def format_table():
    return "".join(
        f"| `{row.name}` | {'; '.join(map(describe_field, fields, fields.values()))} |\n"
        for row, fields in SCHEMA.table.items()
    )


def test_the_table_of_types_is_the_schema():
    assert PAGE.read_text("utf-8").partition(HEAD)[2] == format_table(), f"run python {__file__}"


def test_the_example_is_what_is_written(tmp_path):
    es.save(es.ELMAutoencoder(3, random_state=0).fit(np.eye(5)), tmp_path / "model.elm")
    (shown,) = re.findall(r"```json\n(.*?)```", PAGE.read_text("utf-8"), re.S)
    assert json.loads(shown) == json.loads(container.read_container(tmp_path / "model.elm").text)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(HEAD)[0] + HEAD + format_table(), "utf-8")
