"""Decoded pixels with what their file declares about them, before any conversion."""

import math
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps

from elmsight.core import color

MAX_PIXELS = 80_000_000
FULL_RANGE = 0, 65535
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_UNCALIBRATED, _INTEROP_INDEX = 0xFFFF, 1  # an EXIF ColorSpace value, and a tag


class Raster(NamedTuple):
    """Decoded, upright pixels of shape (H, W), or (H, W, C) with alpha last if C is 2 or 4."""

    values: np.ndarray
    orientation: int = 1  # the EXIF orientation that has been applied
    palette_indices: np.ndarray | None = None
    is_lossy: bool = False
    color_space: color.ColorSpace | None = None  # None is sRGB
    value_range: tuple[float, float] | None = None  # black and white above 8 bits, if known
    focal_pixels: float | None = None


Pixels: TypeAlias = ArrayLike | Image.Image | Raster


def apply_orientation(array: np.ndarray, orientation: int) -> np.ndarray:
    """Return an upright view of `array`, which is stored with the EXIF `orientation`.

    >>> apply_orientation(np.array([[1, 2]]), 8).tolist()
    [[2], [1]]
    """
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    return array[::-1] if orientation in (3, 4, 7, 8) else array


def convert_pillow_image(image: Image.Image) -> Raster:
    """Convert `image` to grayscale at its own bit depth or to 8-bit RGB, preserving alpha."""
    is_lossy = image.format in ("JPEG", "MPO", "WEBP", "HEIF", "AVIF")
    orientation = (exif := image.getexif()).get(ExifTags.Base.Orientation, 1)
    camera_tags = _read_camera_tags(exif)
    space, focal_pixels = _get_color_space(image, camera_tags), None
    if isinstance(focal_mm := camera_tags.get(ExifTags.Base.FocalLengthIn35mmFilm), int):
        focal_pixels = max(focal_mm, 0) * math.hypot(*image.size) / _FULL_FRAME_DIAGONAL_MM
    if orientation != 1:
        image = ImageOps.exif_transpose(image)
    else:  # the HEIF decoder applies the orientation itself
        orientation = image.info.get("original_orientation") or 1
    if image.mode == "CMYK" and space:
        values, space = color.convert_to_srgb(np.asarray(image), space), None
    elif image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
        if "transparency" in image.info:
            values = np.dstack([values, values != image.info["transparency"]])
    else:
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        values = np.asarray(image if image.mode == mode else image.convert(mode))
    indices = np.asarray(image) if image.mode == "P" else None
    # A color space, a gamma and a lossy codec all refer to the full range of 16 bits.
    is_declared = is_lossy or not image.info.keys().isdisjoint(("icc_profile", "srgb", "gamma"))
    is_full_range = image.mode.startswith("I;16") and is_declared
    value_range = FULL_RANGE if is_full_range else None
    return Raster(values, orientation, indices, is_lossy, space, value_range, focal_pixels)


def check_size(height: int, width: int, name: str) -> None:
    """Reject an image that is empty or exceeds `MAX_PIXELS`."""
    if height * width == 0:
        raise ValueError(f"{name} is empty ({width} x {height}); expected at least one pixel")
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"{name} is {width} x {height}, above the limit of {MAX_PIXELS:,} pixels; downscale it"
        )


def is_downscaled(shape: tuple[int, ...], full_shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is `full_shape` times a factor of at most 1, up to rounding.

    >>> is_downscaled((192, 256), (3024, 4032)), is_downscaled((479, 640), (480, 640))
    (True, False)
    """
    is_smaller = shape[0] < full_shape[0] and shape[1] < full_shape[1]
    return shape[:2] == full_shape[:2] or (is_smaller and has_same_aspect_ratio(shape, full_shape))


def has_same_aspect_ratio(size: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Return whether one size is a multiple of the other, up to rounding each side by a pixel."""
    return abs(size[0] * other[1] - size[1] * other[0]) < max(*size[:2], *other[:2])


def to_raster(values: Pixels, name: str, photo: Raster | None = None) -> Raster:
    """Validate `values` as a numeric 2-D or 3-D array, and drop a singleton channel axis.

    Depth or a mask without an orientation inherits that of `photo`, if the shapes then match.
    """
    if isinstance(values, Image.Image):
        check_size(values.height, values.width, name)
        values = convert_pillow_image(values)
    raster = values if isinstance(values, Raster) else Raster(np.asarray(values))
    array, orientation, indices = raster[:3]
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} has dtype {array.dtype}; pass numbers, or a path to read_frame")
    if array.ndim not in (2, 3):
        raise ValueError(f"{name} has shape {array.shape}; expected (height, width[, channels])")
    check_size(array.shape[0], array.shape[1], name)
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if photo is not None and photo.orientation != 1 and orientation == 1:
        rotated = apply_orientation(array, photo.orientation)
        if is_downscaled(rotated.shape, photo.values.shape):
            array, orientation = rotated, photo.orientation
            indices = None if indices is None else apply_orientation(indices, orientation)
    return Raster(array, orientation, indices, *raster[3:])


def _read_camera_tags(exif: Image.Exif) -> dict[int, object]:
    """Read the Exif directory, and the interoperability index of a file that is not sRGB."""
    tags: dict[int, object] = {}
    with suppress(Exception):  # editors leave invalid offsets, on which Pillow raises many types
        tags |= exif.get_ifd(ExifTags.IFD.Exif) if exif else {}
        if tags.get(ExifTags.Base.ColorSpace) == _UNCALIBRATED:
            tags[_INTEROP_INDEX] = exif.get_ifd(ExifTags.IFD.Interop)[_INTEROP_INDEX]
    return tags


def _get_color_space(image: Image.Image, camera_tags: dict[int, object]) -> color.ColorSpace | None:
    if tags := image.info.get("nclx_profile"):
        return color.parse_code_points(tags["color_primaries"], tags["transfer_characteristics"])
    if profile := image.info.get("icc_profile"):
        is_gray = Image.getmodebase(image.mode) == "L"
        return color.parse_icc_profile(profile, 4 if image.mode == "CMYK" else 1 if is_gray else 3)
    is_adobe_rgb = camera_tags.get(_INTEROP_INDEX) == "R03" and image.mode == "RGB"  # by DCF 2.0
    return color.build_adobe_rgb() if is_adobe_rgb else None
