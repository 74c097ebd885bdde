"""Checkpoint the steps of a long run on disk, so that it can resume."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from elmsight import __version__
from elmsight.io.images.frame_files import FrameFiles
from elmsight.persistence import atomic


class Journal:
    """One JSON file per step, named by a hash of the version, the input files and the step key."""

    def __init__(self, directory: Path, images: Iterable[FrameFiles]) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory, self._input_hash = directory, hashlib.sha256(__version__.encode())
        for image in images:
            for path in map(Path, filter(None, (image.rgb, image.depth, image.mask))):
                status = path.stat()
                metadata = (path.parts[-3:], status.st_size, status.st_mtime_ns, image.depth_unit)
                self._input_hash.update(ascii(metadata).encode())

    def run_step(self, key: Any, compute: Callable[..., Any], *arguments: Any) -> Any:
        """Return the stored result for `key`, or else store and return ``compute(*arguments)``."""
        step_hash = self._input_hash.copy()
        step_hash.update(json.dumps(key).encode())
        path = self._directory / f"step-{step_hash.hexdigest()[:20]}.json"
        if not path.exists():
            atomic.write_text(path, json.dumps(compute(*arguments)))
        return json.loads(path.read_text())
