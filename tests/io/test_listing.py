import os
from pathlib import Path

import numpy as np
import pytest
from file_trees import create_files, save_image
from PIL import Image

from elmsight.datasets.directory import read_folder
from elmsight.io.reading import find_images, read_frame, to_image_list

BLOCK = np.zeros((48, 64), bool)
BLOCK[8:28, 8:32] = True  # off center, so that every orientation is distinct
RGB = np.where(BLOCK[..., None], (200, 30, 30), (200, 200, 190)).astype(np.uint8)


def test_permission_error_affects_only_its_directory(tmp_path, monkeypatch):
    def scan_directory(directory, real_scandir=os.scandir):
        if directory == tmp_path / "b":
            raise PermissionError(13, "Permission denied", str(directory))
        return real_scandir(directory)

    for name in "abc":
        save_image(tmp_path / name / "1.png", RGB)
    monkeypatch.setattr(os, "scandir", scan_directory)
    assert [bool(files.error) for files in find_images(tmp_path)] == [False, True, False]
    with pytest.raises(PermissionError):
        read_folder(tmp_path)


def test_symlinks_are_followed_except_cycles(tmp_path):
    create_files(tmp_path, "elsewhere/x.png", "set/a/x.png")
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/a/back").symlink_to(tmp_path / "set")
    assert read_folder(tmp_path / "set")[1].tolist() == ["a", "b"]


@pytest.mark.parametrize("count", [3, 40])
def test_each_directory_is_listed_once_per_call(count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    colors = [f"cup/rgb/{index}.png" for index in range(count)]
    depths = [path.replace("rgb", "depth") for path in colors]
    create_files(tmp_path, *colors, *depths)
    scandir, scans = os.scandir, []
    monkeypatch.setattr(
        os, "scandir", lambda path: scans.append(Path(path).resolve()) or scandir(path)
    )
    for call in (find_images, to_image_list, lambda _: read_folder(".")[0]):
        scans.clear()
        assert [files.depth for files in call(colors)] == depths
        assert len(scans) == len(set(scans))


def test_new_file_is_found_although_the_directory_mtime_is_unchanged(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "3.png")
    os.utime(tmp_path, (0, 0))
    assert read_frame(tmp_path / "3.png").depth is None
    np.save(tmp_path / "3_depth.npy", np.ones((4, 4)))
    os.utime(tmp_path, (0, 0))
    assert read_frame(tmp_path / "3.png").depth is not None
