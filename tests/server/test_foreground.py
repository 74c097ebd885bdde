import numpy as np
import pytest
from webcam import Webcam

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.server.foreground import EmptyScene, NoObjectError


@pytest.fixture
def webcam():
    return Webcam()


@pytest.fixture
def empty_scene(webcam):
    return EmptyScene(take_photo(webcam, lambda image: None)[0])


def take_photo(webcam, draw_scene, gain=1.0):
    ((frame, box),) = webcam.record_video(1, lambda image, _: draw_scene(image))
    return es.Frame((gain * frame.rgb).clip(0, 255).astype(np.uint8)), box


@pytest.mark.parametrize("gain", [0.75, 1.0, 1.25])
@pytest.mark.parametrize("drawn_box", [None, (110, 50, 210, 152)])
def test_held_object_is_found_without_its_arm(webcam, empty_scene, gain, drawn_box):
    def draw_held_object(image):
        webcam.draw_hand(image, 160, 145)
        return webcam.draw_prism(image, [webcam.make_texture((40, 70, 190))] * 4, 160, 105)

    frame, box = take_photo(webcam, draw_held_object, gain)
    assert compute_iou(empty_scene.find_object(frame, drawn_box, []), box) > 0.7


@pytest.mark.parametrize("drawn_box", [None, (110, 50, 210, 152)])
def test_change_of_exposure_is_no_object(webcam, empty_scene, drawn_box):
    with pytest.raises(NoObjectError, match="empty"):
        empty_scene.find_object(take_photo(webcam, lambda image: None, 1.3)[0], drawn_box, [])


def test_of_two_objects_only_an_unknown_one_is_chosen(webcam, empty_scene):
    def draw_discs(image):
        return [webcam.draw_disc(image, (250, 20, 20), x, 120, 30) for x in (100, 220)]

    frame, (left, right) = take_photo(webcam, draw_discs)
    with pytest.raises(NoObjectError, match="alone in the middle"):
        empty_scene.find_object(frame, None, [])
    assert compute_iou(empty_scene.find_object(frame, None, [left]), right) > 0.85


def test_moved_camera_needs_a_box(empty_scene):
    with pytest.raises(NoObjectError, match="raw a box"):
        empty_scene.find_object(take_photo(Webcam(seed=1), lambda image: None)[0], None, [])
