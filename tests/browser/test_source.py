from selenium.webdriver import Keys
from serving import write_frames

import elmsight as es
from elmsight.pictures.synthetic import render_scene
from elmsight.server.player import open_player

MARKUP = "<img src=x>"
SIZE = 256, 192


def test_source_is_stepped_and_its_objects_are_taught_by_clicking(page, server, path, tmp_path):
    def click_control(selector, frame_number):
        page.click_element(selector)
        page.wait_for_text("#frame-number", f"Frame {frame_number} of 5")

    scenes = [[(0, -0.15, -0.1, 10 * step), (1, -0.15, 0.09, 0)] for step in range(5)]
    frames = [render_scene(scene, width=SIZE[0]) for scene in scenes]
    near = max((region.box for region in es.find_objects(frames[0])), key=lambda box: box[3])
    source = str(write_frames(tmp_path / "frames", frames))
    page.open_address(server.start_app(player=open_player(source, None, frames[0].intrinsics)))
    page.wait_for_text("#caption", "The source has ended")
    click_control("#step-back", 4)
    page.tab_to("#seek")
    page.press_keys(Keys.ARROW_LEFT, Keys.ARROW_LEFT)
    page.wait_for_text("#frame-number", "Frame 2 of 5")
    click_control("#restart", 1)
    page.click_element("#record")
    page.wait_for_text("#message", "First click the object in the image.")

    # The near object's label covers part of the far one, which must get the click.
    hit_script = """const boxes = [...document.querySelectorAll(".region")];
        const {right, top, height} = boxes.sort((a, b) => b.offsetTop - a.offsetTop)[0]
            .firstChild.getBoundingClientRect();
        const hit = document.elementFromPoint(right - 12, top + height / 2);
        return boxes.indexOf(hit.closest(".box"))"""
    assert page.run_script(hit_script) == 1

    near_center = (near[0] + near[2]) / 2, (near[1] + near[3]) / 2
    page.drag_pointer(near_center, size=SIZE)
    page.press_keys(f"{MARKUP}", Keys.ENTER)
    page.wait_for_text("#recording-count", "1 of 32")
    click_control("#step", 2)
    page.wait_for_text("#recording-count", "2 of 32")
    click_control("#restart", 1)  # the old tracks end, although the view is nearly the same
    page.wait_for_text("#instruction", "The object was lost: the source jumped")
    page.drag_pointer(near_center, size=SIZE)
    page.wait_for_text("#instruction", "The source is paused")
    click_control("#pause", 5)
    page.wait_for_text("#recording-count", "5 of 32")
    page.click_element("#finish")
    page.wait_for_text(".region.known", MARKUP)
    page.wait_for_text(".class-card h3", MARKUP)
    assert [each.label for each in es.load(path).locate(frames[2]) if each.label] == [MARKUP]
    assert es.read_folder(f"{path}.images")[1].tolist() == [MARKUP] * 5

    page.find_element("#threshold").send_keys(Keys.HOME)
    page.wait_for_count(".region.known", 2)
    page.wait_until(lambda: es.load(path).threshold == 0)
