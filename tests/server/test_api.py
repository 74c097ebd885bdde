import threading

import numpy as np
import pytest
from serving import encode_uploads, make_faces, post_teach
from skimage.data import astronaut

import elmsight as es
from elmsight.persistence import model_store
from elmsight.pictures.synthetic import render_scene
from elmsight.server.editor import MAX_UNDO_STEPS


def get_labels(api):
    return [entry["label"] for entry in api.get("classes").json()]


def test_teach_and_locate_match_the_library_on_scenes_with_depth(connect, path):
    api = connect(es.ObjectRecognizer)
    scenes = [render_scene([(0, -0.2, 0, turn), (1, 0.1, 0, 0)], width=256) for turn in (20, 30)]
    camera = {"intrinsics": "230,230,128,96"}
    response = api.post(
        "teach", data={"label": "box", "at": "60,85"}, files=encode_uploads(*scenes)
    )
    assert response.json()["classes"] == [{"label": "box", "views": 2}]

    regions = api.post("locate", data=camera, files=encode_uploads(scenes[0])).json()["regions"]
    frame = es.Frame(scenes[0].rgb, scenes[0].depth, intrinsics=(230, 230, 128, 96))
    expected = es.load(path).locate(frame)
    assert [region["label"] for region in regions] == ["box", None]
    for name in ("box", "confidence", "position", "size"):
        np.testing.assert_allclose([r[name] for r in regions], [getattr(s, name) for s in expected])

    response = api.post(
        "teach", data={"label": "air", "at": "5,5"}, files=encode_uploads(scenes[0])
    )
    assert "No object is at 5,5" in response.json()["detail"]
    color_only = api.post("track", files=encode_uploads(es.Frame(scenes[0].rgb))).json()
    assert color_only["problem"].startswith("The image has no depth")


def test_face_is_detected_recorded_and_recognized(api):
    photo = encode_uploads(es.Frame(astronaut()[:256, 100:356]))
    (face,) = api.post("track", files=photo).json()["regions"]
    assert (face["label"], face["guess"]) == (None, None)
    api.put("recording", json={"label": "Eileen", "track_id": face["track_id"]})
    assert "No view" in api.post("recording/finish").json()["detail"]
    for _ in range(2):  # the second frame is a duplicate
        assert api.post("track", files=photo).json()["recording"]["views"] == 1
    api.post("recording/finish")
    result = api.post("track", files=photo).json()
    assert [(r["track_id"], r["label"]) for r in result["regions"]] == [(1, "Eileen")]
    assert result["recording"] is None


def test_identify_accepts_a_box_and_a_threshold(api):
    def post_identify(files, **data):
        return api.post("identify", data=data, files=files)

    query = make_faces(1, seed=1)[0]
    assert post_identify(encode_uploads(query)).status_code == 409
    post_teach(api, "ada", 0)
    post_teach(api, "bob", 1)
    assert post_identify(encode_uploads(query)).json()["label"] == "bob"
    pair = encode_uploads(es.Frame(np.hstack([query.grey, make_faces(0)[0].grey])))
    assert post_identify(pair, box="50,0,100,60").json()["label"] == "ada"
    result = post_identify(encode_uploads(query), threshold=1).json()
    assert (result["label"], result["guess"]) == (None, "bob")


def test_each_edit_is_saved_and_can_be_undone(api, path):
    def get_saved_labels():
        assert get_labels(api) == (es.load(path).classes_.tolist() if path.exists() else [])
        return get_labels(api)

    post_teach(api, "ada", 0)
    post_teach(api, "bob", 1)
    api.post("rename", json={"label": "ada", "new_label": "eve/../<b>"})
    assert get_saved_labels() == ["bob", "eve/../<b>"]
    api.post("forget", json={"label": "bob"})
    assert api.post("forget", json={"label": "eve/../<b>"}).json()["undo"].startswith("forgetting")
    assert get_saved_labels() == []
    api.put("threshold", json={"threshold": 0.7})

    history = [["eve/../<b>"], ["bob", "eve/../<b>"], ["ada", "bob"], ["ada"], []]
    assert len(history) == MAX_UNDO_STEPS
    for classes in history:
        assert api.post("undo").json()["threshold"] == 0.7
        assert get_saved_labels() == classes
    assert api.post("undo").status_code == 422
    post_teach(api, "ada", 0)
    assert es.load(path).threshold == 0.7
    names = {file.name for file in path.parent.iterdir()}
    assert names <= {"model.elm", "model.elm.images", ".model.elm.turn.lock"}


def test_external_edit_is_loaded_and_never_undone(api, path):
    post_teach(api, "ada", 0)
    with model_store.edit_model(path) as model:
        model.teach(make_faces(1), "bob")
    assert get_labels(api) == ["ada", "bob"]
    assert api.post("undo").status_code == 422
    post_teach(api, "eve", 2)
    assert api.post("undo").json()["undo"] is None
    assert get_labels(api) == ["ada", "bob"]


def test_tracking_continues_while_an_edit_waits_for_the_lock(api, path):
    post_teach(api, "ada", 0)
    blocked_thread = threading.Thread(target=post_teach, args=(api, "eve", 2))
    with model_store.edit_model(path) as model:
        blocked_thread.start()
        model.teach(make_faces(1), "bob")
        files = encode_uploads(make_faces(0)[0])
        result = api.post("track", data={"box": "0,0,50,60"}, files=files).json()
    blocked_thread.join()
    assert result["regions"][0]["label"] == "ada"
    assert get_labels(api) == ["ada", "bob", "eve"]


def test_failed_save_preserves_the_model_and_the_recording(api, path, monkeypatch):
    def raise_disk_full(model, path):
        raise OSError("No space is left")

    post_teach(api, "ada", 0)
    api.put("recording", json={"label": "bob"})
    api.post("track", data={"box": "0,0,50,60"}, files=encode_uploads(make_faces(1)[0]))
    with monkeypatch.context() as patch:
        patch.setattr(model_store, "write_model", raise_disk_full)
        failed = api.post("recording/finish")
    assert (failed.status_code, failed.json()["detail"]) == (500, "No space is left.")
    assert get_labels(api) == ["ada"]
    assert len(list(path.parent.rglob("*.png"))) == 2
    api.post("recording/finish")
    assert get_labels(api) == ["ada", "bob"]


def test_numeric_labels_stay_numeric(api, path):
    es.save(es.FaceRecognizer().fit(make_faces(0), 3), path)
    post_teach(api, "5", 1)
    api.post("rename", json={"label": 3, "new_label": 7})
    assert get_labels(api) == [5, 7]
    assert "all integers" in api.put("recording", json={"label": "mug"}).json()["detail"]


@pytest.mark.parametrize("route", ["identify", "locate", "teach", "track"])
def test_openapi_describes_the_uploads(api, route):
    document = api.get("http://127.0.0.1:8765/openapi.json").json()
    content = document["paths"][f"/api/{route}"]["post"]["requestBody"]["content"]
    name = content["multipart/form-data"]["schema"]["$ref"].rpartition("/")[2]
    assert {"colour", "depth"} <= document["components"]["schemas"][name]["properties"].keys()


def test_openapi_describes_the_region_fields(api):
    schemas = api.get("http://127.0.0.1:8765/openapi.json").json()["components"]["schemas"]
    expected = {"label", "confidence", "guess", "box", "position", "size"}
    assert set(schemas["Sighting"]["required"]) == expected
    assert set(schemas["TrackedSighting"]["required"]) == expected | {"track_id"}
