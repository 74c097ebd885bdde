"""Convert objects to records and back, by a table of each type's stored fields.

A record is a dict of plain data with its type's name under ``"type"``. Only the table ties these
stored names to Python's, so a class or an attribute is renamed by editing its row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator

from elmsight.persistence.document import Data

Sizes: TypeAlias = dict[str, int]  # the length of each named axis, within one record

# The methods for which scikit-learn's `set_fit_request` and the like can exist.
_ROUTED_METHODS = ("fit", "partial_fit", "predict", "predict_proba", "decision_function", "score")


class UnregisteredTypeError(ValueError):
    """A valid file names a type that user code has to define."""


@dataclass(frozen=True, kw_only=True)
class Field:
    """One stored value. A subclass says what kind; this base takes any plain data, as a parameter.

    Parameters
    ----------
    at : str
        The attribute that holds it, if that is not the stored name.
    null : bool
        It may be None.
    optional : bool
        It may be absent, from the object and from the record. A field added to a format must be.
    resumable : bool
        It is None, unless the model is saved with ``resumable=True``.
    get, put : functions
        From the object to the value, and from the value to the attribute, where they differ.
    """

    at: str | None = None
    null: bool = False
    optional: bool = False
    resumable: bool = False
    get: Callable[[Any], Any] | None = None
    put: Callable[[Any], Any] | None = None

    def dump_value(self, value: Any, schema: "Schema") -> Data:
        return value

    def build_value(self, data: Data, schema: "Schema", sizes: Sizes) -> Any:
        return data


@dataclass(frozen=True)
class Seed(Field):
    """A `random_state`. A live generator is stored as None."""

    def dump_value(self, value: Any, schema: "Schema") -> Data:
        return None if isinstance(value, np.random.RandomState | np.random.Generator) else value


@dataclass(frozen=True)
class Scalar(Field):
    """A bool, int, float or str."""

    kind: type

    def dump_value(self, value: Any, schema: "Schema") -> Data:
        return self.kind(value)

    def build_value(self, data: Data, schema: "Schema", sizes: Sizes) -> Any:
        _check_condition(type(data) is self.kind or (self.kind, type(data)) == (float, int), self)
        return self.kind(data)


@dataclass(frozen=True)
class Choice(Field):
    """One of some strings, given as ``"this or that"``."""

    options: str

    def build_value(self, data: Data, schema: "Schema", sizes: Sizes) -> Any:
        _check_condition(isinstance(data, str) and data in self.options.split(" or "), self)
        return data


@dataclass(frozen=True)
class Tensor(Field):
    """An array of shape ``"rows x columns"``, or ``"rows x ..."`` for any further axes.

    Axes of one name agree throughout a record. `kinds` are NumPy's letters for the types allowed.
    """

    shape: str
    kinds: str = "biuf"
    sparse: bool = False

    def build_value(self, data: Data, schema: "Schema", sizes: Sizes) -> Any:
        is_array = isinstance(data, np.ndarray) or (self.sparse and sparse.issparse(data))
        _check_condition(is_array, self)
        axes = self.shape.removesuffix(" x ...").split(" x ")
        shape = data.shape[: len(axes)] if self.shape.endswith("...") else data.shape
        _check_condition(data.dtype.kind in self.kinds and len(shape) == len(axes), self)
        for axis, length in zip(axes, shape, strict=True):
            expected_length = sizes.setdefault(axis, int(axis) if axis.isdigit() else length)
            _check_condition(length == expected_length, self)
        return data


@dataclass(frozen=True)
class Labels(Tensor):
    """An array of strings or numbers."""

    kinds: str = "biufUO"


@dataclass(frozen=True)
class Record(Field):
    """A record of one of some types, given as ``"this or that"``."""

    types: str

    def dump_value(self, value: Any, schema: "Schema") -> Data:
        return schema.dump_object(value)

    def build_value(self, data: Data, schema: "Schema", sizes: Sizes) -> Any:
        _check_condition(isinstance(data, dict) and data["type"] in self.types.split(" or "), self)
        return schema.build_object(data)


@dataclass(frozen=True)
class Items(Field):
    """A list of `item`, which Python holds as a tuple."""

    item: Field

    def dump_value(self, value: Any, schema: "Schema") -> Data:
        return [self.item.dump_value(item, schema) for item in value]

    def build_value(self, data: Data, schema: "Schema", sizes: Sizes) -> Any:
        _check_condition(isinstance(data, list | tuple), self)
        return tuple(self.item.build_value(item, schema, {}) for item in data)


@dataclass(frozen=True)
class Named(Field):
    """A dict from names to `item`, in order."""

    item: Field

    def dump_value(self, value: Any, schema: "Schema") -> Data:
        return {name: self.item.dump_value(item, schema) for name, item in value.items()}

    def build_value(self, data: Data, schema: "Schema", sizes: Sizes) -> Any:
        _check_condition(isinstance(data, dict) and all(isinstance(key, str) for key in data), self)
        return {name: self.item.build_value(item, schema, {}) for name, item in data.items()}


@dataclass(frozen=True)
class Type:
    """A key of the table, whose value holds the type's fields by their stored names.

    Parameters
    ----------
    name : str
        What files call the type.
    python : str
        ``"package.module.Class"`` within elmsight, imported when a file first needs it. An
        estimator is given its attributes after construction; any other class takes keywords.
    check : function
        Whether a built object is consistent, beyond what the fields can express.
    """

    name: str
    python: str
    check: Callable[[Any], object] = lambda _: True


@dataclass(frozen=True)
class Schema:
    """A table of types. Its methods raise `ValueError` or `KeyError` for an unknown one."""

    table: dict[Type, dict[str, Field]]
    resumable: bool = False

    @cached_property
    def types(self) -> dict[str, Type]:
        return {row.name: row for row in self.table}

    def dump_object(self, value: object) -> dict[str, Data]:
        """The record of an object."""
        row = self._find_row(type(value))
        record: dict[str, Data] = {"type": row.name}
        for name, field in self.table[row].items():
            if field.resumable and not self.resumable:
                record[name] = None
            elif not field.optional or hasattr(value, field.at or name):
                part = field.get(value) if field.get else getattr(value, field.at or name)
                record[name] = None if part is None else field.dump_value(part, self)
        if isinstance(value, BaseEstimator):
            record |= _get_scikit_learn_settings(value)
        return record

    def build_object(self, record: dict[str, Data]) -> object:
        """The object of a record, every field of which is checked."""
        row, sizes = self.types[record["type"]], Sizes()
        attributes = {}
        for name, field in self.table[row].items():
            if name in record or not field.optional:
                part = record[name]
                if part is not None or not (field.null or field.resumable):
                    part = field.build_value(part, self, sizes)
                attributes[field.at or name] = field.put(part) if field.put else part
        unknown = record.keys() - {"type", "output", "metadata_requests", *self.table[row]}
        _check_condition(not unknown, f"no {unknown} in {row.name}")
        module, _, name = row.python.rpartition(".")
        kind = getattr(import_module(f"elmsight.{module}"), name)
        if issubclass(kind, BaseEstimator):
            built = kind()
            vars(built).update(attributes)
            _restore_scikit_learn_settings(built, record)
        else:
            built = kind(**attributes)
        _check_condition(row.check(built), f"a {row.name} that is consistent")
        return built

    def _find_row(self, kind: type) -> Type:
        for row in self.table:
            if f"elmsight.{row.python}" == f"{kind.__module__}.{kind.__qualname__}":
                return row
        raise ValueError(
            f"A model file cannot hold a {kind.__name__}; save one of elmsight's estimators."
        )


def _check_condition(condition: object, expected: object) -> None:
    if not condition:
        raise ValueError(f"expected {expected}")


def _get_scikit_learn_settings(estimator: BaseEstimator) -> dict[str, Data]:
    """The arguments given to `set_output` and the `set_*_request` methods, if any."""
    routing, requests = estimator.get_metadata_routing(), {}
    for method in _ROUTED_METHODS:
        aliases = getattr(routing, method).requests
        if given := {name: alias for name, alias in aliases.items() if alias is not None}:
            requests[method] = given
    output = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    settings = {"output": output, "metadata_requests": requests}
    return {name: value for name, value in settings.items() if value}


def _restore_scikit_learn_settings(estimator: BaseEstimator, record: dict[str, Data]) -> None:
    if "output" in record:
        estimator.set_output(transform=record["output"])
    for method, requests in record.get("metadata_requests", {}).items():
        with config_context(enable_metadata_routing=True):
            getattr(estimator, f"set_{method}_request")(**requests)
