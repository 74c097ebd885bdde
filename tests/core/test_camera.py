import numpy as np
import pytest

from elmsight.core.frame import Frame
from elmsight.detection.tabletop.detector import find_objects


def make_wall(width, height, **camera):
    return Frame(depth=np.ones((height, width)), **camera)


@pytest.mark.parametrize("width", [320, 640, 1280])
def test_crop_geometry_is_independent_of_resolution(width):
    scene = make_wall(width, width * 3 // 4)
    crop = scene.crop(np.array([4, 2, 8, 6]) * width // 16).crop((0, 0, width // 8, width))
    x_rays, y_rays = crop.camera.compute_rays(crop.shape)
    assert crop.intrinsics is None
    assert crop.shape[1] / crop.camera.fx == pytest.approx(80 / 570.3)
    assert (x_rays[0], y_rays[0]) == pytest.approx((-160 / 570.3, -160 / 570.3))


@pytest.mark.parametrize("size", [(80, 75), (160, 120), (350, 210)])
def test_small_image_has_the_kinect_focal_length(size):
    assert make_wall(*size).camera == (570.3, 570.3, size[0] / 2, size[1] / 2)


def test_scene_defaults_to_the_kinect_field_of_view():
    assert make_wall(160, 120).to_scene().camera.fx == pytest.approx(570.3 / 4)
    assert make_wall(640, 480).crop((0, 0, 160, 120)).to_scene().camera == (570.3, 570.3, 320, 240)
    assert make_wall(160, 120, intrinsics=(9, 8, 7, 6)).to_scene().camera == (9, 8, 7, 6)


@pytest.mark.parametrize("width", [200, 640, 1280])
def test_detected_object_has_its_true_width(width):
    """A 10 cm block, 10 cm high, viewed from 1 m directly above a table."""
    height, half = width * 3 // 4, round(0.05 / 0.9 * 570.3 * width / 640)
    depth = np.ones((height, width))
    depth[height // 2 - half : height // 2 + half, width // 2 - half : width // 2 + half] = 0.9
    (found,) = find_objects(Frame(depth=depth))
    columns = np.count_nonzero(found.frame.mask.any(axis=0))
    assert 0.9 * columns / found.frame.camera.fx == pytest.approx(0.1, rel=0.1)


def test_focal_length_that_depends_on_the_shape_is_reported(recwarn):
    make_wall(80, 75).crop((0, 0, 9, 9))
    make_wall(1280, 720, intrinsics=(9, 8, 7, 6)).to_scene()
    Frame(np.zeros((720, 1280), np.uint8)).crop((0, 0, 9, 9))
    assert not recwarn
    for measure in (make_wall(640, 480).to_scene, lambda: make_wall(1280, 720).camera):
        with pytest.warns(UserWarning, match="assume a Kinect's field of view.*--intrinsics"):
            measure()
