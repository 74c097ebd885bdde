import numpy as np
import pytest
from PIL import Image
from recordings import write_rgbd_bag, write_video
from serving import write_frames
from webcam import Webcam

import elmsight as es
from elmsight.cli.following import select_views
from elmsight.cli.options import ReadOptions
from elmsight.core.annotation import compute_iou
from elmsight.detection.selection import find_inner_point
from elmsight.pictures.synthetic import render_scene


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """The path and boxes of a video whose object is replaced by another at 0.8 s."""
    webcam = Webcam()
    faces, others = ([webcam.make_texture(color)] * 4 for color in [(190, 40, 40), (40, 70, 180)])

    def draw_scene(image, index):
        if index < 8:
            return webcam.draw_prism(image, faces, 80 + 15 * index, 120, 4 * index)
        return webcam.draw_prism(image, others, 80, 120)

    frames, boxes = zip(*webcam.record_video(11, draw_scene), strict=True)
    path = tmp_path_factory.mktemp("video") / "clip.mp4"
    return write_video(path, [frame.rgb for frame in frames]), boxes


def test_views_are_whole_frames_with_the_region_of_the_object(video):
    path, boxes = video
    views = list(select_views(es.ObjectRecognizer(), [path], ReadOptions(), boxes[0]))
    assert [round(10 * view.file.time) for view in views] == list(range(8))
    for view, box in zip(views, boxes, strict=False):
        assert compute_iou([view.region.box], [box]).item() > 0.8
        crop = view.file.read().crop(view.region.box)
        np.testing.assert_array_equal(crop.rgb, view.region.frame.rgb)


def test_teach_follows_a_box_and_says_where_it_was_lost(run, video, tmp_path):
    (path, boxes), model = video, tmp_path / "m.elm"
    at = ",".join(map(str, boxes[0]))
    stderr = run("teach", model, "tin", path, "--at", at, "--annotate", tmp_path / "out").err
    assert "clip.mp4 at 0.800 s, after 8 frames" in stderr
    assert len(es.load(model).samples_) == len(list((tmp_path / "out").iterdir())) == 8
    (record, *_) = run("predict", model, path, "--json").records
    assert record["label"] == "tin"
    assert compute_iou([record["box"]], [boxes[0]]).item() > 0.5


@pytest.mark.parametrize(
    ("at", "message"),
    [("5,5", "LEFT,TOP,RIGHT,BOTTOM"), ("320,5", "is outside"), ("0,0,400,50", "must lie within")],
)
def test_invalid_or_ambiguous_target_creates_no_model(run, video, tmp_path, at, message):
    assert message in run("teach", tmp_path / "m.elm", "tin", video[0], "--at", at, status=1).err
    assert not (tmp_path / "m.elm").exists()


def test_point_on_a_plain_object_needs_no_depth(run, tmp_path):
    (directory := tmp_path / "frames").mkdir()
    for index in range(3):
        image = np.full((120, 160, 3), 170, np.uint8)
        image[40:80, 20 + 30 * index : 60 + 30 * index] = (200, 30, 30)
        Image.fromarray(image).save(directory / f"{index}.png")
    stderr = run("teach", tmp_path / "m.elm", "block", directory, "--at", "40,60").err
    assert "has the box 20,40,60,80" in stderr
    assert "through 3 frames" in stderr


@pytest.mark.parametrize(("name", "write"), [("frames", write_frames), ("bag", write_rgbd_bag)])
def test_point_follows_a_detection_while_another_object_takes_its_pixel(run, tmp_path, name, write):
    scenes = [[(0, x, 0, 30), (1, x - 0.2, 0, 0)] for x in np.linspace(0, 0.2, 5)]
    frames = [render_scene(scene, width=256) for scene in scenes]
    path, model = write(tmp_path / name, frames), tmp_path / "m.elm"
    point = find_inner_point(es.find_objects(frames[0])[1])
    views = list(select_views(es.ObjectRecognizer(), [path], ReadOptions(), point))
    expected = [es.find_objects(frame)[1].box for frame in frames]
    np.testing.assert_allclose([view.region.box for view in views], expected, atol=2)
    run("teach", model, "box", path, "--at", "{},{}".format(*point))
    assert es.load(model).locates_
