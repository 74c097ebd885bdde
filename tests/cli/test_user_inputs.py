"""The commands on split directories, Teachable Machine's exports and a truncated video."""

import shutil

import numpy as np
import pytest
from file_trees import save_image

import elmsight as es

RNG = np.random.default_rng(0)


def write_images(directory, count):
    for index in range(count):
        save_image(directory / f"{index}.jpg", RNG.integers(0, 256, (32, 32, 3), np.uint8))
    return directory


def test_train_and_evaluate_read_their_own_splits(run, tmp_path):
    for split, count in (("train", 3), ("valid", 1), ("test", 2)):
        for label in ("cup", "tin"):
            write_images(tmp_path / "set" / split / label, count)
    assert "2 classes from 6 images" in run("train", tmp_path / "set", "-o", tmp_path / "x.elm").err
    (summary,) = run("evaluate", tmp_path / "x.elm", tmp_path / "set", "--json").records
    assert summary["pictures"] == 4


def test_teachable_machine_samples_are_trained_taught_and_predicted(run, tmp_path):
    paths = [
        shutil.make_archive(tmp_path / f"{name}-samples", "zip", write_images(tmp_path / "raw", 2))
        for name in ("set/cup", "set/tin", "bowl")
    ]
    run("train", tmp_path / "set", "-o", model_path := tmp_path / "x.elm")
    run("teach", model_path, "bowl", paths[2])
    assert es.load(model_path).classes_.tolist() == ["bowl", "cup", "tin"]
    assert [r["guess"] for r in run("predict", model_path, paths[2], "--json").records] == [
        "bowl"
    ] * 2


def test_truncated_video_gives_its_results_and_exit_status_1(run, tmp_path):
    write_video = pytest.importorskip("recordings").write_video
    run("teach", tmp_path / "x.elm", "cup", write_images(tmp_path / "cup", 2))
    path = write_video(tmp_path / "x.mkv", RNG.integers(0, 256, (10, 48, 64, 3), np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    output = run("predict", tmp_path / "x.elm", path, "--json", status=1)
    assert 3 <= len(output.records) < 10
    assert f"after {len(output.records)} frames: the file is truncated" in output.err
    assert "truncated" in run("teach", tmp_path / "x.elm", "tin", path, status=1).err
