"""List the images, recordings and subdirectories of a directory, skipping unrelated files."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from elmsight.io.images import filenames
from elmsight.io.images.archives import ARCHIVE_SUFFIXES, SAMPLES_NAME
from elmsight.io.images.filenames import RECORDING_SUFFIXES, get_stem, get_suffix, make_natural_key

# Those of operating systems and file servers. "Trash" and "Recycled" may be classes.
_SYSTEM_DIRECTORY = re.compile(
    r"[#@$~](recycle(\.bin|bin| bin)?|(recently-)?snapshots?|eadir|tmp|sharebin|transcode|__thumb)"
    r"|(?-i:RECYCLE[RD]|LOST\.DIR)|found\.\d{3}|lost\+found|system volume information"
    r"|network trash folder|temporary items|__macosx|__pycache__",
    re.IGNORECASE,
)
# Skipped without being opened: the Washington data set has a text file for every frame.
_IGNORED_SUFFIXES = {"txt", "md", "json", "csv", "xml", "yaml", "db", "ini", "pcd", "bak"}
BAG_STORAGE_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_LIVE_PHOTO_KEY = b"com.apple.quicktime.content.identifier"  # links a video to its photo
_METADATA_BYTES = 2**18  # a video's metadata is within this distance of its start or end
_IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|BM....\0\0|II\*\0|MM\0\*|RIFF....WEBP|P[1-6]\s"
    rb"|....ftyp(?:hei[cx]|mif1|avif)",
    re.S,
)


class DirectoryListing:
    """A snapshot of a directory's entries, except hidden ones. Files are classified lazily."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.files: list[str] = []
        subdirectories: list[str] = []
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.name[0] != ".":
                    (subdirectories if entry.is_dir() else self.files).append(entry.name)
        subdirectories = [name for name in subdirectories if not _SYSTEM_DIRECTORY.fullmatch(name)]
        self.subdirectories = sorted(subdirectories, key=make_natural_key)
        self.modalities = filenames.infer_directory_modalities(self.subdirectories)

    @cached_property
    def images(self) -> list[str]:
        return self.select_images(self.files)

    @cached_property
    def is_bag(self) -> bool:
        """Whether the directory itself is a ROS 2 bag."""
        has_metadata = "metadata.yaml" in self.files
        return has_metadata and any(name.endswith(BAG_STORAGE_SUFFIXES) for name in self.files)

    @cached_property
    def recordings(self) -> list[str]:
        """The videos and bags, except the videos that belong to iPhone Live Photos."""
        names = {name for name in self.files if get_suffix(name) in RECORDING_SUFFIXES}
        if names:
            photos = {get_stem(n) for n in self.files if get_suffix(n) in filenames.PHOTO_SUFFIXES}
            candidates = [name for name in names if get_stem(name) in photos]
            names -= {name for name in candidates if _is_live_photo(self._directory / name)}
        return sorted(names, key=make_natural_key)

    @cached_property
    def archives(self) -> list[str]:
        """The zip files of samples that were not unzipped, or all if there is nothing else."""
        names = [name for name in self.files if get_suffix(name) in ARCHIVE_SUFFIXES]
        if names and (self.subdirectories or len(names) < len(self.files)):
            names = [n for n in names if SAMPLES_NAME.fullmatch(n)]
            names = [n for n in names if get_stem(n) not in self.subdirectories]
        return sorted(names, key=make_natural_key)

    def select_images(self, names: list[str]) -> list[str]:
        """Select the images among `names`: by suffix, or by signature if the suffix is unknown."""
        images, unknown = [], []
        for name in names:
            suffix = get_suffix(name)
            if suffix in filenames.IMAGE_SUFFIXES:
                images.append(name)
            elif suffix not in _IGNORED_SUFFIXES and suffix not in RECORDING_SUFFIXES:
                unknown.append(name)
        # Path.is_file may raise PermissionError.
        unknown = [n for n in unknown if os.path.isfile(self._directory / n)]  # noqa: PTH113
        # If "subject01.happy" is an image, a corrupt "subject02.happy" must not be skipped.
        valid = {name for name in unknown if _has_image_signature(self._directory / name)}
        suffixes = set(map(get_suffix, valid)) - {""}
        return images + [name for name in unknown if name in valid or get_suffix(name) in suffixes]


class ListingCache:
    """Lists each directory once. Use one cache per API call, so that later calls see changes."""

    def __init__(self) -> None:
        self._listings: dict[str, DirectoryListing] = {}

    def __getitem__(self, directory: Path) -> DirectoryListing:
        real_path = os.path.realpath(directory)
        if real_path not in self._listings:
            self._listings[real_path] = DirectoryListing(directory)
        return self._listings[real_path]

    def get_modality(self, directory: Path) -> int | None:
        """Return the modality that `directory` has among its siblings, if any."""
        if not filenames.can_have_modality(directory.name):
            return None
        return self[directory.parent].modalities.get(directory.name)

    def walk_tree(self, directory: Path, _ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
        """Yield `directory` and its descendants in natural order, following acyclic symlinks."""
        if (real_path := directory.resolve()) not in _ancestors:
            yield directory
            try:
                names = self[directory].subdirectories
            except OSError:  # the caller gets the error when it requests the listing
                return
            for name in names:
                yield from self.walk_tree(directory / name, (*_ancestors, real_path))


def _is_live_photo(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(_METADATA_BYTES)
            file.seek(-len(head), os.SEEK_END)
            return _LIVE_PHOTO_KEY in head + file.read()
    except OSError:
        return False  # the error is reported when the video is read


def _has_image_signature(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _IMAGE_SIGNATURE.match(file.read(12)) is not None
    except OSError:
        return True  # it may be an image, so the error is reported when it is read
