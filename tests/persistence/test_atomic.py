import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import elmsight as es
from elmsight.persistence import atomic

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_write_clears_its_own_files_stale_temporary_files_and_no_others(tmp_path):
    others = [".m.elm.bak.0a1b2c3d.tmp", ".mXelm.0a1b2c3d.tmp", ".n.elm.0a1b2c3d.tmp", "m.elm.tmp"]
    for name in [".m.elm.0a1b2c3d.tmp", ".m.elm.ffffffff.tmp", *others]:
        (tmp_path / name).write_text("left behind")
    atomic.write_text(tmp_path / "m.elm", "new")
    assert list_names(tmp_path) == sorted(["m.elm", *others])


def test_a_temporary_file_in_use_is_left_alone(tmp_path):
    path = tmp_path / "file"
    with atomic.replace_atomically(path) as slow:
        slow.write(b"slow")
        atomic.write_text(path, "quick")
        assert path.read_text() == "quick"
    assert (path.read_text(), list_names(tmp_path)) == ("slow", ["file"])


def test_many_writers_all_succeed_and_a_reader_sees_whole_files(tmp_path):
    def write_and_read(number):
        atomic.write_text(tmp_path / "file", str(number % 10) * 10_000)
        text = (tmp_path / "file").read_text()
        return len(text), len(set(text))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(200))) == {(10_000, 1)}
    assert list_names(tmp_path) == ["file"]


def test_a_private_files_replacement_is_private_and_its_time_moves_on(tmp_path):
    (path := tmp_path / "file").touch(0o600)
    os.utime(path, (0, 0))
    with atomic.replace_atomically(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"secret")
    assert path.stat().st_mtime > 0


def test_only_a_regular_file_is_replaced_or_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "directory").mkdir()
    (tmp_path / "link").symlink_to("pipe")
    (tmp_path / "loop").symlink_to("loop")
    modes = {path: path.lstat().st_mode for path in tmp_path.iterdir()}
    for path in modes:
        with pytest.raises(OSError, match="not a regular file"):
            es.save(es.LBPFeatures(), path)
        with pytest.raises((ValueError, OSError), match=path.name):
            es.load(path)
    assert {path: path.lstat().st_mode for path in tmp_path.iterdir()} == modes


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "model.elm").write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        es.save(es.LBPFeatures(), path)
    assert (path.read_text(), list_names(tmp_path)) == ("old", ["model.elm"])


def test_a_mount_that_refuses_metadata_gets_a_file_that_is_as_private(tmp_path, monkeypatch):
    def raise_permission_error(*arguments, **options):
        raise PermissionError(1, "Operation not permitted")

    (path := tmp_path / "file").touch(0o600)
    for name in ("chmod", "chown", "utime"):
        monkeypatch.setattr(os, name, raise_permission_error)
    atomic.write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
