import numpy as np
import pytest
from color_scenes import (
    TEST_SOLIDS,
    assert_found,
    get_dense_model,
    render_annotated,
    render_training_scenes,
)
from PIL import Image

import elmsight as es
from elmsight.pictures.synthetic import render_scene
from elmsight.server.editor import Editor
from elmsight.server.session import TrackingSession
from elmsight.server.training_batch import TrainingBatch, View


@pytest.fixture
def model():
    return get_dense_model()


def list_results(model):
    scene, _ = render_annotated(*TEST_SOLIDS)
    return np.array([[*each.box, each.confidence] for each in model.locate(scene, threshold=0)])


@pytest.mark.parametrize("solids", [TEST_SOLIDS, ((1, -0.15, 0, 0), (1, 0.15, 0.1, 50))])
def test_objects_are_found_at_new_positions(model, solids):
    scene, annotations = render_annotated(*solids)
    assert model.detector_ == "dense"
    assert_found(model.locate(scene), annotations)


def paste_balls(boxes):
    """Return the empty table with the taught ball drawn in each box, and the annotations."""
    frame = render_scene([(1, 0, 0, 0)], width=320)
    (region,) = es.find_objects(frame)
    ball = Image.fromarray(np.dstack([frame.rgb, 255 * region.mask.astype(np.uint8)]))
    scene = Image.fromarray(render_scene([(1, 9, 0, 0)], width=320).rgb)
    for left, top, right, bottom in boxes:
        view = ball.crop(region.box).resize((right - left, bottom - top))
        scene.paste(view, (left, top), view)
    return scene, [es.Annotation("ball", box) for box in sorted(boxes)]


def get_taught_side():
    left, _, right, _ = render_annotated((1, 0, 0, 10))[1][0].box
    return right - left


@pytest.mark.parametrize("scale", [0.55, 1.9])
def test_object_is_found_from_half_to_twice_its_size(model, scale):
    side = round(scale * get_taught_side())
    scene, annotations = paste_balls([(60, 110, 60 + side, 110 + side)])
    assert_found(model.locate(scene), annotations)


def test_touching_objects_of_one_class_get_a_box_each(model):
    side = get_taught_side()
    scene, annotations = paste_balls([(x, 120, x + side, 120 + side) for x in (90, 90 + side - 1)])
    assert_found(model.locate(scene), annotations)


def test_more_objects_than_the_minimum_number_of_regions_are_found(model):
    side = get_taught_side()
    corners = [(10 + 62 * i + row, 80 + 52 * row) for i in range(4) for row in range(3)]
    scene, annotations = paste_balls([(x, y, x + side, y + side) for x, y in corners])
    assert_found(model.locate(scene, threshold=0.3), annotations)


def test_partly_hidden_object_is_found(model):
    side = get_taught_side()
    scene, annotations = paste_balls([(100, 120, 100 + side, 120 + side)])
    scene.paste((120, 120, 120), (90, 110, 100 + side // 5, 200))
    assert_found(model.locate(scene), annotations)


def test_crop_taught_as_background_loses_its_label(model):
    scene, annotations = render_annotated(*TEST_SOLIDS)
    lookalike = es.Frame((render_annotated((1, 0.1, 0, 0))[0].rgb * (0.7, 1, 1)).astype(np.uint8))
    (sighting,) = model.locate(lookalike, threshold=0.4)
    model.teach([lookalike.crop(sighting.box)], None)
    assert model.locate(lookalike, threshold=0.4) == []
    assert_found(model.locate(scene), annotations)


def test_boxes_are_in_the_pixels_of_a_larger_image(model):
    scene, annotations = render_annotated(*TEST_SOLIDS)
    expected = [es.Annotation(each.label, np.multiply(each.box, 3)) for each in annotations]
    assert_found(model.locate(Image.fromarray(scene.rgb).resize((960, 720))), expected)


def test_untaught_object_and_empty_table_get_no_label(model):
    scene, _ = render_annotated((2, 0, 0, 0))
    for image in (scene, scene.rgb[:, :100], np.zeros((1, 1, 3), np.uint8)):
        sightings = model.locate(image)
        assert sightings == []
        assert "taught" in sightings.reason
    assert model.identify(scene.rgb[100:180, :80])[0].label is None


def test_depth_goes_to_the_tabletop_detector_unless_dense_is_chosen(model):
    frame = render_scene(TEST_SOLIDS, width=320)
    assert all(each.position for each in model.locate(frame))
    scenes = [render_scene([(kind, 0, 0, 60 * i)]) for kind in (0, 1) for i in range(2)]
    cut_outs = [es.find_objects(scene)[0].frame for scene in scenes]
    model = es.ObjectRecognizer(random_state=0, detector="dense")
    sightings = model.fit(cut_outs, ["box"] * 2 + ["ball"] * 2).locate(frame)
    assert_found(sightings, render_annotated(*TEST_SOLIDS)[1])
    assert not any(each.position for each in sightings)


def test_edits_give_the_model_of_one_fit(model):
    expected = list_results(model)
    scene, annotations = render_annotated((2, 0, 0, 0))
    model.teach([scene, scene.rgb[:, :100]], [annotations, []])
    assert model.classes_.tolist() == ["ball", "box", "can"]
    (background,) = [sample.id for sample in model.samples_ if sample.label is None]
    model.forget("can").remove_samples([background])
    np.testing.assert_allclose(list_results(model), expected, atol=1e-3)


def test_saved_model_is_whole_and_holds_no_image(model, tmp_path):
    es.save(model, path := tmp_path / "model.elm")
    loaded = es.load(path)
    np.testing.assert_array_equal(list_results(loaded), list_results(model))
    content, scene = path.read_bytes(), render_training_scenes(0)[0][0]
    assert model._state.examples.cells[0].tobytes() in content  # so arrays are stored as they are
    assert scene.rgb[120, 150:170].tobytes() not in content
    np.testing.assert_array_equal(*(list_results(m.forget("ball")) for m in (loaded, model)))


def test_invalid_scenes_are_refused_and_change_nothing(model):
    scene, _ = render_annotated(*TEST_SOLIDS)
    ids = [sample.id for sample in model.samples_]
    with pytest.raises(ValueError, match="is outside"):
        model.teach([scene], [[es.Annotation("box", (300, 0, 340, 40))]])
    with pytest.raises(ValueError, match="no color"):
        model.teach([es.Frame(depth=np.ones((40, 40)))], [[]])
    with pytest.raises(ValueError, match="no box or mask"):
        model.teach([scene], "box")
    with pytest.raises(ValueError, match="about 8 pixels"):
        model.teach([scene], [[es.Annotation("box", (0, 100, 320, 101))]])
    with pytest.raises(ValueError, match="list of Annotation"):
        model.teach([scene, scene], render_annotated(*TEST_SOLIDS)[1])
    assert [sample.id for sample in model.samples_] == ids
    with pytest.raises(ValueError, match="at least one object"):
        es.ObjectRecognizer().fit([scene], [[]])


def test_tiny_box_is_skipped_with_a_warning(model):
    scene, annotations = render_annotated((2, 0, 0, 0))
    with pytest.warns(UserWarning, match=r"box \(9, 9, 12, 12\) is too small"):
        model.teach([scene], [[es.Annotation("speck", (9, 9, 12, 12)), *annotations]])
    assert model.classes_.tolist() == ["ball", "box", "can"]


def test_sample_ids_do_not_depend_on_empty_scenes(model):
    scenes, annotation_lists = render_training_scenes(0)
    empty = scenes[0].rgb.copy()
    empty[80:160, 120:200] = empty[80:160, :80]
    crop = scenes[0].crop(annotation_lists[0][0].box)
    model.teach([scenes[0], empty, crop], [annotation_lists[0], [], []])
    assert model.n_stored_.tolist() == [4, 4]
    assert len({sample.id for sample in model.samples_}) == 10


def test_forgetting_every_class_on_the_page_keeps_the_detector(model, tmp_path):
    es.save(model.forget("ball"), path := tmp_path / "model.elm")
    editor = Editor(path, "cpu", es.ObjectRecognizer())
    editor.forget("box")
    scene, (annotation,) = render_annotated((2, 0, 0, 0))
    editor.teach(TrainingBatch("can", [View(scene.crop(annotation.box), scene, annotation.box)]))
    assert editor.model.detector_ == "dense"


def test_model_without_a_dense_detector_says_how_to_get_one():
    scene, annotations = render_annotated(*TEST_SOLIDS)
    model = es.ObjectRecognizer(random_state=0).fit([scene.crop(annotations[0].box)], "box")
    with pytest.raises(ValueError, match="annotat"):
        model.locate(scene)
    with pytest.raises(ValueError, match="no dense detector"):
        model.teach([scene], [annotations])


def test_tracker_keeps_one_track_per_object(model):
    tracker = es.Tracker(model)
    for step in range(4):
        scene, annotations = render_annotated((0, 0.01 * step - 0.2, 0, 25), (1, 0.1, 0, 0))
        sightings = tracker.update(scene)
        assert_found(sightings, annotations)
        assert {each.track_id for each in sightings} == {1, 2}


def test_session_detects_until_a_box_is_given(model, tmp_path):
    scene, annotations = render_annotated(*TEST_SOLIDS)
    session = TrackingSession(Editor(tmp_path / "model.elm", "cpu", model))
    response = session.process_frame(scene, None)
    assert (response.framed, response.optional_box) == (False, True)
    assert_found(response.regions, annotations)
    assert session.process_frame(scene, annotations[0].box).framed
