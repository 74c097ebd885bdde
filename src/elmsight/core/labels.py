"""The one rule for labels, shared by the library, the command and the HTTP API.

A label is a 64-bit integer, or a string of 1 to 255 characters. A model's labels are all of one
type, and no two differ only in letter case, spacing or invisible characters.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

Label: TypeAlias = str | int

MAX_LABEL_LENGTH = 255  # characters, so that any directory name is a valid label


def normalize_label(label: Any) -> Label:
    """Return an integral number as `int`, and a string in NFC without surrounding whitespace.

    >>> normalize_label(3.0), normalize_label(" cafe\u0301 ") == "caf\u00e9"
    (3, True)
    """
    is_number = isinstance(label, Real | np.bool_)
    if is_number and -(2**63) < label + 0 < 2**63 and float(label).is_integer():
        return int(label)
    if not isinstance(label, str):
        raise ValueError(f"Unknown label type: {label!r} is not a string or a 64-bit integer.")
    text = unicodedata.normalize("NFC", str(label)).strip()
    if not fold_label(text):
        raise ValueError(f"The label {text!r} is empty; give the class a name.")
    if len(text) > MAX_LABEL_LENGTH:
        raise ValueError(
            f"The label {text[:20]!r}... has {len(text)} characters; use at most "
            f"{MAX_LABEL_LENGTH}."
        )
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError(f"The label {text!r} is not valid UTF-8 text; rename it.")
    return text


def resolve_labels(labels: Iterable[Any], classes: Iterable[Label] = ()) -> list[Label]:
    """Map each label to the one of `classes` that it denotes, or else to its normalized form."""
    known = {label: label for label in classes}  # as stored, whether normalized or not
    by_key = {fold_label(label): label for label in known}

    def resolve_new_label(label: object) -> Label:
        label = normalize_label(label)
        first = next(iter(by_key.values()), label)
        if isinstance(label, str) != isinstance(first, str):
            raise ValueError(
                f"The labels {first!r} and {label!r} mix string and number; labels must be all "
                "strings or all integers."
            )
        match = known.get(label, by_key.setdefault(fold_label(label), label))
        if normalize_label(match) != label:
            raise ValueError(
                f"The labels {match!r} and {label!r} differ only in letter case or spacing; use "
                f"{match!r} for the same class, or a distinct label for another."
            )
        return match

    resolved = []
    for label in labels:
        if not isinstance(label, Hashable) or label not in known:
            known[label] = resolve_new_label(label)
        resolved.append(known[label])
    return resolved


def find_class_index(classes: list[Label], label: object) -> int:
    """Return the index in `classes` of the class that `label` denotes."""
    (resolved,) = resolve_labels([label], classes)
    if resolved not in classes:
        raise ValueError(
            f"The model has no class {label!r}; `elmsight info` or `classes_` lists its classes."
        )
    return classes.index(resolved)


def parse_label(text: str, classes: Iterable[Label], replaced: Label | None = None) -> Label:
    """Resolve text that a user typed among `classes`, of which `replaced` is being renamed.

    >>> parse_label("7", [3, 5]), parse_label("7", ["mug"]), parse_label("7", [])
    (7, '7', '7')
    """
    known = np.asarray(list(classes), object).tolist()
    is_number = known and not isinstance(known[0], str) and re.fullmatch(r"\s*-?\d+\s*", text)
    others = [label for label in known if label != replaced]
    return resolve_labels([int(text) if is_number else text], others)[0]


def format_label(label: Label | None) -> str:
    """Format a label for display. None is ``unknown``, so a class of that name is quoted."""
    if label is None:
        return "unknown"
    return f'"{label}"' if str(label).strip().lower() == "unknown" else str(label)


def fold_label(label: Label) -> Label:
    """Return a key under which labels that look alike are equal."""
    if not isinstance(label, str):
        return label
    text = unicodedata.normalize("NFC", label).casefold()
    return " ".join("".join(c for c in text if unicodedata.category(c) != "Cf").split())
