import numpy as np
import pytest

from elmsight import Frame, Region, find_faces, read_frame
from elmsight.core.region import find_most_central
from elmsight.detection.selection import find_clearly_central, find_inner_point, find_region_at

FRAME = Frame(np.zeros((300, 400)))


def make_square_region(x, y, side):
    return Region((x - side // 2, y - side // 2, x + side // 2, y + side // 2), FRAME)


def test_most_central_region_is_selected():
    regions = [
        make_square_region(100, 100, 200),
        make_square_region(210, 150, 10),
        make_square_region(200, 280, 20),
    ]
    assert find_most_central(regions, FRAME) is regions[1]
    assert find_most_central([], FRAME) is None


@pytest.mark.parametrize(
    ("first", "others", "is_unambiguous"),
    [
        ((60, 60, 40), [], True),
        ((200, 150, 80), [(40, 150, 80), (360, 60, 60)], True),
        ((200, 150, 80), [(260, 150, 16)], True),
        ((160, 150, 60), [(245, 150, 60)], False),
        ((200, 150, 50), [(280, 130, 110)], False),
        ((200, 150, 50), [(100, 150, 50), (300, 150, 50), (200, 50, 50)], False),
    ],
)
def test_central_region_is_selected_only_if_unambiguous(first, others, is_unambiguous):
    regions = [make_square_region(*square) for square in (first, *others)]
    assert find_clearly_central(regions, FRAME) is (regions[0] if is_unambiguous else None)


def test_point_selects_by_mask_within_a_tolerance():
    ring, core = np.zeros((2, 300, 400), bool)
    ring[100:200, 100:200], core[130:170, 130:170] = True, True
    regions = [
        Region((100, 100, 200, 200), FRAME, ring & ~core),
        Region((130, 130, 170, 170), FRAME, core),
        make_square_region(300, 50, 40),
    ]
    points = [(110, 150), (150, 150), (202, 150), (300, 50), (220, 150), (-5, 900)]
    expected = [regions[0], regions[1], regions[0], regions[2], None, None]
    assert [find_region_at(regions, FRAME, x, y) for x, y in points] == expected
    assert [
        find_region_at(regions, FRAME, *find_inner_point(region)) for region in regions
    ] == regions


def test_lfw_subject_is_clearly_central(data):
    frames = [read_frame(path) for path in data.glob("lfw/*/02.jpg")]
    assert np.mean([bool(find_clearly_central(find_faces(f), f)) for f in frames]) >= 0.93
