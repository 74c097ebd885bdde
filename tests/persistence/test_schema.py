"""The format is tied to no Python name, and opens nothing that does not fit it."""

import json
import subprocess
import sys
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from persistence import queries
from safetensors import safe_open

import elmsight as es
from elmsight.persistence import container, document
from elmsight.persistence.migrations import format_1_images, format_1_tables
from elmsight.persistence.model_file import SCHEMA
from elmsight.persistence.schema import Scalar, Schema, Type

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = sorted(FIXTURES.glob("*/*.elm"))


def write_signed(path, version, text, tensors):
    header = {"elmsight_format": str(version), "model": text}
    header["sha256"] = container.compute_checksum(text, tensors)
    safetensors.numpy.save_file(tensors, path, header)
    return path


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_migrated_model_is_saved_and_opened_with_nothing_changed(path, tmp_path):
    own = queries.get_custom_features(path.stem)
    es.save(es.load(path, own), tmp_path / "first", resumable=True)
    es.save(es.load(tmp_path / "first", own), tmp_path / "second", resumable=True)
    first, second = (container.read_container(tmp_path / name) for name in ("first", "second"))
    assert (first.format, first.text) == (3, second.text)
    assert_equal(first.tensors, second.tensors)


def test_the_fixtures_hold_every_class_of_format_1():
    text = "".join(container.read_container(path).text for path in RELEASED)
    migrations = format_1_tables.MIGRATIONS | format_1_images.MIGRATIONS
    assert [name for name in migrations if f'"kind": "{name}"' not in text] == []


def test_tensors_are_named_by_their_path(tmp_path):
    model = es.ELMAutoencoder(3, random_state=0).fit(np.eye(5))
    es.save(model, tmp_path / "model.elm")
    with safe_open(tmp_path / "model.elm", "numpy") as file:
        assert json.loads(file.metadata()["model"])["type"] == "elm_autoencoder"
        assert_array_equal(file.get_tensor("network.layers.0.weights"), model.components_.T)


def test_safetensors_reads_back_tensors_of_every_type_and_shape(tmp_path):
    kinds = ["?", "i1", "u1", "i2", "u2", "f2", "i4", "u4", "f4", "i8", "u8", "f8", ">i4"]
    arrays = {f"odd {n}": np.arange(3).astype(kind) for n, kind in enumerate(kinds)}
    arrays |= {"empty": np.ones((0, 3)), "cube": np.arange(24.0).reshape(2, 3, 4)[:, ::2]}
    container.write_container(tmp_path / "file", *document.pack_document(arrays))
    assert_equal(safetensors.numpy.load_file(tmp_path / "file"), arrays)
    assert_equal(document.unpack_document(*container.read_container(tmp_path / "file")[1:]), arrays)


def test_a_record_outlives_the_names_of_its_class_and_attributes(monkeypatch):
    def make_schema(name, attribute):
        kind = make_dataclass(name, [attribute])
        kind.__module__ = "elmsight.persistence"
        monkeypatch.setattr(sys.modules["elmsight.persistence"], name, kind, raising=False)
        fields = {"size": Scalar(int, at=attribute)}
        return kind, Schema({Type("item", f"persistence.{name}"): fields})

    (Old, before), (New, after) = make_schema("Old", "_n"), make_schema("New", "_width")
    assert before.dump_object(Old(3)) == {"type": "item", "size": 3}
    assert after.build_object(before.dump_object(Old(3))) == New(3)


def test_a_file_holds_no_private_name():
    names = [name for row, fields in SCHEMA.table.items() for name in (row.name, *fields)]
    assert [name for name in names if name != name.strip("_").lower()] == []


KEYS = st.sampled_from(["a", "a.b", "b", "0", "$tensor", "$tuple", "é", 1, 2.5, True, None])
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None)
@given(PLAIN)
def test_plain_data_comes_back_as_it_went(value):
    assert repr(document.unpack_document(*document.pack_document(value))) == repr(value)


def test_arrays_keep_their_order_and_their_paths():
    wide = np.arange(6.0).reshape(2, 3)
    value = {"a": {"b": wide}, "odd": {"a.b": wide.T, "a": {"b": -wide}}}
    text, tensors = document.pack_document(value)
    back = document.unpack_document(text, tensors)
    assert_equal(back, value)
    assert (len(tensors), back["odd"]["a.b"].flags.f_contiguous) == (3, True)


WORDS = ["$csr", "$pairs", "$tensor", "$text", "$tuple", "type", "layer", "elm_classifier", "0"]
WORDS += ["array", "csr", "dict", "kind", "state", "text", "tuple", "Layer", "ELMClassifier", "os"]
TREES = st.recursive(
    st.none() | st.integers() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=15,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(TREES, st.sampled_from([1, 2, 3]))
def test_a_well_signed_file_of_nonsense_is_refused(tmp_path_factory, tree, version):
    path = tmp_path_factory.getbasetemp() / "nonsense.elm"
    with pytest.raises(ValueError, match="not an elmsight model"):
        es.load(write_signed(path, version, json.dumps(tree), {"0": np.ones(3)}))


@pytest.mark.parametrize(
    ("version", "text"),
    [
        (1, '{"kind": "ELMClassifier", "state": {}}'),
        (1, '{"kind": "LBPFeatures", "state": {"transform": 1}}'),
        (2, '{"type": "object_recognizer"}'),
        (2, "[" * 100_000),
        (1, json.dumps({"text": ["x" * 100_000] + [""] * 100_000})),  # 40 GB once padded
        (2, json.dumps({"$text": ["x" * 100_000] + [""] * 100_000})),
    ],
    ids=range(6),
)
def test_incomplete_and_oversized_documents_are_refused(version, text, tmp_path):
    with pytest.raises(ValueError, match="not an elmsight model"):
        es.load(write_signed(tmp_path / "odd.elm", version, text, {}))


def test_every_tensor_of_a_classifier_is_held_to_its_shape(tmp_path):
    es.save(es.load(FIXTURES / "format-1/classifier.elm"), tmp_path / "model.elm")
    _, text, tensors = container.read_container(tmp_path / "model.elm")
    assert len(tensors) > 5
    for name, tensor in tensors.items():
        for odd in (tensor[..., None], np.concatenate([tensor, tensor], -1)):
            with pytest.raises(ValueError, match="not an elmsight model"):
                es.load(write_signed(tmp_path / "odd.elm", 3, text, tensors | {name: odd}))


def test_a_table_model_loads_without_the_code_for_images():
    script = f"""
import sys, elmsight
elmsight.load({str(FIXTURES / "format-1/regressor.elm")!r})
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unexpected = {"PIL", "torch", "dask", "elmsight.io", "elmsight.elm.estimators.boosting"}
    assert unexpected.intersection(modules) == set()
