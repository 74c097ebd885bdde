import numpy as np
import pytest
from webcam import Webcam

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.core.region import crop_region
from elmsight.pictures.synthetic import render_scene
from elmsight.tracking.follower import Follower, find_overlapping_region

RED, BLUE, YELLOW, GREEN = (190, 40, 40), (40, 70, 180), (220, 200, 60), (40, 140, 70)


@pytest.fixture
def webcam():
    return Webcam(seed=7)


def make_faces(webcam, color=RED, **options):
    return [webcam.make_texture(color, **options) for _ in range(4)]


def measure_iou(region, box):
    return 0 if box is None else compute_iou([region.box], [box]).item()


def follow_video(video):
    """Return the IoU of each region after the first frame with the true box, and the follower."""
    frame, box = next(video)
    follower = Follower(frame, crop_region(frame, box))
    pairs = [(follower.update(frame), box) for frame, box in video]
    return [measure_iou(region, box) for region, box in pairs if region], follower


@pytest.mark.parametrize("colors", [[RED] * 4, [RED, BLUE, YELLOW, GREEN]])
def test_hand_held_object_is_followed_through_a_full_rotation(webcam, colors):
    faces = [webcam.make_texture(color) for color in colors]

    def draw_scene(image, index):
        x, y = 160 + 60 * np.sin(index / 15), 115 + 20 * np.sin(index / 9)
        scale = 1 + 0.25 * np.sin(index / 20)
        box = webcam.draw_prism(image, faces, x, y, 4 * index, scale * np.array([60, 80, 35]))
        webcam.draw_hand(image, x + 5, y + 45 * scale)
        return box

    ious, _ = follow_video(webcam.record_video(91, draw_scene))
    assert len(ious) == 90
    assert min(ious) > 0.5


@pytest.mark.parametrize("difference", ["texture", "shape"])
def test_replacement_of_the_same_color_and_position_is_not_followed(webcam, difference):
    faces = make_faces(webcam, patch_count=12 if difference == "texture" else 0)
    other_faces = make_faces(webcam)

    def draw_scene(image, index):
        if index < 4:
            return webcam.draw_prism(image, faces, 160, 120, size=(70, 70, 40))
        if difference == "texture":
            webcam.draw_prism(image, other_faces, 160, 120, size=(70, 70, 40))
        else:
            webcam.draw_disc(image, RED, 160, 120, 38)
        return None

    assert len(follow_video(webcam.record_video(7, draw_scene))[0]) == 3


def test_lost_object_is_not_found_again(webcam):
    faces = make_faces(webcam)

    def draw_scene(image, index):
        return None if index == 3 else webcam.draw_prism(image, faces, 160, 120)

    assert len(follow_video(webcam.record_video(7, draw_scene))[0]) == 2


def test_identical_neighbor_is_not_followed_when_the_object_disappears(webcam):
    faces = make_faces(webcam)

    def draw_scene(image, index):
        webcam.draw_prism(image, faces, 220, 120)
        return webcam.draw_prism(image, faces, 90 + 5 * index, 120) if index < 6 else None

    ious, follower = follow_video(webcam.record_video(9, draw_scene))
    assert len(ious) == 5
    assert min(ious) > 0.8
    assert follower.lost_reason == "the best match is another object"


@pytest.mark.parametrize("color", [RED, BLUE])
def test_passing_occluder_is_not_followed(webcam, color):
    faces, occluder_faces = make_faces(webcam), make_faces(webcam, color)

    def draw_scene(image, index):
        box, x = webcam.draw_prism(image, faces, 160, 120), 50 + 3 * index
        webcam.draw_prism(image, occluder_faces, x, 120, size=(80, 100, 40))
        return box if x < 150 else None

    ious, follower = follow_video(webcam.record_video(45, draw_scene))
    assert follower.lost_reason
    assert len(ious) > 15
    assert min(ious) > 0.2


def test_object_that_leaves_the_frame_is_lost(webcam):
    faces = make_faces(webcam)

    def draw_scene(image, index):
        left, top, right, bottom = webcam.draw_prism(image, faces, 240 + 8 * index, 120)
        return (left, top, min(right, 320), bottom) if left < 320 else None

    ious, follower = follow_video(webcam.record_video(18, draw_scene))
    assert follower.lost_reason
    assert len(ious) >= 8
    assert min(ious) > 0.7


@pytest.mark.parametrize("box", [(0, 0, 320, 240), (0, 0, 8, 8), (0, 100, 320, 108)])
def test_extreme_boxes_and_a_change_of_frame_size_are_handled(webcam, box):
    ((frame, _),) = webcam.record_video(1, lambda image, index: None)
    follower = Follower(frame, crop_region(frame, box))
    assert measure_iou(follower.update(frame), box) > 0.3
    assert follower.update(frame.crop((0, 0, 100, 100))) is None
    assert follower.lost_reason == "the frame size changed"


@pytest.mark.parametrize("has_color", [True, False])
def test_detections_give_the_region_and_a_missed_one_does_not_end_the_track(has_color):
    frames = [
        render_scene([(0, -0.15 + 0.02 * step, 0, 30 + 4 * step), (1, 0.15, 0, 0)], width=256)
        for step in range(4)
    ]
    frames = frames if has_color else [es.Frame(depth=frame.depth) for frame in frames]
    regions = [es.find_objects(frame) for frame in frames]
    follower = Follower(frames[0], regions[0][0])
    assert follower.update(frames[1], regions[1]) is regions[1][0]
    assert follower.update(frames[2], regions[2][1:]) is None
    assert follower.update(frames[3], regions[3]) is regions[3][0]


@pytest.mark.parametrize("direction", [1, -1], ids=["forward", "backward"])
@pytest.mark.parametrize("has_depth", [True, False], ids=["depth", "color"])
def test_every_view_of_a_real_walk_overlaps_the_labeled_box(walk, has_depth, direction):
    """Start from each labeled object of every fourth frame."""
    ious, possible_count = [], 0
    for start in range(1, len(walk), 4):
        (first_frame, first_regions, first_boxes), *steps = walk[start::direction]
        for name, box in first_boxes.items():
            first = crop_region(first_frame, box)
            if has_depth and not (first := find_overlapping_region(first_regions, box)):
                continue
            follower, is_visible = Follower(first_frame, first), True
            for frame, regions, boxes in steps:
                is_visible = is_visible and name in boxes
                possible_count += is_visible
                if region := follower.update(frame, regions if has_depth else None):
                    ious.append(measure_iou(region, boxes.get(name)))
                    assert ious[-1] > 0.15, (name, start, frame.name)
    print(f"{len(ious)} of {possible_count} views, IoU {np.mean(ious):.2f}, min {min(ious):.2f}")
    assert len(ious) > 0.4 * possible_count
