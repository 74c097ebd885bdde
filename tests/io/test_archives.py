import pickle
import zipfile

import imagecodecs
import numpy as np
import pytest
from file_trees import save_image

import elmsight as es


def write_archive(path, names):
    """Write a uniform image, whose level is its index, under each of `names`."""
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for index, name in enumerate(names):
            archive.writestr(name, imagecodecs.png_encode(np.full((8, 8), index, np.uint8)))
    return path


def read_levels(path):
    images, labels, _ = pickle.loads(pickle.dumps(es.read_folder(path)))
    return [(label, files.read().grey[0, 0]) for files, label in zip(images, labels, strict=True)]


def test_sample_exports_are_classes(tmp_path):
    path = write_archive(tmp_path / "cup-samples.zip", ["10.jpg", "2.jpg", "__MACOSX/._2.jpg"])
    assert [frame.grey[0, 0] for frame in es.read_frames(path)] == [1, 0]
    write_archive(tmp_path / "Class 2-samples (1).zip", ["0.jpg"])
    assert read_levels(tmp_path) == [("Class 2", 0), ("cup", 1), ("cup", 0)]
    write_archive(tmp_path / "tin/Class 3-samples.zip", ["0.jpg"])
    assert read_levels(tmp_path)[3:] == [("tin", 0)]


def test_backups_and_unzipped_exports_are_skipped(tmp_path):
    for name in ("cup-samples.zip", "backup.zip", "cup-samples/old.zip"):
        write_archive(tmp_path / name, ["0.jpg"])
    save_image(tmp_path / "cup-samples/0.png", np.full((8, 8), 7, np.uint8))
    assert read_levels(tmp_path) == [("cup-samples", 7)]


def test_project_has_its_labels_in_the_file_names(tmp_path):
    names = ["cup-!-0.jpg", "cup-!-1.jpg", "with mask-!-0.jpg", "manifest.json"]
    path, expected = (
        write_archive(tmp_path / "x.tm", names),
        [("cup", 0), ("cup", 1), ("with mask", 2)],
    )
    zipfile.ZipFile(path).extractall(tmp_path / "unzipped")
    assert read_levels(path) == read_levels(tmp_path / "unzipped") == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["keras_model.h5", "labels.txt"], "has no images; in Teachable Machine, choose Download"),
        (["cup/0.jpg", "tin/0.jpg"], "unzip it"),
        (["0.jpg", "0_depth.png"], "unzip it"),
    ],
)
def test_other_archives_get_a_remedy(tmp_path, names, message):
    with pytest.raises(ValueError, match=message) as raised:
        es.read_folder(write_archive(tmp_path / "x.zip", names))
    assert "truncated" not in str(raised.value)
