"""Read the zip files that Teachable Machine exports: one class's samples, or a project."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from elmsight.core.frame import Frame
from elmsight.io.errors import UnsupportedInputError, wrap_decode_errors
from elmsight.io.images import filenames
from elmsight.io.images.decoding import decode_photo
from elmsight.io.images.frame_files import FrameFiles

ARCHIVE_SUFFIXES = {"zip", "tm"}
SAMPLES_NAME = re.compile(r"(.+)-samples( ?\(\d+\))?\.zip")  # browsers number repeated downloads
_PROJECT_SEPARATOR = "-!-"  # between the label and the number, in the file names of a project
_MAX_MEMBER_BYTES = 2**28
_REMEDY = "download it again if it is truncated"


@dataclass(frozen=True, slots=True)
class ArchiveMember(FrameFiles):
    """A photo whose path `rgb` is that of its archive, followed by its name there."""

    read_bytes: Callable[[], bytes] = field(kw_only=True, repr=False, compare=False)

    def __reduce__(self) -> tuple:
        """Pickle the content, because another process cannot use the open archive."""
        read_bytes = partial(bytes, self.read_bytes())
        return partial(type(self), intrinsics=self.intrinsics, read_bytes=read_bytes), (self.rgb,)

    def read(self) -> Frame:
        with wrap_decode_errors(str(self), _REMEDY):
            raster = decode_photo(BytesIO(self.read_bytes()))
        return Frame(raster, intrinsics=self.intrinsics, name=str(self))


def parse_label(files: FrameFiles) -> str | None:
    """Return the class in the name of a project's photo, zipped or not, or else of its archive."""
    label = files.name.rpartition(_PROJECT_SEPARATOR)[0]
    if label or not isinstance(files, ArchiveMember):
        return label or None
    match = SAMPLES_NAME.fullmatch((archive := files.path.parent).name)
    return match[1] if match else archive.stem


def list_archive(path: Path) -> list[FrameFiles]:
    """List the photos of a zip file in natural order, or return one entry with its error."""
    try:
        with wrap_decode_errors(str(path), _REMEDY):
            archive = ZipFile(path)  # it is closed when its members are garbage-collected
            names = [n for n in archive.namelist() if not n.startswith((".", "__MACOSX/"))]
            images = [n for n in names if filenames.get_suffix(n) in filenames.IMAGE_SUFFIXES]
            if not images:
                raise UnsupportedInputError(
                    "the archive has no images; in Teachable Machine, choose Download Samples or "
                    "Download Project As File"
                )
            if not all(_is_plain_photo(archive, name) for name in images):
                raise UnsupportedInputError("only archives of photos alone are supported; unzip it")
    except (ValueError, OSError) as error:
        return [FrameFiles(str(path), error=str(error))]
    images.sort(key=filenames.make_natural_key)
    return [ArchiveMember(str(path / n), read_bytes=partial(archive.read, n)) for n in images]


def _is_plain_photo(archive: ZipFile, name: str) -> bool:
    """Return whether a member needs neither a directory for its label nor pairing."""
    modality = filenames.parse_filename(name.rpartition(_PROJECT_SEPARATOR)[2])[0]
    is_small = archive.getinfo(name).file_size <= _MAX_MEMBER_BYTES
    return "/" not in name and modality is None and is_small
