import numpy as np
import pytest

from elmsight.core.annotation import Annotation, compute_iou


def test_label_and_box_are_normalized():
    annotation = Annotation(" mug ", np.array([0.4, 1.5, 10.6, 1.7], np.float32), ignore=np.True_)
    assert vars(annotation) == {"label": "mug", "box": (0, 2, 11, 3), "ignore": True}
    assert {type(edge) for edge in annotation.box} == {int}
    assert len({annotation, Annotation("mug", (0, 2, 11, 3), ignore=True)}) == 1


@pytest.mark.parametrize(
    "box", [None, 4, "1234", (1, 2, 3), (0, 0, np.nan, 1), (0, 0, np.inf, 1), (0, 0, "1", 1)]
)
def test_box_must_be_four_finite_numbers(box):
    with pytest.raises(ValueError, match="four finite numbers"):
        Annotation("mug", box)


@pytest.mark.parametrize("box", [(5, 0, 5, 9), (0, 9, 5, 2)])
def test_box_must_have_area(box):
    with pytest.raises(ValueError, match="has no area"):
        Annotation("mug", box)


def test_label_follows_the_label_rule():
    with pytest.raises(ValueError, match="is empty"):
        Annotation(" ", (0, 0, 1, 1))


def test_iou_equals_that_of_pixel_sets():
    boxes = np.sort(np.random.default_rng(0).integers(0, 9, (30, 2, 2)), axis=1).reshape(-1, 4)
    pixels = [{(x, y) for x in range(b[0], b[2]) for y in range(b[1], b[3])} for b in boxes]
    expected = [[len(a & b) / max(len(a | b), 1) for b in pixels[10:]] for a in pixels[:10]]
    np.testing.assert_allclose(compute_iou(boxes[:10], boxes[10:]), expected)
    assert compute_iou([], boxes).shape == (0, 30)
    assert compute_iou(boxes, []).shape == (30, 0)
