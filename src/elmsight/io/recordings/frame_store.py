"""Spill decoded frames to an anonymous temporary file, so that memory use stays bounded."""

import mmap
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from elmsight.core.frame import Frame


class FrameStore:
    """Frames in one temporary file, which stays open until they are all garbage-collected.

    The file has no name (on Windows it is delete-on-close), so the operating system reclaims it
    however the process ends, and a forked child can only close its own descriptor. One thread
    writes. Reads map the file and use no shared offset, so they are safe across threads and forks.
    """

    def __init__(self) -> None:
        # Unbuffered, so that a forked child has nothing to flush.
        self._file = tempfile.TemporaryFile(buffering=0, prefix="elmsight-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._block_count = 0  # blocks have the size to which mmap offsets must be aligned
        self._free_offsets: dict[int, list[int]] = defaultdict(list)  # by length in blocks

    def write_frame(self, frame: Frame) -> Callable[[], Frame]:
        """Write `frame` and return its loader. Its space is reused once the loader is deleted."""
        data = memoryview(pickle.dumps(frame, pickle.HIGHEST_PROTOCOL))
        block_count = -(-len(data) // mmap.ALLOCATIONGRANULARITY)
        free_offsets = self._free_offsets[block_count]
        if not free_offsets:
            free_offsets.append(self._block_count * mmap.ALLOCATIONGRANULARITY)
            self._block_count += block_count
        offset = self._file.seek(free_offsets.pop())
        load_frame = partial(self._read_frame, offset, len(data))
        weakref.finalize(load_frame, free_offsets.append, offset)
        while data:  # an unbuffered write may be partial
            data = data[self._file.write(data) :]
        return load_frame

    def _read_frame(self, offset: int, size: int) -> Frame:
        with mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=offset) as data:
            return pickle.loads(data)
