"""A video or a bag, as an entry in a list of image files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from elmsight.core.frame import Frame
from elmsight.io.errors import wrap_open_errors
from elmsight.io.images import filenames
from elmsight.io.images.decoding import is_animation
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.recordings.bags import read_bag
from elmsight.io.recordings.video import read_animation, read_video


@dataclass(frozen=True, slots=True)
class Recording(FrameFiles):
    """A video, an animated image or a bag, whose path is in `rgb`. Only `iter_frames` opens it."""

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Create an entry. A depth video gets an error, because it would decode as grayscale."""
        modality = filenames.parse_filename(filenames.get_stem(path.name))[0]
        is_depth = filenames.DEPTH in (modality, filenames.parse_directory_name(path.parent.name))
        if is_depth and filenames.get_suffix(path.name) in filenames.VIDEO_SUFFIXES:
            error = f"{path} is named as depth, but depth videos are unsupported"
            return cls(str(path), error=f"{error}; record a bag, or rename the file if it is color")
        return cls(str(path))

    @classmethod
    def from_animation(cls, files: FrameFiles) -> FrameFiles:
        """Return `files` as a recording if it is an animated image without depth or a mask."""
        is_alone = files == FrameFiles(files.rgb)
        return cls(files.rgb) if is_alone and is_animation(str(files)) else files

    def read(self) -> Frame:
        raise ValueError(self.error or f"{self} is a recording; read it with read_frames")

    def iter_frames(
        self, topics: Sequence[str] = (), max_side: int | None = None
    ) -> Iterator[Frame]:
        """Decode the frames lazily: a bag's `topics`, or a video downscaled to `max_side`."""
        if self.error:
            raise ValueError(self.error)
        with wrap_open_errors():
            self.path.stat()
        suffix = "" if self.path.is_dir() else filenames.get_suffix(self.name)
        if suffix in filenames.VIDEO_SUFFIXES:
            frames = read_video(str(self), self.intrinsics, max_side)
        elif suffix in filenames.IMAGE_SUFFIXES:
            frames = read_animation(str(self), self.intrinsics)
        else:
            topics = [topics] if isinstance(topics, str) else topics
            frames = read_bag(str(self), self.depth_unit, self.intrinsics, topics)
        if (first_frame := next(frames, None)) is None:
            raise ValueError(f"{self} has no frames, or only transparent ones; record it again")
        yield first_frame
        yield from frames
