"""The 2D3D object data set, whose depth is the first channel of a 16-bit three-channel PNG."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elmsight.core.frame import Frame, check_depth_unit
from elmsight.core.pixels import to_color
from elmsight.datasets.directory import Dataset, make_dataset
from elmsight.io.errors import wrap_decode_errors, wrap_open_errors
from elmsight.io.images.decoding import decode_image
from elmsight.io.images.filenames import make_natural_key, normalize_unicode
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.listing import ListingCache
from elmsight.io.reading import PathLike

_SUFFIXES = ("_color_8UC3.png", "_xyz_16UC3.png")


@dataclass(frozen=True, slots=True)
class _ViewFiles(FrameFiles):
    def read(self) -> Frame:
        from imagecodecs import png_decode  # Pillow truncates 16-bit color PNGs to 8 bits

        rgb, _ = to_color(decode_image(str(self.rgb)), str(self))
        with wrap_decode_errors(path := str(self.depth), "restore the original"):
            content = Path(path).read_bytes()
            width, height, bit_count = struct.unpack_from(">IIB", content, 16)  # of IHDR
            if (height, width, bit_count) != (*rgb.shape[:2], 16):
                raise ValueError(
                    f"it is {width} x {height} with {bit_count} bits, expected "
                    f"{rgb.shape[1]} x {rgb.shape[0]} with 16 bits"
                )
            depth = np.atleast_3d(png_decode(content))[..., 0]
        return Frame(rgb, depth, rgb, self.depth_unit, self.intrinsics, name=str(self))


def read_2d3d(path: PathLike, depth_unit: float | None = None) -> Dataset:
    """List the 2D3D data set like `read_folder`. Each frame's mask is its non-black pixels.

    Parameters
    ----------
    path : path
        Contains ``<Category>/<instance>/*_color_8UC3.png``, each with its ``*_xyz_16UC3.png``.
        Labels are ``<Category>`` and groups are ``<Category>/<instance>``.
    depth_unit : float, optional
        Meters per stored value. The data set's unit is unconfirmed; the default is millimeters.
    """
    root, depth_unit, listings = Path(path), check_depth_unit(depth_unit), ListingCache()
    with wrap_open_errors():
        images = {path: set(listings[path].images) for path in listings.walk_tree(root)}
    views, labels, groups = [], [], []
    for directory, names in images.items():
        parts = [normalize_unicode(part) for part in directory.relative_to(root).parts]
        stems = {name.removesuffix(suffix) for name in names for suffix in _SUFFIXES} - names
        for stem in sorted(stems, key=make_natural_key):
            color, xyz = (directory / (stem + suffix) for suffix in _SUFFIXES)
            if missing := [file for file in (color, xyz) if file.name not in names]:
                raise ValueError(f"{missing[0]} is missing; restore it, or remove that view")
            if len(parts) != 2:
                raise ValueError(f"unexpected path {color}; arrange {root} as category/instance")
            views.append(_ViewFiles(str(color), str(xyz), depth_unit=depth_unit))
            labels.append(parts[0])
            groups.append("/".join(parts))
    if not views:
        raise ValueError(f"{root} contains no *{_SUFFIXES[0]} files; pass the 2D3D root directory")
    return make_dataset(views, labels, groups)
