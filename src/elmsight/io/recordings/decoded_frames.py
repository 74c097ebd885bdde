"""Decoded frames of recordings, usable wherever image files are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from elmsight.core.frame import Frame
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.recordings.recording import Recording

_MAX_BATCH_PIXELS, _MAX_BATCH_FRAMES = 3_000_000, 256  # up to three batches are in memory


@dataclass(frozen=True, slots=True)
class DecodedFrame(FrameFiles):
    """The frame at `time` seconds of the recording `rgb`. `source` is the frame or its loader."""

    source: Frame | Callable[[], Frame] = field(kw_only=True, repr=False)

    def __reduce__(self) -> tuple:
        """Pickle the pixels, because another process cannot open the `FrameStore`."""
        return partial(type(self), time=self.time, source=self.read()), (self.rgb,)

    def read(self) -> Frame:
        return self.source if isinstance(self.source, Frame) else self.source()


def iter_batches(
    entries: Iterable[FrameFiles], topics: Sequence[str] = (), max_side: int | None = None
) -> Iterator[list[FrameFiles]]:
    """Yield image files unchanged and recordings as batches of frames, prefetching one batch.

    A recording that fails ends with an entry whose `read` raises the error.
    """
    batches = _decode_batches(entries, topics, max_side)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, batches, None)
        while (batch := future.result()) is not None:
            future = executor.submit(next, batches, None)
            yield batch


def _decode_batches(
    entries: Iterable[FrameFiles], topics: Sequence[str], max_side: int | None
) -> Iterator[list[FrameFiles]]:
    for recording, group in groupby(entries, lambda e: e if isinstance(e, Recording) else None):
        if not isinstance(recording, Recording):
            yield list(group)
            continue
        batch: list[FrameFiles] = []
        try:
            for frame in recording.iter_frames(topics, max_side):
                batch.append(DecodedFrame(str(recording), time=frame.time, source=frame))
                pixel_count = len(batch) * frame.shape[0] * frame.shape[1]
                if len(batch) >= _MAX_BATCH_FRAMES or pixel_count >= _MAX_BATCH_PIXELS:
                    yield batch
                    batch = []
        except (ValueError, OSError) as error:
            batch.append(FrameFiles(str(recording), error=str(error)))
        if batch:
            yield batch
