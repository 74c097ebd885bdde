"""The color, depth and mask files of one frame."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from elmsight.core.camera import Intrinsics
from elmsight.core.frame import Frame
from elmsight.core.pixels import is_photo
from elmsight.io.images.decoding import decode_image
from elmsight.io.images.filenames import DEPTH_SUFFIXES, get_suffix


@dataclass(frozen=True, slots=True)
class FrameFiles:
    """The paths of one frame, with the camera parameters of `Frame`. Only `read` opens files."""

    rgb: str | None = None
    depth: str | None = None
    mask: str | None = None
    depth_unit: float | None = None
    intrinsics: Intrinsics | None = None
    error: str | None = None  # deferred until `read`, so that other frames are unaffected
    time: float | None = field(default=None, repr=False)  # seconds into a recording

    @property
    def path(self) -> Path:
        """The primary file: the color file, or else the depth file."""
        return Path(self)

    @property
    def name(self) -> str:
        """The base name of `path`."""
        return str(self).rpartition(os.sep)[2]

    def __fspath__(self) -> str:
        return self.rgb or self.depth or self.mask or ""

    __str__ = __fspath__

    def __reduce__(self) -> tuple[type[Self], tuple]:
        """Pickle absolute paths, because the receiver may have another working directory."""
        paths = (path and str(Path(path).absolute()) for path in (self.rgb, self.depth, self.mask))
        return type(self), (*paths, self.depth_unit, self.intrinsics, self.error)

    def read(self) -> Frame:
        """Decode the files. Raises `OSError` if one is missing, `ValueError` if one is invalid."""
        if self.error:
            raise ValueError(self.error)
        rgb, depth, mask = (
            decode_image(p) if p else None for p in (self.rgb, self.depth, self.mask)
        )
        # Without a modality word, one channel of over 8 bits is depth only if declared as such.
        is_declared = self.depth_unit is not None or get_suffix(self.name) in DEPTH_SUFFIXES
        is_candidate = rgb is not None and rgb.values.ndim == 2 and rgb.values.itemsize > 1
        if depth is None and is_declared and is_candidate:
            rgb, depth = None, rgb
        if mask is not None and is_photo(mask, rgb):
            raise ValueError(
                f"{self.mask} is named as the mask of {self} but looks like a photo; rename it, or "
                "save it as a binary mask"
            )
        try:
            return Frame(rgb, depth, mask, self.depth_unit, self.intrinsics, name=str(self))
        except ValueError as error:
            # Frame reports the primary file, but the invalid one may be the depth or mask file.
            message = str(error).replace(f"the depth of {self}", f"the depth {self.depth or self}")
            message = message.replace(f"the mask of {self}", f"the mask {self.mask or self}")
            raise ValueError(message) from None
