import numpy as np
import pytest

from elmsight.core.labels import find_class_index, normalize_label, parse_label, resolve_labels


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (" mug\u00a0\n", "mug"),
        ("cafe\u0301", "caf\u00e9"),
        (np.str_("x" * 255), "x" * 255),
        (3.0, 3),
        (np.float32(-2), -2),
        (np.uint8(7), 7),
        (np.True_, 1),
        (2**63 - 1, 2**63 - 1),
    ],
)
def test_normal_forms(label, expected):
    assert (normalize_label(label), type(normalize_label(label))) == (expected, type(expected))


@pytest.mark.parametrize(
    ("label", "message"),
    [
        *((blank, "is empty") for blank in ("", " \t", "\ufeff")),
        ("x" * 256, "256 characters"),
        *((text, "UTF-8") for text in ("caf\udce9", "mug\0")),
        *(
            (value, "label type")
            for value in (0.5, np.nan, np.inf, 2**63, 10**400, None, b"mug", ["mug"])
        ),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_invalid_labels(label, message):
    with pytest.raises(ValueError, match=message):
        resolve_labels([label])


@pytest.mark.parametrize("variant", ["Red mug", "red  mug", "\ufeffred mug", "red\u00a0mug"])
def test_a_label_that_only_looks_different_names_both(variant):
    for labels, classes in (([variant], ["red mug"]), (["red mug", variant], [])):
        with pytest.raises(ValueError, match="differ only") as error:
            resolve_labels(labels, classes)
        assert f"'red mug' and {variant!r}" in str(error.value)


def test_labels_saved_by_an_earlier_release_stay_reachable():
    classes = ["A", "a", "cafe\u0301", "mug ", "", "x" * 300]
    assert resolve_labels(classes, classes) == classes
    assert resolve_labels(["caf\u00e9", "mug", "a "], classes) == ["cafe\u0301", "mug ", "a"]
    assert find_class_index([1.0, 2.0], 2) == 1


def test_text_takes_the_type_of_the_classes():
    assert [parse_label(" -7", classes) for classes in (np.array([1]), ["a"], [])] == [
        -7,
        "-7",
        "-7",
    ]
    with pytest.raises(ValueError, match="all strings or all integers"):
        parse_label("7.5", [1])
