import base64
from collections import Counter

import numpy as np
import pytest
from color_scenes import render_annotated
from samples import make_portraits
from selenium.webdriver import ActionChains, Keys
from serving import assert_images_match, encode_png, get_saved_labels, make_faces

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.persistence.image_directory import ImageDirectory
from elmsight.persistence.sample_image import SampleImage
from elmsight.recognition.samples import compute_sample_id, format_sample_id

DROP_SCRIPT = """const [target, contents] = arguments, dataTransfer = new DataTransfer();
    for (const content of contents) {
        const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
        dataTransfer.items.add(new File([bytes], "photo.png", {type: "image/png"}));
    }
    const event = new Event("drop", {bubbles: true, cancelable: true});
    target.dispatchEvent(Object.assign(event, {dataTransfer}));"""


def save_with_images(path, frames, labels, window_count=5):
    """Save a model of cheap features, and the images of its first 50 samples."""
    features = es.LBPFeatures(window_count, uniform=True)
    model = es.ObjectRecognizer(features=features, random_state=0).fit(frames, labels)
    images = {
        format_sample_id(compute_sample_id(frame)): SampleImage.from_frame(frame, "take")
        for frame in frames[:50]
    }
    ImageDirectory(path).prepare_save(model, images)
    es.save(model, path)


@pytest.fixture
def ids(path):
    """The IDs of five samples each of box, ball and can. The first is mislabeled as ball."""
    images, labels = make_portraits(0, range(3))
    save_with_images(path, list(map(es.Frame, images)), ["ball", *labels[1:]])
    return list(get_saved_labels(path))


def wait_for_classes(page, path, **counts):
    """Wait until the page shows these classes and sizes, then check the model and the images."""

    def count_tiles():
        script = """return [...document.querySelectorAll(".class-card")].map((card) =>
            [card.querySelector("h3").textContent, card.querySelectorAll(".tile").length])"""
        return dict(page.run_script(script))

    page.wait_until(lambda: count_tiles() == counts, counts)
    page.wait_for_text("#save-status", "is saved")
    assert Counter(get_saved_labels(path).values()) == counts
    assert_images_match(path)


def drop_files(page, selector, *contents):
    encoded = [base64.b64encode(content).decode() for content in contents]
    page.run_script(DROP_SCRIPT, page.find_element(selector), encoded)


def test_samples_are_corrected_with_the_pointer(page, server, path, ids):
    page.open_address(server.start_app())
    page.wait_for_text("#image-directory", f"{path}.images")
    page.wait_for_text(f"[data-id='{ids[0]}']", "box?")
    page.click_element(f"[data-id='{ids[0]}']")
    page.wait_until(lambda: page.find_element(".tile img").get_property("naturalWidth") == 50)
    page.click_element("#move-selection")
    page.click_element("#dialog-choices button")  # the suggested label comes first
    wait_for_classes(page, path, ball=5, box=5, can=5)
    for sample_id in ids[-2:]:
        page.click_element(f"[data-id='{sample_id}']")
    page.click_element("#delete-selection")
    wait_for_classes(page, path, ball=5, box=5, can=3)
    assert list(get_saved_labels(path)) == ids[:-2]

    page.click_element("[aria-label='Rename: can']")
    page.press_keys("BOX", Keys.ENTER)
    page.wait_for_text("#dialog-error", "The labels 'box' and 'BOX' differ only in letter case")
    page.click_element("#dialog-cancel")
    page.click_element("[aria-label='Merge: can']")
    page.press_keys("box", Keys.ENTER)
    wait_for_classes(page, path, ball=5, box=8)
    page.click_element("#undo")
    wait_for_classes(page, path, ball=5, box=5, can=3)
    page.click_element("#redo")
    wait_for_classes(page, path, ball=5, box=8)

    es.save(es.load(path).teach(make_faces(3), "cone"), path)
    page.wait_for_count(".tiles .placeholder", 2)
    assert page.find_element("#undo").get_attribute("aria-disabled") == "true"


def test_double_click_acts_once_and_a_stale_edit_is_refused(page, server, path, ids):
    def click_twice(selector, **expected_counts):
        """The second click comes after the page has changed, as it can with a fast server."""
        page.click_element(selector)
        wait_for_classes(page, path, **expected_counts)
        script = "arguments[0].dispatchEvent(new MouseEvent('click', {bubbles: true, detail: 2}))"
        page.run_script(script, page.find_element(selector))
        assert page.get_texts("#save-status") == ["is saved"]

    page.open_address(server.start_app())
    click_twice("[name=forget]", box=4, can=5)
    server.is_hanging = True  # both clicks arrive before the first is answered
    ActionChains(page.driver).double_click(page.find_element("[name=forget]")).perform()
    server.is_hanging = False
    wait_for_classes(page, path, can=5)
    page.click_element("[name=forget]")
    page.wait_for_text("#dialog-title", "Delete model.elm?")
    page.click_element("#dialog-cancel")
    click_twice("#undo", box=4, can=5)

    server.is_hanging = True
    page.click_element("[aria-label='Forget: box']")
    es.save(es.load(path).rename("can", "tin"), path)
    server.is_hanging = False
    page.wait_for_text("#message", "The model changed just before this edit")
    wait_for_classes(page, path, box=4, tin=5)


def test_dropped_files_join_a_class(page, server, path, ids):
    files = [encode_png(frame.rgb) for frame in make_faces(2, seed=1) + make_faces(3)]
    page.open_address(server.start_app())
    drop_files(page, ".class-card:last-child h3", *files[:2])
    wait_for_classes(page, path, ball=6, box=4, can=7)
    drop_files(page, "header", files[2], b"text")
    page.wait_for_text("#message", "photo.png is not an image")
    drop_files(page, "header", *files[2:])
    page.wait_for_text("#dialog-title", "Add 2 images to")
    page.press_keys("cone", Keys.ENTER)
    wait_for_classes(page, path, ball=6, box=4, can=7, cone=2)


def test_dropped_scene_gets_a_box_and_no_image_is_kept_on_request(page, server, path):
    scene, (annotation,) = render_annotated((0, -0.2, 0.05, 25))
    page.open_address(server.start_app(keeps_images=False))
    page.wait_for_text("#images-note", "No images are kept")
    drop_files(page, "header", encode_png(scene.rgb))
    page.find_element("#import-surface")
    page.press_keys("box")
    page.drag_pointer(annotation.box[:2], annotation.box[2:], selector="#import-surface")
    page.click_element("#dialog-submit")
    page.wait_for_count(".tiles .placeholder", 1)
    assert compute_iou(es.load(path).locate(scene, 0)[0].box, annotation.box) > 0.5
    assert not path.with_name("model.elm.images").exists()


def test_2000_samples_are_edited_by_keyboard_at_375_pixels(page, server, path):
    noise = np.random.default_rng(0).integers(0, 128, (2000, 24, 24), np.uint8)
    noise[1000:, ::2] += 127
    save_with_images(path, list(map(es.Frame, noise)), ["ball"] * 1000 + ["box"] * 1000, 1)
    ids = list(get_saved_labels(path))
    page.open_address(server.start_app(), width=375, height=667)
    page.wait_for_text(".count", "1,000 samples")
    assert page.run_script("return document.querySelectorAll('*').length") < 600

    page.tab_to(".tile")
    page.press_keys(Keys.ARROW_RIGHT)
    page.press_keys(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT, modifier=Keys.SHIFT)
    page.wait_for_text("#selection-count", "3 selected")
    page.assert_no_overflow()
    page.press_keys(Keys.DELETE)
    page.wait_for_text(".count", "997 samples")
    page.wait_for_text("#message", "Finished deleting 3 samples")
    page.press_keys(Keys.SPACE, "m")  # the focus is on the tile that took the position
    page.wait_for_text("#dialog-title", "Move 1 sample to")
    page.assert_no_overflow()
    page.press_keys("can", Keys.ENTER)
    page.wait_for_text("#message", "Finished moving 1 sample to can")
    labels = get_saved_labels(path)
    assert [labels.get(key) for key in ids[:7]] == ["ball", None, None, None, "ball", "ball", "can"]
    page.press_keys("z", modifier=Keys.CONTROL)
    page.wait_for_text("#message", "Undid moving")
    assert es.load(path).n_stored_.tolist() == [997, 1000]
    assert {file.stem for file in path.parent.rglob("*.png")} == {ids[0], *ids[4:50]}
