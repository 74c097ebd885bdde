"""Convert paths, arrays and Pillow images to frames."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from elmsight.core.camera import check_intrinsics
from elmsight.core.frame import Frame, check_depth_unit
from elmsight.io.errors import wrap_open_errors
from elmsight.io.images.archives import ARCHIVE_SUFFIXES, list_archive
from elmsight.io.images.filenames import RECORDING_SUFFIXES, get_suffix
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.listing import BAG_STORAGE_SUFFIXES
from elmsight.io.pairing import FilePairer
from elmsight.io.recordings.realsense import read_realsense
from elmsight.io.recordings.recording import Recording

PathLike: TypeAlias = str | os.PathLike[str]
ImageLike: TypeAlias = PathLike | FrameFiles | Frame | np.ndarray | Image.Image


def read_frame(
    path: PathLike, depth_unit: float | None = None, intrinsics: Sequence[float] | None = None
) -> Frame:
    """Read an image with its depth and mask files. Each call lists the file's directory.

    Parameters
    ----------
    path : path
        Any one of the frame's files.
    depth_unit, intrinsics
        See `Frame`.
    """
    files = path if isinstance(path, FrameFiles) else _find_files(Path(path), FilePairer())
    return apply_camera_parameters([files], depth_unit, intrinsics)[0].read()


def read_frames(
    source: PathLike,
    depth_unit: float | None = None,
    intrinsics: Sequence[float] | None = None,
    *,
    topics: Sequence[str] = (),
) -> Iterator[Frame]:
    """Lazily yield the frames of a video, a bag, a directory or a RealSense camera.

    Recordings and cameras require the ``video`` extra, and set each frame's `time`.

    Parameters
    ----------
    source : path, or "realsense"
        A video; a ROS 1 or ROS 2 bag, an MCAP file or a RealSense recording; an image, which may
        be animated; or a directory of any of these. "realsense" selects the connected camera.
    depth_unit, intrinsics
        See `Frame`. They override the values reported by a bag or a camera.
    topics : sequence of str
        The topics to read from a ROS bag: color, its aligned depth, or both. Required only if the
        choice is ambiguous, in which case the error lists the bag's topics.
    """
    if source == "realsense":
        yield from read_realsense(None, check_depth_unit(depth_unit), check_intrinsics(intrinsics))
        return
    for files in find_images(source, depth_unit, intrinsics):
        yield from files.iter_frames(topics) if isinstance(files, Recording) else [files.read()]


def find_images(
    paths: Iterable[PathLike] | PathLike,
    depth_unit: float | None = None,
    intrinsics: Sequence[float] | None = None,
) -> list[FrameFiles]:
    """List the frames in `paths` in the order given, searching directories recursively.

    The color, depth and mask files of a frame give one entry, and so does a video or a bag (a
    `Recording`). An invalid path gives an entry whose `read` raises the error.
    """
    pairer, entries = FilePairer(), list[FrameFiles]()
    for path in [Path(paths)] if isinstance(paths, str | os.PathLike) else map(Path, paths):
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir may raise PermissionError
            entries += _search_directory(path, pairer)
        elif get_suffix(path.name) in ARCHIVE_SUFFIXES:
            entries += list_archive(path)
        else:
            entries.append(Recording.from_animation(_find_files(path, pairer)))
    return apply_camera_parameters(list(dict.fromkeys(entries)), depth_unit, intrinsics)


def to_frame(image: ImageLike) -> Frame:
    """Read a path, or convert an array or a Pillow image. A `Frame` is returned unchanged."""
    if isinstance(image, Frame):
        return image
    if type(image) is not np.ndarray and isinstance(image, str | os.PathLike):
        return read_frame(image)
    return Frame(image)


def to_image_list(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    """Convert one image, an iterable or a stacked array to a list, without decoding anything.

    An array of shape (H, W), or (H, W, C) with C <= 4, is one image. Paths become `FrameFiles`.

    >>> len(to_image_list(np.zeros((5, 32, 32)))), len(to_image_list(np.zeros((32, 32, 3))))
    (5, 1)
    """
    items = _to_list(images)
    if not is_in_memory(items):
        pairer = FilePairer()
        for index, item in enumerate(items):
            if isinstance(item, str | os.PathLike) and not isinstance(item, FrameFiles):
                # A path that does not exist here may exist on a cluster's workers.
                items[index] = pairer.find_frame(Path(item)) or item
    return items


def is_in_memory(images: Iterable[ImageLike]) -> bool:
    """Return whether all `images` are frames or arrays, which need no decoding."""
    return set(map(type, images)) <= {Frame, np.ndarray}


def apply_camera_parameters(
    entries: list[FrameFiles], depth_unit: float | None, intrinsics: Sequence[float] | None
) -> list[FrameFiles]:
    """Return `entries` with `depth_unit` and `intrinsics` overridden, unless these are None."""
    unit, camera = check_depth_unit(depth_unit), check_intrinsics(intrinsics)
    if unit is None and camera is None:
        return entries
    return [
        replace(files, depth_unit=unit or files.depth_unit, intrinsics=camera or files.intrinsics)
        for files in entries
    ]


def _to_list(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    if isinstance(images, str | os.PathLike | Frame | Image.Image):
        return [images]
    if hasattr(images, "__array__"):
        array = np.asarray(images)
        if array.dtype.kind in "buif":
            is_single = array.ndim < 3 or (array.ndim == 3 and array.shape[2] <= 4)
            return [array] if is_single and array.shape != (0,) else list(array)
        if array.size == len(np.atleast_1d(array)):  # a vector or a column of paths or frames
            return array.ravel().tolist()
    if not isinstance(images, Iterable):
        raise ValueError(f"expected a list of paths, Frames or arrays; got {type(images).__name__}")
    return list(images)


def _find_files(path: Path, pairer: FilePairer) -> FrameFiles:
    if get_suffix(path.name) in RECORDING_SUFFIXES:
        return Recording.from_path(path)
    if path.name.endswith(BAG_STORAGE_SUFFIXES):  # rosbags decompresses only whole bags
        return Recording(str(path.parent))
    return pairer.find_frame(path) or FrameFiles(str(path))


def _search_directory(root: Path, pairer: FilePairer) -> list[FrameFiles]:
    entries: list[FrameFiles] = []
    for directory in pairer.listings.walk_tree(root):
        try:
            with wrap_open_errors():
                entries += pairer.list_frames(directory)
        except OSError as error:
            entries.append(FrameFiles(str(directory), error=str(error)))
    return entries or [FrameFiles(str(root), error=f"{root} contains no images; check the path")]
