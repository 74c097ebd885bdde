from color_scenes import render_annotated

import elmsight as es


def test_hanging_restarted_and_stopped_server_get_distinct_messages(page, server, path):
    frame = render_annotated((0, 0, 0, 10))[0]
    es.save(es.ObjectRecognizer(random_state=0).fit([frame.crop((88, 48, 232, 192))], "box"), path)
    page.open_address(server.start_app())
    server.editor.is_preparing = True
    page.wait_for_text("#caption", "Preparing the model")
    page.show_frame(frame)
    page.wait_for_text(".box span", "box")

    server.is_hanging = True
    page.wait_for_text("#stale-note", "Waiting")
    assert page.get_texts(".box span") == []
    page.wait_for_text("#overlay", "The server is not responding")
    server.is_hanging = False
    page.wait_for_text(".box span", "box")

    server.start_app(token="second")
    page.wait_for_text("#overlay", "This address has expired")
    page.driver.refresh()
    page.wait_for_text("#overlay", "This address has expired")
    server.stop_server()
    page.wait_for_text("#overlay", "The server has stopped")


def test_camera_works_after_a_denial_and_without_session_storage(page, server):
    page.open_address(f"{server.start_app()}#restricted")
    page.wait_for_text("#overlay", "Camera access was denied")
    page.run_script("window.deniesCamera = false")
    page.click_element("#overlay-retry")
    page.show_frame(render_annotated((0, 0, 0, 10))[0])
    page.find_element("#capture")
