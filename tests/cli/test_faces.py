import csv
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from face_networks import LANDMARKS, make_photo, pin_networks
from PIL import Image

from elmsight.cli.model_kind import implies_faces

NETWORK_OPTIONS = "--features", "weights", "--detector", "weights"


@pytest.fixture(autouse=True)
def album(tmp_path, monkeypatch):
    """Write the weights, and photos of three people, one of whom appears once."""
    monkeypatch.chdir(tmp_path)
    for name in ("weights", "=album"):
        Path(name).mkdir()
    pin_networks(Path("weights"), monkeypatch)
    for seed, people in enumerate([[0], [0, 1], [1, 0], [2]]):
        Image.fromarray(make_photo(people, seed)).save(f"=album/<b>{seed}.png")
    return Path("=album")


def test_an_album_is_grouped_renamed_and_trained_on(run, album):
    (album / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    before = {path: path.read_bytes() for path in album.iterdir()}
    messages = run("group-faces", album, "-o", "people", *NETWORK_OPTIONS).err
    assert "broken.jpg" in messages
    assert "Found 6 faces in 4 photos, and put 5 in 2 groups" in messages
    assert before == {path: path.read_bytes() for path in album.iterdir()}

    rows = list(csv.DictReader(Path("people/faces.csv").read_text("utf-8").splitlines()))
    assert [(row["photo"], row["left"], row["group"]) for row in rows[2:]] == [
        ("'=album/<b>2.png", "124", "person-01"),
        ("'=album/<b>1.png", "124", "person-02"),
        ("'=album/<b>2.png", "28", "person-02"),
        ("'=album/<b>3.png", "28", ""),
    ]
    assert all(Path("people", row["group"] or ".ungrouped", row["crop"]).is_file() for row in rows)
    sheet = Path("people/contact-sheet.html").read_text("utf-8")
    assert (sheet.count("<img"), sheet.count("<b>")) == (6, 0)

    Path("people/person-01").rename("people/ada")
    run(*shlex.split(messages.split("then run: elmsight ")[1]))
    faces = run("predict", "people.elm", album / "<b>2.png", "--locate", "--json").records
    assert [face["guess"] for face in faces] == ["person-02", "ada"]


def test_the_crops_of_two_runs_have_distinct_names(run, album):
    for index in (0, 3):
        run("group-faces", album / f"<b>{index}.png", "-o", f"run-{index}", *NETWORK_OPTIONS)
    assert len({path.name for path in Path().glob("run-*/*/*.png")}) == 2


def test_photos_with_one_base_name_stay_distinguishable(run, album):
    Path("other").mkdir()
    Image.fromarray(make_photo([0], 9)).save("other/<b>0.png")
    run("group-faces", album / "<b>0.png", "other", "-o", "people", *NETWORK_OPTIONS)
    assert len(list(Path("people/person-01").iterdir())) == 2
    sheet = Path("people/contact-sheet.html").read_text("utf-8")
    assert "from =album" in sheet
    assert "from other" in sheet


def test_an_album_shows_progress_and_names_a_damaged_photo(run, album, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    (album / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    output = run("group-faces", album, "-o", "people", *NETWORK_OPTIONS)
    assert all(text in output.err for text in ("Finding faces", "broken.jpg", "Writing"))
    assert output.out == ""


@pytest.mark.parametrize("name", ["auto", "tabletop", "dense"])
def test_a_directory_named_as_an_object_detector_does_not_imply_faces(name):
    Path(name).mkdir()
    assert not implies_faces(name, None)
    assert implies_faces("weights", None)


def test_the_output_directory_must_be_empty_and_outside_the_album(run, album):
    assert "not an empty directory" in run("group-faces", album, "-o", "weights", status=1).err
    assert "outside" in run("group-faces", album, "-o", album / "people", status=1).err


def test_the_cascade_suggests_yunet_when_it_finds_nothing(run):
    Image.new("RGB", (64, 64)).save(blank := "=album/blank.png")
    assert "--detector yunet" in run("find", blank, "--faces").err
    assert "--detector yunet" in run("group-faces", blank, "-o", "people", status=1).err
    assert not Path("people").exists()


def test_a_missing_album_is_not_blamed_on_the_detector(run):
    messages = run("group-faces", "missing", "-o", "people", status=1).err
    assert "No photo could be read" in messages
    assert "yunet" not in messages


def test_an_unknown_detector_lists_the_face_detectors_too(run, album):
    messages = run("train", album, "-o", "people.elm", "--detector", "yunt", status=1).err
    assert "dense, cascade, yunet, or the path" in messages


def test_find_prints_landmarks(run, album):
    (face,) = run("find", album / "<b>0.png", "--detector", "weights", "--json").records
    np.testing.assert_allclose(face["landmarks"], LANDMARKS + 52)


def test_teach_keeps_the_detector_of_its_model(run, album):
    teach = "teach", "people.elm", "ada", album / "<b>0.png", "--detector"
    run(*teach, "weights")
    assert run("info", "people.elm", "--json").records[0]["detector"] == "yunet"
    assert "crops of --detector yunet" in run(*teach, "cascade", status=1).err
