"""Select a bounded number of frames from a recording in a single pass."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from PIL import Image

from elmsight.compute.progress import track_progress
from elmsight.core.frame import Frame
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.recordings.decoded_frames import DecodedFrame
from elmsight.io.recordings.frame_store import FrameStore
from elmsight.io.recordings.recording import Recording

Item = TypeVar("Item")
# Takes the frames, and a function that stores one frame and returns its entry.
Sampler: TypeAlias = Callable[[Iterable[Frame], Callable[[Frame], FrameFiles]], list[FrameFiles]]

MAX_KEYFRAMES = 48  # per recording: one view per 7.5 degrees of a full rotation
MAX_EVALUATION_FRAMES = 300  # every frame of a 10-second video
_LEVELS_PER_METER = 400  # so that 3 cm reaches the default `min_change`


@dataclass
class KeyframeSelector(Generic[Item]):
    """Selects up to `MAX_KEYFRAMES` mutually distinct frames of a stream, by their thumbnails."""

    store_frame: Callable[[Frame], Item]  # converts a selected frame to its entry in `keyframes`
    thumbnail_side: int = 24  # each cell averages out the noise of many pixels
    max_depth_meters: float = 2.0  # beyond this, sensor noise would count as change
    reduce_changes: Callable[..., np.ndarray] = np.max  # over the cells and channels
    min_change: float = 12  # levels of 255; a smaller change is noise or flicker
    keyframes: list[Item] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._thumbnails = np.empty((0, 4 * self.thumbnail_side**2), np.float32)
        self._distances = np.empty((0, 0))  # lower triangular: a pair's row is its later frame

    def compute_thumbnail(self, frame: Frame) -> np.ndarray:
        """Compute the mean color and depth of each cell. A missing modality is zero."""
        thumbnail = np.zeros((self.thumbnail_side, self.thumbnail_side, 4), np.float32)
        if frame.rgb is not None:
            thumbnail[..., :3] = self._downsample_plane(frame.rgb)
        if frame.depth is not None:
            valid_fraction = self._downsample_plane((frame.depth > 0).astype(np.float32))
            meters = self._downsample_plane(frame.depth.clip(max=self.max_depth_meters))
            thumbnail[..., 3] = meters / valid_fraction.clip(min=1e-6) * _LEVELS_PER_METER
        return thumbnail

    def add_frame(self, frame: Frame, thumbnail: np.ndarray) -> bool:
        """Select `frame` unless it is a near-duplicate, and return whether it was selected.

        Above `MAX_KEYFRAMES`, the later frame of the most similar pair is evicted.
        """
        changes = np.abs(self._thumbnails - thumbnail.ravel())
        if (self.reduce_changes(changes, axis=1) < self.min_change).any():
            return False
        distances = np.linalg.norm(changes, axis=1)
        if len(self.keyframes) == MAX_KEYFRAMES and distances.min() <= self._distances.min():
            return False
        self.keyframes.append(self.store_frame(frame))
        self._thumbnails = np.vstack([self._thumbnails, thumbnail.ravel()])
        self._distances = np.pad(self._distances, (0, 1), constant_values=np.inf)
        self._distances[-1, :-1] = distances
        if len(self.keyframes) > MAX_KEYFRAMES:
            index = int(self._distances.min(axis=1).argmin())
            del self.keyframes[index]
            self._thumbnails = np.delete(self._thumbnails, index, 0)
            self._distances = np.delete(np.delete(self._distances, index, 0), index, 1)
        return True

    def _downsample_plane(self, plane: np.ndarray) -> np.ndarray:
        size = (self.thumbnail_side, self.thumbnail_side)
        return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BOX))


def select_keyframes(frames: Iterable[Frame], store_frame: Callable[[Frame], Item]) -> list[Item]:
    """Select up to `MAX_KEYFRAMES` distinct frames, or the first frame if all are blank."""
    selector, first_blank = KeyframeSelector(store_frame), None
    for frame in frames:
        thumbnail = selector.compute_thumbnail(frame)
        if np.ptp(thumbnail, axis=(0, 1)).max() < selector.min_change:  # a fade or a covered lens
            first_blank = first_blank or frame
        else:
            selector.add_frame(frame, thumbnail)
    return selector.keyframes or ([store_frame(first_blank)] if first_blank else [])


def select_evenly_spaced(
    frames: Iterable[Frame], store_frame: Callable[[Frame], Item]
) -> list[Item]:
    """Select frames at the smallest power-of-two stride within `MAX_EVALUATION_FRAMES`."""
    selected, stride = list[Item](), 1
    for index, frame in enumerate(frames):
        if index % stride == 0:
            selected.append(store_frame(frame))
        if len(selected) > MAX_EVALUATION_FRAMES:
            selected, stride = selected[::2], 2 * stride
    return selected


def sample_recordings(
    entries: Sequence[FrameFiles], sampler: Sampler, topics: Sequence[str], max_side: int | None
) -> tuple[list[FrameFiles], list[int]]:
    """Replace each recording by the frames that `sampler` selects; also return source indices."""
    get_store = cache(FrameStore)  # created on demand; all recordings share its file descriptor

    def store_frame(path: str, frame: Frame) -> FrameFiles:
        return DecodedFrame(path, time=frame.time, source=get_store().write_frame(frame))

    recordings = [entry for entry in entries if isinstance(entry, Recording)]
    samples: dict[FrameFiles, list[FrameFiles]] = {
        entry: sampler(entry.iter_frames(topics, max_side), partial(store_frame, str(entry)))
        for entry in track_progress(recordings, "Reading", len(recordings))
    }
    groups = [samples.get(entry, [entry]) for entry in entries]
    source_indices = [index for index, group in enumerate(groups) for _ in group]
    return [entry for group in groups for entry in group], source_indices
