import gc
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from recordings import write_rgbd_bag, write_video

import elmsight as es
from elmsight.io.reading import find_images
from elmsight.io.recordings.decoded_frames import iter_batches
from elmsight.io.recordings.recording import Recording
from elmsight.pictures.synthetic import render

RGB = np.full((48, 64, 3), (200, 200, 190), np.uint8)
RGB[8:28, 8:32] = 200, 30, 30


def is_close(actual, expected):
    return actual.shape == expected.shape and np.abs(actual - expected.astype(int)).mean() < 4


@pytest.mark.parametrize("name", ["x.mp4", "x.bag", "x.mcap", "x.db3"])
def test_error_names_the_missing_or_corrupt_recording(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=name):
        next(es.read_frames(tmp_path / name))
    (tmp_path / name).write_text("not a recording")
    with pytest.raises(ValueError, match=f"cannot decode .*{name}: "):
        next(es.read_frames(tmp_path / name))
    with pytest.raises(ValueError, match="read_frames"):
        es.read_frame(tmp_path / name)


@pytest.mark.parametrize(
    ("source", "module"),
    [("x.mp4", "av"), ("x.bag", "rosbags.highlevel"), ("realsense", "pyrealsense2")],
)
def test_missing_extra_reports_the_install_command(tmp_path, monkeypatch, source, module):
    monkeypatch.chdir(tmp_path)
    (tmp_path / source).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=r"pip install .\.\[video\]"):
        next(es.read_frames(source))


def test_depth_video_is_rejected(tmp_path):
    with pytest.raises(ValueError, match=r"x_depth\.mkv is named as depth"):
        next(es.read_frames(write_video(tmp_path / "x_depth.mkv", [RGB])))


def test_each_recording_is_a_group(tmp_path):
    root, frames = tmp_path / "set", [render(0, 0, 90 * n, 20 * n + 10, 48) for n in range(3)]
    videos = [write_video(root / f"cup/{n}", [RGB, ~RGB]) for n in ("a.mp4", "b.mov", "live.MOV")]
    Image.fromarray(RGB).save(root / "cup/live.jpg")
    videos[2].write_bytes(videos[2].read_bytes() + b"com.apple.quicktime.content.identifier")
    bag = write_rgbd_bag(root / "tin/monday", frames)
    images, labels, groups = es.read_folder(root)
    assert labels.tolist() == ["cup"] * 5 + ["tin"] * 3
    assert groups.tolist() == ["cup", *map(str, [videos[0]] * 2 + [videos[1]] * 2 + [bag] * 3)]
    assert sum(1 for _ in es.read_frames(root)) == 8
    payload = pickle.dumps(images[-1])
    del images
    gc.collect()
    assert_array_equal(pickle.loads(payload).read().depth, frames[-1].depth)


def test_batches_are_bounded_downscaled_and_complete(tmp_path):
    path = write_video(tmp_path / "x.mp4", [RGB] * 300)
    batches = list(iter_batches([Recording(str(path))], max_side=32))
    assert [len(batch) for batch in batches] == [256, 44]
    assert is_close(batches[1][0].read().rgb, RGB[::2, ::2])


def test_video_with_the_stem_of_a_photo_is_listed(tmp_path):
    write_video(tmp_path / "cup.mov", [RGB])
    Image.fromarray(RGB).save(tmp_path / "cup.jpg")
    assert [files.name for files in find_images(tmp_path)] == ["cup.jpg", "cup.mov"]


@pytest.mark.parametrize(("photo", "video"), [("HEIC", "MP4"), ("heif", "MOV"), ("JPG", "mp4")])
def test_video_of_a_live_photo_is_skipped(tmp_path, photo, video):
    path = write_video(tmp_path / f"IMG_0001.{video}", [RGB])
    path.write_bytes(path.read_bytes() + b"com.apple.quicktime.content.identifier")
    assert [files.name for files in find_images(tmp_path)] == [path.name]
    (tmp_path / f"IMG_0001.{photo}").touch()
    assert [files.name for files in find_images(tmp_path)] == [f"IMG_0001.{photo}"]
