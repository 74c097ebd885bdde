"""Find annotation files in a directory tree, and the images that they refer to."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from elmsight.datasets.splits import parse_split
from elmsight.io.errors import wrap_decode_errors
from elmsight.io.images.filenames import get_stem, get_suffix, make_natural_key, normalize_unicode
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.pairing import FilePairer
from elmsight.io.recordings.recording import Recording

ANNOTATION_DIRECTORY = re.compile(r"annotations?|labels?", re.IGNORECASE)
MASK_DIRECTORIES = {"SegmentationClass", "SegmentationObject"}  # of Pascal VOC
MAX_SNIFFED_FILES = 16  # per directory, to decide whether it contains annotations
_IMAGE_DIRECTORY = re.compile(r"(jpeg|png)?images?|imgs?|rgb|colou?r", re.IGNORECASE)
_HEAD_BYTES = 4096


class FileTree:
    """A cached view of the directories in and around `root`, an absolute path."""

    def __init__(self, root: Path, config_path: Path | None = None) -> None:
        self.root = root
        self.config_path = config_path  # the YOLO configuration file, if the caller chose one
        self._pairer = FilePairer()
        self._images: dict[Path, dict[str, list[FrameFiles]]] = {}

    def walk_directories(self) -> Iterator[Path]:
        return self._pairer.listings.walk_tree(self.root)

    def list_files(self, directory: Path, *suffixes: str) -> list[Path]:
        """List the files with one of the lowercase `suffixes`, in natural order."""
        names = [n for n in self._pairer.listings[directory].files if get_suffix(n) in suffixes]
        return [directory / name for name in sorted(names, key=make_natural_key)]

    def list_color_images(self, directory: Path) -> list[FrameFiles]:
        """List the color images with their depth and mask files, in natural order."""
        frames = self._pairer.list_frames(directory)
        return [files for files in frames if files.rgb and not isinstance(files, Recording)]

    def find_images(self, directory: Path, stem: str) -> list[FrameFiles]:
        """Find the images named `stem`. Letter case is ignored unless there is an exact match."""
        if directory not in self._images:
            self._images[directory] = self._index_images(directory) if directory.is_dir() else {}
        matches = self._images[directory].get(fold_name(stem), [])
        return [files for files in matches if get_stem(files.name) == stem] or matches

    def find_image_directory(self, directory: Path, annotation_files: list[Path]) -> Path | None:
        """Find the directory with images named like the `annotation_files` of `directory`."""
        for candidate in self._iter_image_directories(directory):
            if any(self.find_images(candidate, file.stem) for file in annotation_files):
                return candidate
        return None

    def get_default_image_directory(self, directory: Path) -> Path:
        """Return where the images of `directory` belong: its counterpart, or else itself."""
        return next(self._iter_counterparts(directory), directory)

    def _iter_image_directories(self, directory: Path) -> Iterator[Path]:
        yield directory
        yield from self._iter_counterparts(directory)
        yield from self._list_subdirectories(directory, _IMAGE_DIRECTORY)
        # LabelImg saves to any directory. Only one without images can belong to a neighbor.
        is_named = ANNOTATION_DIRECTORY.fullmatch(directory.name)
        if (is_named or directory != self.root) and not self._pairer.listings[directory].images:
            yield directory.parent
            for sibling in self._list_subdirectories(directory.parent):
                is_same_split = parse_split(sibling.name) == parse_split(directory.name)
                if is_same_split and sibling.name not in MASK_DIRECTORIES:
                    yield sibling

    def _iter_counterparts(self, directory: Path) -> Iterator[Path]:
        """Map labels/train to images/train, and Annotations to JPEGImages."""
        for ancestor in (directory, *directory.parents):
            if ANNOTATION_DIRECTORY.fullmatch(ancestor.name):
                for sibling in self._list_subdirectories(ancestor.parent, _IMAGE_DIRECTORY):
                    yield sibling / directory.relative_to(ancestor)
                return

    def _list_subdirectories(
        self, directory: Path, pattern: re.Pattern | None = None
    ) -> list[Path]:
        names = self._pairer.listings[directory].subdirectories
        return [directory / name for name in names if pattern is None or pattern.fullmatch(name)]

    def _index_images(self, directory: Path) -> dict[str, list[FrameFiles]]:
        index = defaultdict(list)
        for files in self.list_color_images(directory):
            index[fold_name(get_stem(files.name))].append(files)
        # A file with its own annotation is a color image, even if it is named "mask_1.png".
        for name in self._pairer.listings[directory].images:
            index.setdefault(fold_name(get_stem(name)), [FrameFiles(str(directory / name))])
        return dict(index)


def select_image(matches: list[FrameFiles], source: Path, name: str = "") -> FrameFiles:
    """Select among images with the same stem, by the file `name` that `source` declares."""
    named = [files for files in matches if fold_name(files.name) == fold_name(name)]
    if len(matches := named or matches) == 1:
        return matches[0]
    return FrameFiles(error=f"{source} matches both {matches[0]} and {matches[1]}; remove one")


def iter_path_suffixes(text: str) -> Iterator[Path]:
    r"""Yield the relative paths that a path from another machine may denote, longest first.

    >>> [path.as_posix() for path in iter_path_suffixes(r"C:\data\train\1.jpg")]
    ['data/train/1.jpg', 'train/1.jpg']
    """
    path = PureWindowsPath(text)  # accepts both separators
    parts = [part for part in path.parts if part not in (path.anchor, "..")]
    for index, part in enumerate(parts):
        yield Path(*parts[index:])
        # Without its split, the path could denote a file of another. C:\dev is no split.
        if parse_split(part) and part.lower() != "dev":
            return


def fold_name(name: str) -> str:
    return normalize_unicode(name).casefold()


def read_head(path: Path) -> bytes:
    """Return the start of a file as ASCII, from UTF-8 or UTF-16. It serves to detect a format."""
    with suppress(OSError), path.open("rb") as file:
        return re.sub(rb"[\0\x80-\xff]", b"", file.read(_HEAD_BYTES)).strip()
    return b"unreadable"


def read_lines(path: Path) -> list[str]:
    """Read the stripped lines of a text file, including blank ones."""
    with wrap_decode_errors(str(path), "save it as UTF-8 text"):
        return [line.strip() for line in path.read_text("utf-8-sig").split("\n")]
