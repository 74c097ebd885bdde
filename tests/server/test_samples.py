import io

import numpy as np
import pytest
from color_scenes import TEST_SOLIDS, assert_found, render_annotated, render_training_scenes
from PIL import Image
from serving import assert_images_match, encode_uploads, get_saved_labels, make_faces, post_teach

import elmsight as es
from elmsight.core.annotation import compute_iou


@pytest.fixture
def ids(api):
    """The sample IDs of a model with two samples each of ada and bob."""
    post_teach(api, "ada", 0)
    post_teach(api, "bob", 1)
    return [sample["id"] for sample in api.get("samples").json()]


def test_each_edit_undo_and_redo_agrees_with_the_file_and_the_images(api, path, ids):
    def get_state():
        assert_images_match(path)
        listed = {each["id"]: each["label"] for each in api.get("samples").json()}
        assert listed == get_saved_labels(path)
        return [listed.get(sample_id, "-") for sample_id in ids]

    edits = [
        ("samples/relabel", {"ids": ids[:1], "label": "eve"}, ["eve", "ada", "bob", "bob"]),
        ("samples/relabel", {"ids": ids[3:], "label": None}, ["eve", "ada", "bob", None]),
        ("samples/remove", {"ids": ids[1:2]}, ["eve", "-", "bob", None]),
        ("rename", {"label": "eve", "new_label": "bob", "merge": True}, ["bob", "-", "bob", None]),
        ("samples/remove", {"ids": ids[::2]}, ["-"] * 4),
    ]
    states = [get_state()]
    for route, body, expected in edits:
        api.post(route, json=body).raise_for_status()
        states.append(get_state())
        assert states[-1] == expected
    assert not path.with_name("model.elm.images").exists()
    for direction, expected_states in (("undo", states[-2::-1]), ("redo", states[1:])):
        for expected in expected_states:
            api.post(direction).raise_for_status()
            assert get_state() == expected
    api.post("undo")
    assert post_teach(api, "eve", 2).json()["redo"] is None


def test_repeated_or_stale_edit_is_refused(api, path, ids):
    query = {"revision": api.get("model").json()["revision"]}
    api.put("threshold", json={"threshold": 0.6})
    assert api.post("undo", params=query).status_code == 200
    assert api.post("undo", params=query).status_code == 409
    query = {"revision": api.get("model").json()["revision"]}
    es.save(es.load(path).rename("ada", "eve"), path)
    response = api.post("samples/remove", json={"ids": ids[:1]}, params=query)
    assert response.status_code == 409
    assert response.json()["detail"].startswith("The model changed just before this edit")
    assert list(get_saved_labels(path).values()) == ["eve", "eve"]


def test_images_follow_an_edit_by_the_library(path, ids):
    es.save(es.load(path).remove_samples(ids[:1]).relabel_samples(ids[2:3], "eve"), path)
    assert_images_match(path)
    es.save(es.load(path).forget("eve"), path)
    assert_images_match(path)


@pytest.mark.parametrize("replacement", ["backup", "other model", "stale model", "no file"])
def test_images_outlive_a_replacement_of_the_model(connect, api, path, ids, replacement):
    backup, stale_model = path.read_bytes(), es.load(path)
    post_teach(api, "eve", 2)
    latest, files = path.read_bytes(), set(path.parent.rglob("*.png"))
    {
        "backup": lambda: path.write_bytes(backup),
        "other model": lambda: es.save(stale_model.fit(make_faces(3), "ada"), path),
        "stale model": lambda: es.save(stale_model, path),
        "no file": path.unlink,
    }[replacement]()
    api = connect()
    assert "images from an earlier model" in api.get("model").json()["image_notice"]
    api.post(
        "teach", data={"label": "joe"}, files=encode_uploads(*make_faces(3, seed=1))
    ).raise_for_status()
    api.post("undo").raise_for_status()
    assert set(path.parent.rglob("*.png")) == files
    path.write_bytes(latest)
    assert api.post("forget", json={"label": "eve"}).json()["image_notice"] is None
    assert_images_match(path)


def test_invalid_edits_are_refused_in_plain_words(api, ids):
    for route, body, expected in [
        ("rename", {"label": "ada", "new_label": "bob"}, "merge the two instead"),
        ("forget", {"label": "eve"}, "The model has no class 'eve'."),
        ("samples/remove", {"ids": [*ids, "0"]}, "no sample with the ID '0'"),
    ]:
        assert expected in api.post(route, json=body).json()["detail"]
    assert "already has image 1 as 'ada'" in post_teach(api, "eve", 0).json()["detail"]


def test_thumbnail_shows_the_sample_unless_images_are_off(connect, api, path, ids):
    thumbnail = Image.open(io.BytesIO(api.get(f"samples/{ids[0]}/thumbnail").content))
    assert np.abs(np.asarray(thumbnail, int) - make_faces(0)[0].rgb).mean() < 3
    api = connect(keeps_images=False)
    assert post_teach(api, "eve", 2).json()["image_directory"] is None
    samples = api.get("samples").json()
    assert [sample["has_image"] for sample in samples] == [True] * 4 + [False] * 2
    assert api.get(f"samples/{samples[-1]['id']}/thumbnail").status_code == 404
    api.post("forget", json={"label": "ada"})
    assert sorted(file.stem for file in path.parent.rglob("*.png")) == sorted(ids[2:])


def test_similar_samples_and_issues_match_the_library(api, path, ids):
    query = make_faces(1, seed=1)[0]
    similar = api.post("similar", data={"count": 3}, files=encode_uploads(query)).json()
    expected = es.load(path).find_similar(query, 3)
    assert [(each["id"], each["similarity"]) for each in similar] == [
        (sample.id, pytest.approx(similarity)) for sample, similarity in expected
    ]
    api.get("issues")
    copy = es.Frame(make_faces(0)[0].grey + 1)
    status = api.post("teach", data={"label": "bob"}, files=encode_uploads(copy)).json()
    assert status["known_as"] == ["ada"]
    issues = [(each["sample"]["id"], each["suggested_label"]) for each in api.get("issues").json()]
    assert issues == [(i.sample.id, i.suggested_label) for i in es.load(path).find_label_issues()]
    assert issues[0] == (list(get_saved_labels(path))[-1], "ada")


def test_boxes_make_a_dense_model_whose_images_train_the_same_samples(connect, path):
    api, (scenes, annotation_lists) = connect(es.ObjectRecognizer), render_training_scenes(0)
    boxes = [",".join(map(str, annotations[0].box)) for annotations in annotation_lists]
    api.post("teach", data={"label": "box", "boxes": boxes}, files=encode_uploads(*scenes))
    scene, annotations = render_annotated(*TEST_SOLIDS)
    api.post("track", files=encode_uploads(scene))
    api.put("selection", json={"box": annotations[1].box}).raise_for_status()
    api.post("selection/teach", json={"label": None}).raise_for_status()
    assert_images_match(path)
    model = es.ObjectRecognizer(random_state=0).fit(*es.read_annotations(f"{path}.images"))
    assert {sample.id: sample.label for sample in model.samples_} == get_saved_labels(path)
    assert_found(es.load(path).locate(scene), annotations[:1])

    data = {"label": "ball", "box": ",".join(map(str, np.add(annotations[1].box, 1)))}
    api.post("teach", data=data, files=encode_uploads(scene)).raise_for_status()
    (ball, ignored), *_ = es.read_annotations(f"{path}.images/ball")[1]
    assert (ball.ignore, ignored.ignore) == (False, True)
    assert compute_iou(ignored.box, annotations[0].box) > 0.5
