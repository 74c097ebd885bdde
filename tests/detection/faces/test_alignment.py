import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut
from skimage.transform import SimilarityTransform

from elmsight.detection.faces.alignment import align_face, warp_square

LANDMARKS = np.array([[204, 101], [247, 103], [224, 127], [203, 143], [243, 146]], float)


def test_a_rotated_and_enlarged_face_gives_the_same_crop():
    photo = Image.fromarray(astronaut()[:256, 96:352])
    upright, tilt = align_face(photo, points := LANDMARKS - (96, 0))
    enlarged = photo.resize((1280, 1280), Image.Resampling.BICUBIC).rotate(-30)
    points = SimilarityTransform(scale=5, rotation=np.radians(30))(points + 0.5 - 128) + 640 - 0.5
    crop, rotated_tilt = align_face(enlarged, points)
    assert rotated_tilt == pytest.approx(tilt + 30)
    assert np.abs(crop - upright.astype(int)).mean() < 3


def test_downscaling_does_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (400, 200))
    crop = warp_square(Image.fromarray(stripes), 20.5 + 20.5j, 6, 50)
    np.testing.assert_allclose(crop, 127.5, atol=1)


@pytest.mark.parametrize("step", [1, 4])
def test_pixels_outside_the_image_are_black(step):
    image = Image.new("L", (40, 40), 200)
    crop = warp_square(image, -5 * step, step, 10)
    np.testing.assert_array_equal(crop, np.tile([0] * 5 + [200] * 5, (10, 1)))
    assert not warp_square(image, 100 - 100j, step, 10).any()
