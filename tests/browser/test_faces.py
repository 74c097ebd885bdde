import numpy as np
import pytest
from selenium.webdriver import Keys
from serving import get_saved_labels
from skimage.data import astronaut

import elmsight as es

PHOTO = astronaut()[:240, 60:380]
WALL = es.Frame(np.full_like(PHOTO, 150))


@pytest.fixture
def face_page(page, server, path):
    """A page whose camera shows the face that the model knows as ada."""
    es.save(es.FaceRecognizer(random_state=0).fit([PHOTO], "ada", locate=True), path)
    page.open_address(server.start_app())
    page.show_frame(es.Frame(PHOTO))
    return page


def record_first_view(page, clock, label):
    page.click_element(".region")
    page.find_element("#result")
    page.tab_to("#name")
    page.press_keys(f"{label}", Keys.ENTER)
    page.wait_for_text("#countdown", "3")
    clock.now += 3
    page.wait_for_text("#recording-count", "1 of 32")


def test_known_face_gets_a_warning_and_the_next_person_is_not_recorded(face_page, path, clock):
    record_first_view(page := face_page, clock, "bob")
    page.wait_for_text("#known-warning", "already knows this face as ada")
    page.show_frame(WALL)
    page.show_frame(es.Frame(PHOTO[:, ::-1] // 2))
    page.wait_for_count(".region", 1)
    page.wait_for_text("#instruction", "The face was lost")
    page.click_element("#finish")
    page.wait_for_text("#message", "Learned bob")
    assert list(get_saved_labels(path).values()) == ["ada", "bob"]


def test_recording_belongs_to_its_tab_and_follows_a_renaming(face_page, server, path, clock):
    record_first_view(page := face_page, clock, "ada")
    page.click_element("[name=rename]")
    page.press_keys("eve", Keys.ENTER)
    page.wait_for_text("#recording-name", "eve")

    assert page.run_script("return sessionStorage.length") == 0  # a duplicated tab would copy it
    first_tab = page.driver.current_window_handle
    page.run_script("window.pausesCamera = true")
    page.driver.switch_to.new_window("tab")
    page.open_address(server.address)
    page.show_frame(es.Frame(PHOTO // 2))
    record_first_view(page, clock, "bob")
    page.click_element("#discard")
    page.find_element("#teach-form")
    page.driver.close()

    page.driver.switch_to.window(first_tab)
    page.run_script("window.pausesCamera = false")
    page.wait_for_text("#instruction", "another tab took over")
    page.click_element("#finish")
    page.wait_for_text("#message", "Learned eve from 1 view")
    assert list(get_saved_labels(path).values()) == ["eve", "eve"]
    assert len(list(path.parent.glob("*.images/eve/*/*.png"))) == 1
