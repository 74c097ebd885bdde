from color_scenes import TEST_SOLIDS, assert_found, get_dense_model, render_annotated
from selenium.webdriver import Keys
from serving import assert_images_match, get_saved_labels

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.pictures.synthetic import render_scene

EMPTY_SCENE = es.Frame(render_scene([(0, 9, 0, 0)], width=320).rgb)


def mirror_point(x, y):
    return 320 - x, y


def test_held_object_is_taught_by_keyboard_at_375_pixels(page, server, path, clock):
    page.open_address(server.start_app(), width=375, height=667)
    page.show_frame(EMPTY_SCENE)
    page.tab_to("#name")
    page.press_keys("box", Keys.ENTER)
    page.wait_for_text("#message", "First capture the empty scene")
    page.tab_to("#capture", backward=True)
    page.press_keys(Keys.ENTER)
    page.wait_for_text("#empty-prompt", "is captured")
    page.tab_to("#name")
    page.press_keys(Keys.ENTER)
    page.wait_for_text("#countdown", "3")
    page.show_frame(render_annotated((2, 0, 0, 0))[0])  # passes by during the countdown
    page.show_frame(EMPTY_SCENE)
    clock.now = 3
    page.wait_for_text("#instruction", "The scene is still empty")
    page.wait_for_text("#recording-count", "0 of 32")
    for step in range(4):
        page.show_frame(render_annotated((0, 0.015 * step, 0, 10 + 12 * step))[0])
        page.wait_for_text("#notice", "Skipping views")
    page.show_frame(EMPTY_SCENE)
    page.wait_for_text("#instruction", "The object was lost")
    page.tab_to("#continue", backward=True)
    page.press_keys(Keys.ENTER)
    page.wait_for_text("#countdown", "3")
    page.show_frame(render_annotated((0, -0.05, 0, 70))[0])
    clock.now = 6
    page.wait_for_text("#notice", "Skipping views")
    page.press_keys(Keys.ENTER)
    page.wait_for_text("#message", "Learned box")

    model, (scene, annotations) = es.load(path), render_annotated(*TEST_SOLIDS)
    assert (model.detector_, model.classes_.tolist()) == ("dense", ["box"])
    assert_found(model.locate(scene), annotations[:1])  # elsewhere, and beside another object
    assert model.locate(EMPTY_SCENE) == []
    assert_images_match(path)
    page.wait_for_count(".tiles img", len(model.samples_))
    page.show_frame(scene)
    page.wait_for_text(".region.known", "box")
    page.tab_to(".region.known", backward=True)
    page.press_keys(Keys.ENTER)
    page.wait_for_text("#result-title", "box")
    page.assert_no_overflow()


def test_drawn_box_outlives_a_reload_and_is_followed(page, server, path, clock):
    es.save(get_dense_model(), path)
    views = [render_annotated((2, 0.1 + 0.02 * step, 0, 15 * step)) for step in range(3)]
    left, top, right, bottom = views[0][1][0].box
    page.open_address(server.start_app())
    page.show_frame(views[0][0])
    page.click_element("#skip")
    page.drag_pointer(mirror_point(left, top), mirror_point(right, bottom))
    page.driver.refresh()
    page.show_frame(views[0][0])
    page.click_element("#name")
    page.press_keys("can", Keys.ENTER)
    page.wait_for_text("#countdown", "3")
    page.driver.refresh()
    page.show_frame(views[0][0])
    clock.now = 3
    for frame, _ in views:
        page.show_frame(frame)
        page.wait_for_text("#notice", "Skipping views")
    page.click_element("#finish")
    page.wait_for_text("#message", "Learned can")
    boxes = [annotations[0].box for annotations in es.read_annotations(f"{path}.images")[1]]
    ious = compute_iou(boxes, [annotations[0].box for _, annotations in views])
    assert min(*ious.max(0), *ious.max(1)) > 0.7
    assert es.load(path).n_stored_.tolist() == [4, 4, len(boxes)]


def test_clicked_result_shows_similar_samples_and_is_corrected(page, server, path):
    es.save(get_dense_model(), path)
    old_ids = get_saved_labels(path).keys()
    page.open_address(server.start_app())
    for category, button in enumerate(["#corrections button", "#mark-background"]):
        scene, (annotation,) = render_annotated((category, 0, 0, 15))
        page.show_frame(scene)
        page.wait_for_text(".region", annotation.label)
        left, top, right, bottom = annotation.box
        page.drag_pointer(mirror_point((left + right) / 2, (top + bottom) / 2))
        page.wait_for_text("#result-title", annotation.label)
        assert page.get_texts("#similar b")[:4] == [annotation.label] * 4
        page.click_element(button)
        page.wait_for_text("#message", "this view")
    new_labels = [label for key, label in get_saved_labels(path).items() if key not in old_ids]
    assert new_labels == ["box", None]
    assert sorted(file.parts[-3] for file in path.parent.rglob("*.png")) == ["background", "box"]


def test_classifier_keeps_its_fixed_box_and_learns_no_empty_wall(page, server, path, clock):
    es.save(es.ObjectRecognizer(random_state=0).fit([EMPTY_SCENE.rgb[:40, :40] // 2], "cup"), path)
    scene, (annotation,) = render_annotated((1, 0.1, 0, 0))
    page.open_address(server.start_app())
    page.show_frame(EMPTY_SCENE)
    page.click_element("#capture")
    page.wait_for_text("#empty-prompt", "is captured")
    left, top, right, bottom = annotation.box
    page.drag_pointer(mirror_point(160, 120), mirror_point(190, 100))  # moves the default box
    page.press_keys(*[Keys.ARROW_LEFT] * 7, *[Keys.ARROW_UP] * 7, modifier=Keys.SHIFT)
    page.click_element("#name")
    page.press_keys("ball", Keys.ENTER)
    page.wait_for_text("#countdown", "3")
    clock.now = 3
    page.wait_for_text("#instruction", "only the empty scene")
    page.driver.refresh()
    page.show_frame(scene)
    page.wait_for_text("#recording-count", "1 of 32")
    page.click_element("#finish")
    page.wait_for_text("#message", "Learned ball")
    model = es.load(path)
    assert (model.detector_, model.n_stored_.tolist()) == ("tabletop", [1, 1])
    assert (
        model.identify([scene.crop((left - 8, top - 8, right + 8, bottom + 8))])[0].guess == "ball"
    )
    (image,) = es.read_folder(f"{path}.images")[0]
    assert max(image.read().shape) < 70  # not the default box of 144 pixels
