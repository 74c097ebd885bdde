import errno
import importlib
import os
import sys

import numba
import pytest


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that defines a kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    source = "from elmsight.compute.jit import kernel\n@kernel\ndef square(x):\n    return x * x\n"
    (tmp_path / "cached_kernel.py").write_text(source)

    def import_kernel():
        sys.modules.pop("cached_kernel", None)
        return importlib.import_module("cached_kernel").square

    return import_kernel


def raise_disk_full(*arguments, **options):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("extension", ["nbi", "nbc"])
@pytest.mark.parametrize("size_fraction", [0, 0.5])
def test_truncated_cache_file_is_rebuilt(load_kernel, tmp_path, extension, size_fraction):
    load_kernel()(3)
    (path,) = tmp_path.rglob(f"*.{extension}")
    os.truncate(path, int(path.stat().st_size * size_fraction))
    assert load_kernel()(3) == 9
    square = load_kernel()
    assert square(4) == 16
    assert square.stats.cache_hits.total() == 1


@pytest.mark.parametrize("has_empty_index", [False, True])
def test_kernel_runs_when_cache_writes_fail(load_kernel, tmp_path, monkeypatch, has_empty_index):
    if has_empty_index:
        load_kernel()(3)
        next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    square = load_kernel()
    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert square(3) == 9


def test_kernel_runs_without_a_cache_directory(load_kernel, monkeypatch):
    monkeypatch.setattr(os, "makedirs", raise_disk_full)
    square = load_kernel()
    assert square(3) == 9
    assert square.stats.cache_path is None
