"""Play a frame source in real time and seek in it, advancing only on request."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Literal

from elmsight.core.frame import Frame
from elmsight.io.reading import find_images, read_frames
from elmsight.io.recordings.recording import Recording

_MAX_LAG_SECONDS = 0.05  # a frame that is later than this is dropped
_MAX_CONSECUTIVE_DROPS = 8  # a source that decodes slower than real time then plays slower
_RESYNC_SECONDS = 1.0  # a larger clock offset means a pause, or the start of another recording
_MAX_CACHED_PIXELS = 20_000_000  # of past frames, since a video is decoded from its start
_MAX_COUNTED_FRAMES = 20_000  # counting decodes them; later frames are counted as they play

SeekTarget = Literal["due", "next", "same", "previous", "first"] | int


class Player:
    """Holds the current `frame` and decodes one ahead, so that a slow client builds no queue.

    Parameters
    ----------
    open_source : function
        Returns the frames from a given index on. With `decodes_from_start` that index is always 0.
    frame_count : int or None
        A lower bound, or None for a camera, which paces itself and cannot seek.
    """

    def __init__(
        self,
        open_source: Callable[[int], Iterator[Frame]],
        frame_count: int | None = 1,
        decodes_from_start: bool = True,
    ) -> None:
        self._open_source, self._decodes_from_start = open_source, decodes_from_start
        self._decoder, self.frame_count = ThreadPoolExecutor(1), frame_count
        self._is_cached = decodes_from_start and frame_count is not None
        self._open_at(1)

    def count_frames(self) -> None:
        """Raise `frame_count` to the source's length, by decoding it separately."""
        with suppress(ValueError, OSError):  # reported when playback gets there
            for count, _ in enumerate(islice(self._open_source(0), _MAX_COUNTED_FRAMES), 1):
                self.frame_count = max(self.frame_count or 0, count)

    def seek_frame(self, target: SeekTarget, images_per_second: float = 30) -> None:
        """Go to `target`, which may be a frame number from 1. One past the end means the last."""
        if target == "due" and self.frame_count is not None:
            self._seek_due_frame(1 / images_per_second)
            return
        if target in ("due", "next"):
            self._load_next_frame()
        elif target == "first":
            self._open_at(1)
        elif target != "same":
            if self.frame_count is None:
                raise ValueError("A camera cannot seek; request the frame `due` or `next`.")
            self._seek_number(max(target if isinstance(target, int) else self.frame_number - 1, 1))
        self._sync_clock()

    @property
    def frame(self) -> Frame:
        return self._cache[self.frame_number - self._last_number - 1]

    def _open_at(self, number: int) -> None:
        frames = self._open_source(number - 1)
        if self.frame_count is None:  # releasing the old iterator lets a camera be opened again
            self._frames: Iterator[Frame] = frames
        frame = self._decoder.submit(next, frames).result()
        self._frames, pixel_count = frames, frame.shape[0] * frame.shape[1]
        cache_length = 1 + (_MAX_CACHED_PIXELS // pixel_count if self._is_cached else 0)
        self._cache = deque([frame], cache_length)
        self.frame_number = self._last_number = number  # the second is the cache's last frame
        self.end_reason: str | None = None  # once it is set, `frame` stays the last frame
        self._next_frame = self._decoder.submit(next, self._frames, None)
        self._sync_clock()

    def _seek_number(self, number: int) -> None:
        if 0 <= self._last_number - number < len(self._cache):
            self.frame_number, self.end_reason = number, None
        elif not self._decodes_from_start:
            self._open_at(min(number, self.frame_count or 1))
        elif number < self._last_number:
            self._open_at(1)
        while self.frame_number < number and self._load_next_frame():
            pass

    def _seek_due_frame(self, image_interval: float) -> None:
        """Go to the frame that is due, sleeping until its timestamp if necessary."""
        for _ in range(_MAX_CONSECUTIVE_DROPS + 1):
            if not self._load_next_frame():
                return
            timestamp = self.frame.time  # image files have none, and are never dropped
            offset = image_interval if timestamp is None else timestamp
            delay = self._clock_origin + offset - time.monotonic()
            if abs(delay) > _RESYNC_SECONDS:
                break
            time.sleep(max(delay, 0))
            if timestamp is None:
                break
            if delay > -_MAX_LAG_SECONDS:
                return
        self._sync_clock()

    def _load_next_frame(self) -> bool:
        if self.frame_number == self._last_number:
            try:
                frame = self._next_frame.result()
            except (ValueError, OSError) as error:
                self.end_reason = f"The source failed: {error}"
                return False
            if frame is None:
                self.end_reason = "The source has ended."
                return False
            self._cache.append(frame)
            self._last_number += 1
            self._next_frame = self._decoder.submit(next, self._frames, None)
        self.frame_number += 1
        self.frame_count = self.frame_count and max(self.frame_count, self.frame_number)
        return True

    def _sync_clock(self) -> None:
        self._clock_origin = time.monotonic() - (self.frame.time or 0)


def open_player(
    source: str,
    depth_unit: float | None = None,
    intrinsics: Sequence[float] | None = None,
    topics: Sequence[str] = (),
) -> Player:
    """Create the player of anything that `read_frames` takes."""

    def read_source(_: int) -> Iterator[Frame]:
        return read_frames(source, depth_unit, intrinsics, topics=topics)

    if source == "realsense":
        return Player(read_source, None)
    entries = find_images(source, depth_unit, intrinsics)
    if not any(isinstance(entry, Recording) for entry in entries):
        return Player(lambda index: (each.read() for each in entries[index:]), len(entries), False)
    player = Player(read_source)
    threading.Thread(target=player.count_frames, daemon=True).start()
    return player
