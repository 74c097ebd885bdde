"""The columns and the hints of `predict`."""

import csv
import io

import numpy as np
import pytest
from PIL import Image
from serving import write_frames

import elmsight as es
from elmsight.pictures.synthetic import render_scene

SOLIDS = (0, -0.15, 0, 10), (1, 0.15, 0, 0)


@pytest.fixture
def files(turntable):
    return [min(turntable.glob(f"{name}/*/*_crop.png")) for name in ("ball", "box")]


@pytest.fixture
def scene(tmp_path):
    """A model that was taught a scene's two regions, and the directory of that scene."""
    directory = write_frames(tmp_path / "scene", [render_scene(SOLIDS, width=256)])
    regions = sorted(es.find_objects(next(es.read_frames(directory))), key=lambda r: r.box)
    model = es.ObjectRecognizer(random_state=0).fit([r.frame for r in regions], ["box", "ball"])
    es.save(model, tmp_path / "scene.elm")
    return tmp_path / "scene.elm", directory


def test_every_row_has_the_columns_of_the_header(run, model, files):
    threshold = np.mean([each.confidence for each in es.load(model).identify(files)])
    result = run("predict", model, *files, "--threshold", threshold)
    assert result.err == "path\tlabel\tconfidence\tguess\n"
    rows = [line.split("\t") for line in result.out.splitlines()]
    assert [row[3:] for row in rows] == [["ball"], ["box"]]
    assert [row[1] for row in rows].count("unknown") == 1


def test_top_classes_are_those_of_the_library_in_every_format(run, model, files):
    recognizer = es.load(model)
    probabilities = recognizer.predict_proba(files)[1]
    order = np.argsort(-probabilities)
    labels, probabilities = recognizer.classes_[order].tolist(), probabilities[order]
    top = run("predict", model, *files, "--top", 2, "--json").records[1]["top"]
    assert [each["label"] for each in top] == labels[:2]
    assert [each["probability"] for each in top] == pytest.approx(probabilities[:2], rel=1e-3)
    result = run("predict", model, files[1], "--top", 99)
    assert result.err.split()[-2:] == ["guess_3", "probability_3"]
    assert result.out.split("\t")[3::2] == labels
    (row,) = csv.DictReader(io.StringIO(run("predict", model, files[1], "--top", 2, "--csv").out))
    assert (row["path"], row["guess"], row["guess_2"]) == (str(files[1]), *labels[:2])
    assert float(row["probability"]) == pytest.approx(probabilities[0], abs=1e-4)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *((label, f"'{label}") for label in ("=1+1", "+a", "-a", "@a")),
        ('a,"b";=1', 'a,"b";\'=1'),
        ("a\r=1\x1b", "a\\r=1\\x1b"),
    ],
)
def test_csv_cells_stay_text(run, model, files, label, expected):
    run("rename", model, "ball", "--", label)
    (row,) = csv.DictReader(io.StringIO(run("predict", model, files[0], "--csv").out))
    assert row["label"] == row["guess"] == expected


def test_csv_output_can_be_evaluated(run, model, files, tmp_path):
    run("rename", model, "ball", "=a;+b")
    (tmp_path / "labels.csv").write_text(run("predict", model, *files, "--csv").out, "utf-8")
    assert (
        "2 images: correct accept rate 100" in run("evaluate", model, tmp_path / "labels.csv").out
    )


def test_located_objects_have_boxes_and_rankings(run, scene):
    sightings = es.load(scene[0]).locate(next(es.read_frames(scene[1])))
    rows = csv.DictReader(io.StringIO(run("predict", *scene, "--locate", "--csv", "--top", 2).out))
    assert [(row["guess"], int(row["left"]), int(row["bottom"])) for row in rows] == [
        (each.label, each.box[0], each.box[3]) for each in sightings
    ]
    assert "confidence\tbox\tguess\n" in run("predict", *scene, "--locate").err


def test_a_whole_scene_gets_a_hint_of_locate(run, scene):
    result = run("predict", *scene)
    assert "\tunknown\t" in result.out
    assert "is unknown as a whole, but contains b" in result.err
    assert result.err.count("--locate") == 1
    assert "--locate" not in run("predict", *scene, "--no-locate").err


def test_unknown_color_images_get_a_hint_unless_one_is_accepted(run, tmp_path):
    rgb = render_scene(SOLIDS, width=256).rgb
    Image.fromarray(rgb).save(tmp_path / "scene.png")
    Image.fromarray(crop := rgb[70:130, 50:110]).save(tmp_path / "crop.png")
    es.save(es.ObjectRecognizer(random_state=0).fit([crop], "box"), model := tmp_path / "m.elm")
    assert "--locate, which needs depth" in run("predict", model, tmp_path / "scene.png").err
    assert "--locate" not in run("predict", model, tmp_path).err
