import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut, lbp_frontal_face_cascade_filename
from skimage.feature import Cascade

from elmsight.detection.faces.cascade import WINDOW_PIXELS, load_cascade, scan_windows

SIDE_PIXELS = 64


@pytest.fixture(scope="module")
def gray():
    """A grayscale image whose face is about the size of the cascade's window."""
    return np.array(
        Image.fromarray(astronaut()[:260, 100:360]).convert("L").resize((SIDE_PIXELS, SIDE_PIXELS))
    )


def scan_image(gray, tilt=0.0, stride=1, max_deficit=0.0):
    """Map the center of each accepted window to its deficit."""
    position_count = (SIDE_PIXELS - WINDOW_PIXELS) // stride + 1
    pose, sides = (SIDE_PIXELS / 2, SIDE_PIXELS / 2, tilt), np.array([float(WINDOW_PIXELS)])
    grids, max_deficits = np.full((1, 2), position_count), np.array([max_deficit])
    windows = scan_windows(load_cascade(), gray, pose, sides, grids, stride, max_deficits)
    return {(round(x), round(y)): deficit for x, y, _, _, deficit in windows}


def test_accepted_windows_match_scikit_image(gray):
    windows = Cascade(lbp_frontal_face_cascade_filename()).detect_multi_scale(
        gray, 2, 1, (24, 24), (25, 25), min_neighbor_number=1, intersection_score_threshold=2
    )
    expected = {(window["c"] + 12, window["r"] + 12) for window in windows}
    assert len(expected) > 3
    assert set(scan_image(gray)) == expected


def test_stride_two_scans_every_second_window(gray):
    dense = scan_image(gray, max_deficit=3.0)
    expected = {(x, y): deficit for (x, y), deficit in dense.items() if x % 2 == y % 2 == 0}
    assert len(expected) > 3
    assert scan_image(gray, stride=2, max_deficit=3.0) == pytest.approx(expected, abs=1e-4)


def test_scan_is_equivariant_to_a_90_degree_rotation(gray):
    rotated = scan_image(np.rot90(gray, -1).copy(), tilt=np.pi / 2)
    assert set(rotated) == {(SIDE_PIXELS - y, x) for x, y in scan_image(gray)}
