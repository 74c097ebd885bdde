"""Atomic file replacement.

The content goes to a hidden temporary file beside the target, which is then renamed over it. A
writer locks its temporary file, so an unlocked one was left by a killed process and is removed.
"""

import os
import re
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

PathLike = str | os.PathLike[str]

_RETRY_DELAYS_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


def resolve_path(path: PathLike) -> Path:
    """Follow any links. Unlike `Path.resolve`, this does not raise for a link loop."""
    return Path(os.path.realpath(path))


def check_writable(path: PathLike) -> None:
    """Raise `OSError` unless `path` is free, or is a regular file that this user may replace."""
    target = resolve_path(path)
    directory = target.parent
    if not directory.is_dir():
        raise OSError(f"Cannot write {path}; name a file in a directory that exists.")
    if (Path(path).exists() or target.is_symlink()) and not Path(path).is_file():
        raise OSError(f"Cannot write {path}, which is not a regular file; choose another name.")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise PermissionError(f"Cannot write {path}; get write permission for {directory}.")
    if not target.exists():
        return
    if not target.stat().st_mode & 0o222:  # a rename would ignore the mode
        raise PermissionError(f"Cannot write {path}, which is read-only; copy it, or chmod u+w it.")
    owners = (0, target.stat().st_uid, directory.stat().st_uid)
    if directory.stat().st_mode & stat.S_ISVTX and os.geteuid() not in owners:
        raise PermissionError(
            f"Cannot write {path}, since only a file's owner may replace it in {directory}; "
            "share it in a directory without the sticky bit."
        )


def has_content(path: PathLike) -> bool:
    return Path(path).exists() and Path(path).stat().st_size > 0


def write_text(path: PathLike, text: str) -> None:
    """Replace `path` with `text` in UTF-8."""
    with replace_atomically(path) as file:
        file.write(text.encode(errors="replace"))


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Yield an open file that replaces `path`, with its permissions, once it is on disk."""
    check_writable(path)
    target = resolve_path(path)
    try:
        _remove_stale_files(target)
        with _open_temporary_file(target) as (temporary_path, file):
            if target.exists():
                _copy_permissions(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # it cannot rename an open file
                file.close()
            _replace_file(temporary_path, target)
    except OSError as error:
        raise OSError(
            f"Cannot write {path} ({error.strerror or error}); check the directory's free space."
        ) from error


def _replace_file(source: Path, target: Path) -> None:
    """Rename `source` over `target`, which Windows refuses while a reader has `target` open."""
    for delay in _RETRY_DELAYS_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


@contextmanager
def _open_temporary_file(target: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a new, locked file beside `target`, which is removed unless it was renamed."""
    # Created with the target's mode, so a private file stays private where chmod is refused.
    opener = partial(os.open, mode=target.stat().st_mode & 0o777 if target.exists() else 0o666)
    while True:
        path = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
        file = open(path, "xb", opener=opener)  # noqa: SIM115
        try:
            with file:
                if sys.platform != "win32":
                    with suppress(OSError):  # without lock support, nothing is removed either
                        fcntl.flock(file, fcntl.LOCK_EX)
                if path.exists():  # else another writer removed it just before it was locked
                    yield path, file
                    return
        finally:
            path.unlink(missing_ok=True)


def _remove_stale_files(target: Path) -> None:
    pattern = re.compile(rf"\.{re.escape(target.name)}\.\w+\.tmp")
    for path in target.parent.glob(".*.tmp"):
        if pattern.fullmatch(path.name) and path.is_file():
            with suppress(OSError):  # it is in use, gone, or another user's
                if sys.platform == "win32":  # it cannot remove an open file
                    path.unlink()
                    continue
                with path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, owner, mode and ACL, as far as this user and this file system allow."""
    if sys.platform != "win32":
        for owner, group in ((-1, source.stat().st_gid), (source.stat().st_uid, -1)):
            with suppress(OSError):
                os.chown(destination, owner, group)
    for copy_metadata in (shutil.copymode, shutil.copystat):  # the second stops at any EPERM
        with suppress(OSError):
            copy_metadata(source, destination)
