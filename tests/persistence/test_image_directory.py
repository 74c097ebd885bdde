import copy
import os
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from samples import make_portraits

import elmsight as es
from elmsight.persistence.image_directory import ImageDirectory
from elmsight.persistence.sample_image import SampleImage, Scene
from elmsight.pictures.synthetic import render
from elmsight.recognition.samples import compute_sample_id, format_sample_id


def encode_frames(frames, scene=None):
    return {
        format_sample_id(compute_sample_id(frame)): SampleImage.from_frame(frame, "take", scene)
        for frame in frames
    }


def list_files(directory):
    return {path for path in directory.path.rglob("*") if path.is_file()}


def read_labels(directory):
    """Return each image's label by its sample ID, as `train` reads and hashes them."""
    images, labels, _ = es.read_folder(directory.path)
    ids = (format_sample_id(compute_sample_id(image.read())) for image in images)
    return dict(zip(ids, labels.tolist(), strict=True))


def remove_images(directory, model):
    """Remove the samples that `model` lacks, as an edit does."""
    directory.prepare_save(model, {}, directory.get_sample_ids())
    directory.reconcile_images(model)


def get_labels(model):
    return {sample.id: sample.label for sample in model.samples_}


@pytest.fixture(scope="module")
def frames():
    return [es.Frame(image) for image in make_portraits(0, [0, 1])[0][3:7]]


@pytest.fixture(scope="module")
def fitted(frames):
    return es.FaceRecognizer(random_state=0).fit(frames, ["ada", "ada", "bob", "bob"])


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


@pytest.fixture
def directory(tmp_path, model, frames):
    directory = ImageDirectory(tmp_path / "people.elm")
    directory.prepare_save(model, encode_frames(frames))
    directory.reconcile_images(model)
    return directory


def test_color_depth_and_mask_keep_the_sample_id(tmp_path):
    frames = [render(kind, 0, 0, 30, 32) for kind in (0, 1)]
    frames[1].depth = frames[1].depth * np.float32(1.00037)  # not whole millimeters
    model = es.ObjectRecognizer(random_state=0).fit(frames, ["box", "ball"])
    directory = ImageDirectory(tmp_path / "m.elm")
    directory.prepare_save(model, encode_frames(frames))
    assert read_labels(directory) == get_labels(model)
    assert directory.path == tmp_path / "m.elm.images"
    assert directory.path.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "label",
    ["../a/b", "..", ".a", "CON", "a.", "depth", "mask", "train", "background", "\u65e5" * 255],
    ids=lambda label: ascii(label)[:12],
)
def test_train_reads_a_label_that_is_no_directory_name(directory, model, label):
    directory.reconcile_images(model.rename("ada", label).rename("bob", "test"))
    assert read_labels(directory) == get_labels(model)
    remove_images(directory, model.forget(label))
    assert len(list(directory.path.glob("[!.]*"))) == 1


def test_scenes_are_read_as_annotations(tmp_path, model, frames):
    directory = ImageDirectory(tmp_path / "m.elm")
    directory.prepare_save(model, encode_frames(frames[:1], Scene((1, 2, 30, 40), [(5, 5, 9, 9)])))
    directory.reconcile_images(model.rename("ada", "train/<a>"))
    assert es.read_annotations(directory.path)[1] == [
        [
            es.Annotation("train/<a>", (1, 2, 30, 40)),
            es.Annotation("train/<a>", (5, 5, 9, 9), ignore=True),
        ]
    ]


def test_files_of_the_user_are_never_moved_or_deleted(directory, model):
    recorded = next(directory.path.glob("ada/take/*.png"))
    own_files = {directory.path / "ada" / recorded.name, recorded.with_name(f"{'0' * 16}.png")}
    for path in own_files:
        path.write_bytes(recorded.read_bytes())
    directory.reconcile_images(model.rename("ada", "eve"))
    remove_images(directory, es.FaceRecognizer())
    assert list_files(directory) == own_files


def test_an_index_cannot_name_a_file_outside_its_directory(directory, model):
    (outside := directory.path.with_name("photo.png")).touch()
    (directory.path / ".index.json").write_text('{"photo": [[".."], "", null, true]}')
    with pytest.raises(OSError, match="is corrupt"):
        directory.reconcile_images(model)
    assert outside.exists()


class Crash(BaseException):
    pass


@pytest.mark.parametrize("is_first_edit", [False, True])
def test_crash_at_any_step_is_repaired(tmp_path, model, frames, monkeypatch, is_first_edit):
    """Each change of the file system is the last in turn, and no cleanup runs after it."""
    old = None if is_first_edit else copy.copy(model).remove_samples([model.samples_[3].id])
    new = copy.copy(model).remove_samples([model.samples_[0].id]).rename("ada", "eve")

    def limit_calls(function):
        def call_or_crash(*arguments, **options):
            if next(calls) >= limit:
                raise Crash
            return function(*arguments, **options)

        return call_or_crash

    for limit in count():
        directory, calls, saved = ImageDirectory(tmp_path / f"{limit}.elm"), count(), old
        if old:
            directory.prepare_save(old, encode_frames(frames))
            directory.reconcile_images(old)
        with monkeypatch.context() as patch:
            for name in ("mkdir", "replace", "rmdir", "unlink"):
                patch.setattr(Path, name, limit_calls(getattr(Path, name)))
            patch.setattr(os, "fsync", limit_calls(lambda descriptor: None))
            try:
                directory.prepare_save(new, encode_frames(frames), directory.get_sample_ids())
                directory.reconcile_images(saved := new)
                break
            except Crash:
                pass
        directory.reconcile_images(saved or es.FaceRecognizer())
        images = [path for path in list_files(directory) if ".png" in path.name]
        assert len(images) == (len(saved.samples_) if saved else 0)
        assert saved is None or read_labels(directory) == get_labels(saved)
    assert limit > 10
