import gc
import os
import signal
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from recordings import write_video

import elmsight as es
from elmsight.io.recordings.frame_store import FrameStore

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 96, 128, 3), np.uint8)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")


def run_script(tmp_path, script, video_count=1):
    """Run `script` after `read_folder`, in a process with its own temporary directory."""
    for index in range(video_count):
        write_video(tmp_path / f"data/cup/{index}.mp4", IMAGES[:3, :32, :32])
    (tmp_path / "tmp").mkdir()
    prelude = """
import os, resource, sys
import elmsight as es
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
images = es.read_folder("data")[0]
"""
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    command = [sys.executable, "-c", prelude + script]
    return subprocess.run(command, cwd=tmp_path, env=environment, timeout=120).returncode


@pytest.fixture
def temporary_files(monkeypatch):
    """The file objects that `tempfile.TemporaryFile` returns during the test."""
    files, create_file = [], tempfile.TemporaryFile

    def record_file(**options):
        files.append(create_file(**options))
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", record_file)
    return files


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_killed_process_leaves_no_file(tmp_path, signal_name):
    number = int(getattr(signal, signal_name))
    assert run_script(tmp_path, f"os.kill(os.getpid(), {number})") == -number
    assert list((tmp_path / "tmp").iterdir()) == []


@posix_only
def test_frames_of_many_videos_survive_a_forked_child(tmp_path):
    script = """
def read_all():
    return [files.read().rgb.tobytes() for files in images]

expected = read_all()
assert len(expected) == 3 * 40
if os.fork() == 0:
    sys.exit(read_all() != expected)  # runs the finalizers
assert read_all() == expected
assert os.wait()[1] == 0
assert read_all() == expected
"""
    assert run_script(tmp_path, script, video_count=40) == 0  # more videos than descriptors


def test_stored_frames_are_not_in_memory_and_load_concurrently():
    store = FrameStore()
    tracemalloc.start()
    loaders = [store.write_frame(es.Frame(image)) for image in IMAGES]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < IMAGES.nbytes / 4
    with ThreadPoolExecutor(4) as executor:
        frames = list(executor.map(lambda load_frame: load_frame(), loaders))
    assert_array_equal([frame.rgb for frame in frames], IMAGES)
    assert frames[0].rgb.flags.writeable


def test_space_is_reused_and_the_file_is_closed_with_its_last_frame(temporary_files):
    store = FrameStore()
    load_first = store.write_frame(es.Frame(IMAGES[0]))
    for image in IMAGES:
        load_last = store.write_frame(es.Frame(image))
    (file,) = temporary_files
    assert os.fstat(file.fileno()).st_size < 6 * IMAGES[0].nbytes
    del store
    assert_array_equal([load_first().rgb, load_last().rgb], IMAGES[[0, -1]])
    del load_first, load_last
    gc.collect()
    assert file.closed


def test_image_files_need_no_temporary_file(turntable, temporary_files):
    es.read_folder(turntable)
    assert temporary_files == []
