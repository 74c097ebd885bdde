"""Review and correct a model with the commands, which must agree with the library."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from samples import make_portraits

import elmsight as es
from elmsight.persistence.image_directory import ImageDirectory
from elmsight.persistence.model_file import write_model
from elmsight.persistence.sample_image import SampleImage

IMAGES, LABELS = make_portraits(0, range(3))


def fit_library_model():
    return es.FaceRecognizer(random_state=0).fit(IMAGES, LABELS)


def write_table(directory, images, labels):
    directory.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(directory / f"{index}.png")
    rows = (f"{index}.png;{label}\r\n" for index, label in enumerate(labels))
    (directory / "labels.csv").write_text("".join(["\ufeffPhoto;Name\r\n", *rows]), "utf-8")
    return directory / "labels.csv"


def assert_same_model(path, expected):
    actual, queries = es.load(path), make_portraits(1)[0]
    assert (actual.samples_, actual.threshold) == (expected.samples_, expected.threshold)
    np.testing.assert_allclose(
        *([each.confidence for each in m.identify(queries)] for m in (actual, expected)), atol=1e-4
    )


def list_images(path):
    """Return the (sample ID, label) pairs that the model's image directory has as a data set."""
    files, labels, _ = es.read_folder(ImageDirectory(path).path)
    return {(file.path.stem, label) for file, label in zip(files, labels, strict=True)}


@pytest.fixture
def path(tmp_path):
    """A model whose images are in its image directory, as after recording on the live page."""
    model, path, images = fit_library_model(), tmp_path / "m.elm", {}
    for sample, image in zip(model.samples_, IMAGES, strict=True):
        Image.fromarray(image).save(file := tmp_path / "image.png")
        images[sample.id] = SampleImage({".png": file.read_bytes()}, "1", None)
    ImageDirectory(path).prepare_save(model, images)
    es.save(model, path)
    return path


def test_each_edit_equals_the_library_and_keeps_the_images_in_step(run, path):
    model = fit_library_model()
    ids = [sample.id for sample in model.samples_]
    for arguments, edit_model in [
        (["samples", path, "--remove", *ids[:2]], lambda: model.remove_samples(ids[:2])),
        (["samples", path, "--relabel", "x", ids[2]], lambda: model.relabel_samples(ids[2:3], "x")),
        (["samples", path, "--background", ids[3]], lambda: model.relabel_samples(ids[3:4], None)),
        (["rename", path, "can", "Can"], lambda: model.rename("can", "Can")),
        (["rename", path, "x", "box", "--merge"], lambda: model.relabel_samples(ids[2:3], "box")),
        (["threshold", path, 0.7], lambda: model.set_params(threshold=0.7)),
        (["forget", path, "ball"], lambda: model.forget("ball")),
    ]:
        run(*arguments)
        edit_model()
        assert_same_model(path, model)
        assert run("samples", path, "--json").records == list(map(vars, model.samples_))
        assert list_images(path) == {(s.id, s.label) for s in model.samples_ if s.label}
        assert len(list(ImageDirectory(path).path.rglob("*.png"))) == len(model.samples_)
    run("train", ImageDirectory(path).path, "-o", path, "--faces")
    assert {(s.id, s.label) for s in es.load(path).samples_} == {
        (s.id, s.label) for s in model.samples_
    }


def test_the_next_edit_deletes_an_image_that_an_interrupted_one_left(run, path):
    model = es.load(path)
    ids = [model.samples_[0].id]
    ImageDirectory(path).prepare_save(model.remove_samples(ids), {}, ids)
    write_model(model, path)
    assert len(list_images(path)) == 15
    run("threshold", path, 0.7)
    assert list_images(path) == {(sample.id, sample.label) for sample in model.samples_}


def test_a_forced_replacement_keeps_the_images_of_lost_samples(run, path, tmp_path):
    table, expected = write_table(tmp_path / "set", IMAGES[:10], LABELS[:10]), list_images(path)
    assert "this one lacks (5)" in run("train", table, "-o", path, "--faces", "--force").err
    run("threshold", path, 0.7)
    assert list_images(path) == expected


def test_an_invalid_edit_changes_nothing(run, path):
    before, ids = path.read_bytes(), [sample.id for sample in es.load(path).samples_]
    for arguments, status, expected in [
        (["samples", path, "--remove", ids[0], "abc"], 1, "no sample 'abc'"),
        (["samples", path, "--remove", *ids], 1, "every sample"),
        (["samples", path, "--relabel", "Box", ids[5]], 1, "letter case"),
        (["samples", path, "--label", "cat"], 1, "no class 'cat'"),
        (["samples", path, "--remove"], 2, "--remove ID..."),
        (["samples", path, ids[0]], 2, "--remove ID..."),
        (["samples", path, "--remove", "--relabel", "x", ids[0]], 2, "one of"),
        (["samples", path, "--label", "box", "--remove", ids[0]], 2, "only IDs"),
        (["rename", path, "box", "ball"], 1, "--merge"),
        (["rename", path, "cat", "dog"], 1, "no class 'cat'"),
        (["threshold", path, "nan"], 1, "from 0 to 1"),
        (["threshold", path, 50], 1, "from 0 to 1"),
        (["teach", path, "box"], 2, "LABEL PATH..."),
    ]:
        assert expected in run(*arguments, status=status).err
    assert (path.read_bytes(), len(list_images(path))) == (before, 15)


def test_samples_are_listed_by_class_with_control_characters_escaped(run, path):
    run("rename", path, "ball", "a\tb\x1b[2J")
    result = run("samples", path, "--label", "a\tb\x1b[2J")
    assert result.err == "id\tlabel\tgroup\n"
    ids = [sample.id for sample in es.load(path).samples_[5:10]]
    assert result.out.splitlines() == [f"{each}\ta\\tb\\x1b[2J\t-" for each in ids]


def test_train_reports_suspect_samples_by_path(run, tmp_path, monkeypatch):
    near_copy = IMAGES[7].copy()
    near_copy[30, 25] ^= 8
    labels = ["can", *LABELS[1:], "ball", "can"]
    write_table(tmp_path, [*IMAGES, near_copy, IMAGES[12]], labels)
    monkeypatch.chdir(tmp_path)
    stderr = run("train", "labels.csv", "-o", "m.elm", "--faces").err
    ids = [sample.id for sample in es.load("m.elm").samples_]
    assert f"  {ids[0]}  0.png is labeled can but looks like box\n" in stderr
    assert f"  {ids[15]}  15.png is a near copy of 7.png\n" in stderr
    assert "  16.png repeats 12.png\n" in stderr
    records = run("samples", "m.elm", "--issues", "--json").records
    assert [(r["id"], r["kind"], r["suggested_label"], r["duplicate_of"]) for r in records] == [
        (ids[0], "label", "box", None),
        (ids[15], "duplicate", None, ids[7]),
    ]
    assert f"{ids[15]}\tball\t-\tduplicate\t0.4" in run("samples", "m.elm", "--issues").out


def test_long_lists_of_suspects_are_cut_unless_all_are_requested(run, tmp_path):
    table = write_table(tmp_path, IMAGES[:1] * 24, ["box"] * 24)
    arguments = "train", table, "-o", tmp_path / "m.elm", "--faces"
    stderr = run(*arguments).err
    assert (stderr.count(" repeats "), "and 3 more" in stderr) == (20, True)
    assert run(*arguments, "--issues").err.count(" repeats ") == 23


def test_a_table_is_the_input_of_train_teach_and_evaluate(run, tmp_path):
    table, path = write_table(tmp_path / "set", IMAGES, LABELS), tmp_path / "m.elm"
    run("train", table, "-o", path, "--faces")
    assert_same_model(path, fit_library_model())
    test_table = write_table(tmp_path / "test", *make_portraits(1))
    summary = json.loads(run("evaluate", path, test_table, "--json").out)
    assert (summary["accuracy"], summary["pictures"], summary["strangers"]) == (1, 20, 5)

    path.unlink()
    assert "1 class (1 new) from 5 images" in run("teach", path, "box", table, "--faces").err
    assert "3 classes (2 new) from 15 images (5 dup" in run("teach", path, table).err
    assert_same_model(path, fit_library_model())
    assert "no class 'cat'" in run("teach", path, "cat", table, status=1).err


def test_teach_background_equals_the_library(run, path, tmp_path):
    others = make_portraits(0, [3])[0]
    write_table(tmp_path / "others", others, range(5)).unlink()
    stderr = run("teach", path, "--background", tmp_path / "others").err
    assert "5 images of the background" in stderr
    assert_same_model(path, fit_library_model().teach(others, None))
    shutil.move(path, tmp_path / "moved.elm")
    run("teach", path, "--background", tmp_path / "others", status=1)
    assert not path.exists()
