from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

from elmsight.core.frame import Frame
from elmsight.core.region import find_most_central
from elmsight.datasets.directory import read_folder
from elmsight.detection.faces.detector import find_faces


@pytest.fixture(scope="module")
def portrait():
    """A public-domain NASA portrait, cropped so that the nose is near (125, 120)."""
    return astronaut()[:260, 100:360]


def detect_boxes(image):
    return [region.box for region in find_faces(Frame(image))]


def test_single_face_has_a_square_crop(portrait):
    (region,) = find_faces(Frame(portrait))
    left, top, right, bottom = region.box
    assert right - left == bottom - top == pytest.approx(105, abs=20)
    assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((125, 120), abs=12)
    assert all(type(edge) is int for edge in region.box)
    np.testing.assert_array_equal(region.frame.rgb, portrait[top:bottom, left:right])


@pytest.mark.parametrize("scale", [0.5, 8])
def test_box_scales_with_the_image(portrait, scale):
    side = int(260 * scale)
    scaled = detect_boxes(Image.fromarray(portrait).resize((side, side)))
    np.testing.assert_allclose(np.divide(scaled, scale), detect_boxes(portrait), atol=4)


@pytest.mark.parametrize("tilt", [-32, -15, 25])
def test_tilted_face_is_cropped_upright(portrait, tilt):
    (upright,) = find_faces(portrait)
    (rotated,) = find_faces(Image.fromarray(portrait).rotate(-tilt, Image.Resampling.BICUBIC))
    assert upright.tilt == 0
    assert rotated.tilt == pytest.approx(tilt, abs=6)
    crops = [Image.fromarray(face.frame.grey).resize((32, 32)) for face in (upright, rotated)]
    assert np.corrcoef(*(np.ravel(crop) for crop in crops))[0, 1] > 0.85


@pytest.mark.parametrize("turns", [1, 3])
def test_photo_on_its_side_gives_the_upright_crop(portrait, turns):
    (upright,) = find_faces(portrait[:, :220])
    (rotated,) = find_faces(np.rot90(portrait[:, :220], turns))
    assert (rotated.tilt + 90 * turns + 180) % 360 == pytest.approx(180, abs=8)
    assert np.corrcoef(rotated.frame.grey.ravel(), upright.frame.grey.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("gains", [(0.3, 0.3, 0.3), (0.55, 0.8, 1), (1, 0.7, 0.3)])
def test_exposure_and_color_cast_do_not_hide_a_face(portrait, gains):
    boxes = detect_boxes((portrait * gains).astype(np.uint8))
    np.testing.assert_allclose(boxes, detect_boxes(portrait), atol=4)


def test_faces_are_sorted_from_left_to_right(portrait):
    first, second = detect_boxes(np.hstack([portrait, portrait]))
    np.testing.assert_allclose(np.subtract(second, first), [260, 0, 260, 0], atol=4)


def test_tightly_cropped_face_is_detected(portrait):
    assert len(detect_boxes(portrait[65:180, 72:178])) == 1


@pytest.mark.parametrize("shape", [(1, 1), (23, 400), (24, 24), (30, 2000), (120, 160)])
def test_blank_and_noise_images_have_no_detections(shape):
    assert (
        detect_boxes(np.zeros(shape)) == detect_boxes(np.random.default_rng(0).random(shape)) == []
    )


def test_concurrent_calls_match_sequential_calls(portrait):
    images = [portrait[::2, shift::2] for shift in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(detect_boxes, images)) == [detect_boxes(image) for image in images]


def test_depth_only_frame_raises():
    with pytest.raises(ValueError, match="depth only"):
        find_faces(Frame(depth=np.ones((50, 50))))


@pytest.mark.parametrize(("name", "step", "min_side"), [("yale", 4, 110), ("orl", 13, 55)])
def test_recall_on_portraits(data, name, step, min_side):
    detected = []
    for files in read_folder(data / name)[0][::step]:
        frame = files.read()
        region = find_most_central(find_faces(frame), frame)
        detected.append(region is not None and min(region.frame.shape) > min_side)
    assert np.mean(detected) >= 0.9


@pytest.mark.parametrize("tilt", [0, 25, -25])
def test_recall_on_lfw(data, tilt):
    detected = []
    for path in sorted(data.glob("lfw/*/01.jpg")):
        faces = find_faces(Image.open(path).rotate(-tilt, Image.Resampling.BILINEAR))
        centers = [np.add(face.box[:2], face.box[2:]) / 2 for face in faces]
        detected.append(any(np.abs(center - 125).max() < 25 for center in centers))
    assert np.mean(detected) >= 0.9


def test_clear_face_is_found_in_any_hue():
    photo = astronaut()[:256, 100:356]
    (expected,), (actual,) = find_faces(photo), find_faces(photo[..., ::-1])
    np.testing.assert_allclose(actual.box, expected.box, atol=8)
