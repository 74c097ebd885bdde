import numpy as np
import pytest

from elmsight.tracking.segmentation import grow_box


def draw_blocks(*blocks, scale=1):
    image = np.random.default_rng(0).normal(170, 3, (240 * scale, 320 * scale, 3))
    for box, color in blocks:
        left, top, right, bottom = scale * np.array(box)
        image[top:bottom, left:right] = color
    return image.astype(np.uint8)


@pytest.mark.parametrize("scale", [1, 3])
def test_box_of_a_plain_object_includes_its_marks(scale):
    box = (100, 60, 180, 170)
    image = draw_blocks((box, (200, 30, 30)), ((130, 100, 150, 120), 255), scale=scale)
    actual = grow_box(image, 110 * scale, 80 * scale)
    np.testing.assert_allclose(actual, scale * np.array(box), atol=3 * scale)


@pytest.mark.parametrize(
    "point", [(20, 20), (319, 239), (110, 80), (140, 110)], ids=["wall", "corner", "pair", "mark"]
)
def test_ambiguous_point_gives_no_box(point):
    blocks = ((100, 60, 180, 170), (200, 30, 30)), ((180, 60, 260, 170), (30, 30, 200))
    assert grow_box(draw_blocks(*blocks, ((125, 95, 155, 125), 255)), *point) is None
