"""Commands preserve unrelated files, existing classes and file permissions."""

import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import elmsight as es
from elmsight.persistence import model_store
from elmsight.pictures.synthetic import render, write_turntable

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")

FORMAT_1_MODEL = Path(__file__).parents[1] / "persistence/fixtures/format-1/objects.elm"


@pytest.fixture
def forbid_computation(monkeypatch):
    for method in ("fit", "identify"):
        monkeypatch.setattr(es.ObjectRecognizer, method, lambda *_: pytest.fail("model was used"))


def write_views(directory, size):
    """Write three frames, which differ from those of any other `size`."""
    write_turntable(directory, 1, 1, 1, size=size)
    return directory


def snapshot_directory(directory):
    return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in directory.iterdir()}


def test_unrelated_output_paths_are_rejected_before_any_computation(
    run, model, turntable, tmp_path, forbid_computation
):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "page.html").write_text(
        '<!doctype html>\n<html lang="en">\n<title>elmsight</title>'
    )
    (tmp_path / "link").symlink_to("notes.txt")
    (tmp_path / "directory").mkdir()
    (tmp_path / "model-link").symlink_to(model)
    (tmp_path / "model-hardlink").hardlink_to(model)
    os.mkfifo(tmp_path / "pipe")
    before = snapshot_directory(tmp_path)
    for name in ("notes.txt", "page.html", "link", "directory", "pipe"):
        assert name in run("train", turntable, "-o", tmp_path / name, "--force", status=1).err
        assert name in run("evaluate", model, turntable, "--report", tmp_path / name, status=1).err
        assert name in run("forget", tmp_path / name, "box", status=1).err
    for name in (model.name, "model-link", "model-hardlink"):
        result = run("evaluate", model, turntable, "--report", tmp_path / name, status=1)
        assert "is not a report" in result.err
    assert snapshot_directory(tmp_path) == before


def test_empty_files_and_earlier_outputs_are_replaced(run, turntable, tmp_path):
    (model := tmp_path / "model").touch()
    (report := tmp_path / "report").touch()
    for _ in range(2):
        run("train", turntable, "-o", model)
        run("evaluate", model, turntable, "--report", report)
    assert "100.0%" in report.read_text()


def test_train_drops_no_class_without_force(run, model, turntable, tmp_path):
    run("teach", model, "mug", write_views(tmp_path / "mug", 40))
    before = model.read_bytes()
    message = run("train", turntable, "-o", model, status=1).err
    assert "'mug'" in message
    assert "--force" in message
    assert model.read_bytes() == before
    run("train", turntable, "-o", model, "--force")
    assert es.load(model).classes_.tolist() == ["ball", "box", "can"]


def test_other_models_are_replaced_only_with_force(run, model, turntable, tmp_path):
    es.save(es.ELMRegressor().fit([[0], [1]], [0, 1]), table := tmp_path / "table.elm")
    model.write_bytes(model.read_bytes()[:-4] + b"XXXX")
    for path in (table, model):
        assert "--force" in run("train", turntable, "-o", path, status=1).err
        run("train", turntable, "-o", path, "--force")
        assert len(es.load(path).classes_) == 3


def test_class_added_during_training_is_not_dropped(run, model, turntable, monkeypatch):
    fit = es.ObjectRecognizer.fit

    def fit_with_concurrent_teach(*arguments):
        with model_store.edit_model(model) as other:
            other.teach(render(3, 0, 0, 30), "mug")
        return fit(*arguments)

    monkeypatch.setattr(es.ObjectRecognizer, "fit", fit_with_concurrent_teach)
    assert "'mug'" in run("train", turntable, "-o", model, status=1).err
    assert "mug" in es.load(model).classes_


def test_threaded_edits_are_saved_and_a_failed_one_is_rolled_back(model):
    def teach_class(number):
        with model_store.edit_model(model) as recognizer:
            recognizer.teach(render(3, number, 0, 30), f"new {number}")
            if number == 2:
                recognizer.forget("missing")

    with ThreadPoolExecutor(4) as pool:
        failed = [
            job.exception() is not None for job in [pool.submit(teach_class, n) for n in range(4)]
        ]
    assert failed == [False, False, True, False]
    assert es.load(model).classes_[3:].tolist() == ["new 0", "new 1", "new 3"]


def test_info_shows_the_format_of_the_file(run, turntable, tmp_path):
    model = shutil.copy(FORMAT_1_MODEL, tmp_path)
    assert run("info", model, "--json").records[0]["format"] == 1
    run("teach", model, "can", turntable / "can/can_1")
    assert run("info", model, "--json").records[0]["format"] == 3


FIRST_UID, SECOND_UID, SHARED_GID = 61001, 61002, 61000


@contextmanager
def switch_user(user):
    """Run as `user`, with the supplementary group `SHARED_GID` and a private umask."""
    groups, umask = os.getgroups(), os.umask(0o077)
    os.setgroups([SHARED_GID])
    os.setresgid(user, user, 0)
    os.setresuid(user, user, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups(groups)
        os.umask(umask)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="switching users requires root")
def test_two_users_can_edit_one_model(run, model, tmp_path):
    run("teach", model, "warm-up", write_views(tmp_path / "views", 39))  # import everything as root
    with tempfile.TemporaryDirectory() as name:
        shared = Path(shutil.copy(model, name))
        (old_lock := shared.with_name(f".{shared.name}.lock")).touch(0o644)
        for path, mode in ((shared.parent, 0o770), (shared, 0o660), (old_lock, 0o644)):
            os.chown(path, FIRST_UID, SHARED_GID)
            path.chmod(mode)
        for size, label in enumerate(("first", "second", "third"), 40):
            views = write_views(Path(name, label), size)
            user = SECOND_UID if label == "second" else FIRST_UID
            with switch_user(user):
                run("teach", shared, label, views)
        run("forget", shared, "warm-up")
        status = shared.stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (
            FIRST_UID,
            SHARED_GID,
            0o660,
        )
        assert es.load(shared).classes_[3:].tolist() == ["first", "second", "third"]
        shared.parent.chmod(0o1770)
        with switch_user(SECOND_UID):
            assert "sticky" in run("teach", shared, "fourth", views, status=1).err


def test_train_drops_no_taught_sample_without_force_and_keeps_the_threshold(
    run, model, turntable, tmp_path
):
    es.save(es.load(model).set_params(threshold=0.8), model)
    assert "keeps the threshold 0.8" in run("train", turntable, "-o", model, "--seed", 1).err
    write_views(tmp_path / "more", 40)
    assert "3 images of the known class box" in run("teach", model, "box", tmp_path / "more").err
    before = model.read_bytes()
    message = run("train", turntable, "-o", model, status=1).err
    assert "data (3, such as one of 'box')" in message
    assert model.read_bytes() == before
    run("train", turntable, "-o", model, "--force")
    assert (len(es.load(model).samples_), es.load(model).threshold) == (72, 0.8)


def test_train_recognizes_its_data_among_migrated_samples(run, model, turntable):
    migrated = es.load(model)
    samples = migrated._state.samples
    samples = replace(samples, ids=~samples.ids, is_migrated=~samples.is_migrated)
    migrated._state = replace(migrated._state, samples=samples)
    es.save(migrated, model)
    shutil.copytree(turntable, fewer := model.with_name("fewer"))
    shutil.rmtree(fewer / "box/box_1")
    assert "data (12," in run("train", fewer, "-o", model, "--seed", 1, status=1).err
    run("train", turntable, "-o", model, "--seed", 1)


def test_train_reverts_no_correction_without_force(run, model, turntable):
    corrected = es.load(model)
    es.save(corrected.relabel_samples([corrected.samples_[0].id], "can"), model)
    assert "(1, such as one of 'can')" in run("train", turntable, "-o", model, status=1).err


def test_train_and_then_teach_equals_train_on_everything(run, tmp_path):
    for name, kind, elevation in (("all/box", 0, 30), ("all/can", 2, 30), ("more", 2, 50)):
        (tmp_path / name).mkdir(parents=True)
        for azimuth in (0, 40, 80):
            image = Image.fromarray(render(kind, 0, azimuth, elevation, 48).rgb)
            image.save(tmp_path / name / f"photo {elevation + azimuth / 100}.png")
    run("train", tmp_path / "all", "-o", tmp_path / "taught.elm")
    run("teach", tmp_path / "taught.elm", "can", tmp_path / "more")
    shutil.copytree(tmp_path / "more", tmp_path / "all/can", dirs_exist_ok=True)
    run("train", tmp_path / "all", "-o", tmp_path / "trained.elm")
    assert (tmp_path / "taught.elm").read_bytes() == (tmp_path / "trained.elm").read_bytes()


def test_teach_reports_a_new_class_and_duplicates(run, model, tmp_path):
    write_views(tmp_path / "more", 40)
    assert "3 images of the new class mug;" in run("teach", model, " mug", tmp_path / "more").err
    assert "(3 duplicates counted once)" in run("teach", model, "mug", tmp_path / "more").err
    assert "already taught as 'mug'" in run("teach", model, "cup", tmp_path / "more", status=1).err
