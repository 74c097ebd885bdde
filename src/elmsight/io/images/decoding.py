"""Decode one image file: TIFF with tifffile, arrays with NumPy, other formats with Pillow."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, ImageSequence, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from elmsight.core import pixels
from elmsight.core.color import convert_to_srgb, parse_code_points, parse_icc_profile
from elmsight.core.raster import (
    FULL_RANGE,
    MAX_PIXELS,
    Raster,
    apply_orientation,
    convert_pillow_image,
)
from elmsight.io.errors import UnsupportedInputError, wrap_decode_errors
from elmsight.io.images import filenames
from elmsight.io.images.filenames import DEPTH, UNSUPPORTED_SUFFIXES, get_suffix

pillow_heif.register_heif_opener()

# An allowlist, because some of Pillow's other plugins run external programs.
_PILLOW_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "WEBP", "AVIF", "HEIF")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEAD_BYTES = 4096
_DEFAULT_FRAME_MILLISECONDS = 100  # as in browsers
# Pillow reads neither PNG's cICP chunk nor AVIF's nclx box. Both precede the pixels.
_CODE_POINTS = {
    "PNG": re.compile(rb"\0\0\0\x04cICP(.)(.)", re.S),
    "AVIF": re.compile(rb"colrnclx\0(.)\0(.)", re.S),
}
_REMEDY = "save it as PNG, JPEG or TIFF, or depth as a 16-bit PNG or a .npy file"
_SIZE_MESSAGE = f"its size is above the limit of {MAX_PIXELS:,} pixels; downscale it"


def decode_image(path: str) -> Raster:
    """Decode a file, checking its size first. Values above 8 bits are not rescaled."""
    suffix = get_suffix(path)
    with wrap_decode_errors(path, _REMEDY), Path(path).open("rb") as file:
        if not (signature := file.read(4)):
            raise ValueError("the file is empty")
        if suffix == "npy":
            return Raster(np.lib.format.open_memmap(path, mode="r"))
        if suffix == "npz":
            return Raster(_load_npz(path))
        # Camera raw files have a TIFF signature too, but their first page is a thumbnail.
        if signature in _TIFF_SIGNATURES and suffix not in UNSUPPORTED_SUFFIXES:
            return _decode_tiff(path)
        try:
            return decode_photo(file)
        except UnidentifiedImageError:
            if suffix in UNSUPPORTED_SUFFIXES:
                raise ValueError(f"unsupported format '.{suffix}'") from None
            raise ValueError(f"invalid or unknown image header, starting {signature!r}") from None


def decode_animation(path: str) -> Iterator[tuple[Raster, float]]:
    """Yield each frame of an animated image, with its time in seconds."""
    with wrap_decode_errors(path, "restore it if it is truncated"), _open_image(path) as image:
        milliseconds = 0.0
        for frame in ImageSequence.Iterator(image):
            yield convert_pillow_image(frame), milliseconds / 1000
            milliseconds += frame.info.get("duration") or _DEFAULT_FRAME_MILLISECONDS


def is_animation(path: str) -> bool:
    """Return whether a file is an animation, unlike the pages of a TIFF or a burst in HEIF."""
    if get_suffix(path) in (*filenames.ANIMATION_SUFFIXES, "png"):
        with suppress(Exception), _open_image(path) as image:  # reading reports any error
            return image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False)
    return False


def is_high_bit_depth_gray(path: str) -> bool:
    """Return whether a file has one channel of more than 8 bits, which is typical of depth."""
    with suppress(Exception):  # the error is reported when the frame is read
        if get_suffix(path) in ("png", "pgm"):
            with _open_image(path) as image:
                return image.mode.startswith("I")
        if get_suffix(path) in ("tif", "tiff"):
            values = decode_image(path).values
            return values.ndim == 2 and values.itemsize > 1
    return False


def is_lossy_photo(path: str) -> bool:
    """Return whether a file with a mask's name is a photo, such as of a person wearing one."""
    if get_suffix(path) in (*filenames.PHOTO_SUFFIXES, "webp"):
        with suppress(ValueError, OSError):  # the error is reported when the frame is read
            return pixels.is_photo(decode_image(path))
    return False


def _open_image(file: str | BinaryIO, formats: Sequence[str] = _PILLOW_FORMATS) -> ImageFile:
    """Open a file with Pillow, and check its size."""
    # Pillow's own limits are above MAX_PIXELS.
    with suppress(Image.DecompressionBombError, Image.DecompressionBombWarning):
        image = Image.open(file, formats=tuple(formats))
        if image.height * image.width <= MAX_PIXELS:
            return image
        image.close()
    raise UnsupportedInputError(_SIZE_MESSAGE)


def decode_photo(file: BinaryIO, formats: Sequence[str] = _PILLOW_FORMATS) -> Raster:
    """Decode an open file in one of Pillow's `formats`, with the metadata that Pillow omits."""
    image = _open_image(file, formats)
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    decoder_args = image.tile[0].args if image.format in ("PPM", "PNG") else None
    # Pillow scales a PNG's pixels to 8 bits, but not always its transparent color key.
    if (key := image.info.get("transparency")) is not None:
        if decoder_args in ("L;2", "L;4"):
            white = 3 if decoder_args == "L;2" else 15
            image.info["transparency"] = key * 255 // white if key <= white else key
        elif decoder_args == "RGB;16B":
            image.info["transparency"] = tuple(level >> 8 for level in key)
    raster = convert_pillow_image(image)
    pattern = _CODE_POINTS.get(image.format or "")
    # An ICC profile overrides the code points in AVIF, and is overridden by them in PNG.
    is_overridden = image.format == "AVIF" and "icc_profile" in image.info
    if pattern and not is_overridden and (match := pattern.search(head)):
        space = parse_code_points(*map(ord, match.groups()))
        raster = raster._replace(color_space=space, value_range=FULL_RANGE)
    if raster.color_space and key is None and decoder_args in ("RGB;16B", "RGBA;16B"):
        from imagecodecs import png_decode  # 8 bits are too coarse for linear light and HDR

        file.seek(0)
        values = png_decode(file.read())
        return raster._replace(
            values=apply_orientation(values, raster.orientation), value_range=FULL_RANGE
        )
    # Pillow scales a PGM's maxval, the last decoder argument, to 65535.
    if image.mode == "I" and isinstance(decoder_args, tuple) and decoder_args[-1] != 65535:
        stored_values = np.rint(raster.values * (decoder_args[-1] / 65535)).astype(np.uint16)
        return raster._replace(values=stored_values, value_range=(0, decoder_args[-1]))
    return raster


def _load_npz(path: str) -> np.ndarray:
    """Load the only array of an `.npz` file, or the only one with a depth name."""
    with np.load(path) as archive:
        names = archive.files
        if len(names) > 1:
            names = [name for name in names if filenames.parse_filename(name) == (DEPTH, "")]
        if len(names) != 1:
            raise UnsupportedInputError(f"it has the arrays {archive.files}; name one 'depth'")
        if archive.zip.getinfo(f"{names[0]}.npy").file_size > 8 * MAX_PIXELS:
            raise UnsupportedInputError(_SIZE_MESSAGE)
        return archive[names[0]]


def _decode_tiff(path: str) -> Raster:
    """Decode the first page. Pillow lacks some float widths, and byte-swaps others."""
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

    with TiffFile(path) as file:
        page = file.pages.first
        if page.size > 5 * MAX_PIXELS or page.imagelength * page.imagewidth > MAX_PIXELS:
            raise UnsupportedInputError(_SIZE_MESSAGE)
        values, palette = page.asarray(), page.colormap
        orientation = int(page.tags.valueof("Orientation", 1))
        profile = page.iccprofile
    if page.axes == "SYX":
        values = np.moveaxis(values, 0, -1)
    values = apply_orientation(np.atleast_3d(values), orientation)
    color, extra = np.split(values, [values.shape[2] - len(page.extrasamples)], axis=2)
    photometric, indices, white = page.photometric, None, 2**page.bitspersample - 1
    is_lossy = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # these decode to RGB
    channel_count = 3 if photometric == PHOTOMETRIC.PALETTE else color.shape[2]
    space = parse_icc_profile(profile, channel_count) if profile else None
    if photometric == PHOTOMETRIC.PALETTE and palette is not None:
        indices = color[..., 0].astype(np.intp)
        color = (palette.T >> (8 if palette.max() > 255 else 0)).astype(np.uint8)[indices]
    elif photometric == PHOTOMETRIC.SEPARATED and color.shape[2] == 4:  # CMYK
        if space:
            color, space = convert_to_srgb(color, space), None
        else:
            inverted = 1 - color / np.float32(white)
            color = np.rint(255 * inverted[..., :3] * inverted[..., 3:]).astype(np.uint8)
    elif photometric == PHOTOMETRIC.YCBCR:
        if not is_lossy:
            image = Image.frombytes("YCbCr", color.shape[1::-1], color.tobytes())
            color = np.asarray(image.convert("RGB"))
    elif photometric not in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        color_space = getattr(photometric, "name", photometric)
        raise UnsupportedInputError(f"unsupported TIFF color space {color_space}; save it as RGB")
    elif page.bitspersample <= 8 and color.dtype.kind in "bu":
        color = color.astype(np.uint8) * np.uint8(255 // white)
        color = 255 - color if photometric == PHOTOMETRIC.MINISWHITE else color
    # Sensors store 10 to 14 bits in 16 without saying so. A profile refers to the full range.
    is_declared = color.dtype == np.uint16 and (profile or page.bitspersample < 16)
    if page.extrasamples and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED:
        color = np.dstack([color, extra[..., 0]])
    color = color[..., 0] if color.shape[2] == 1 else color
    return Raster(color, orientation, indices, is_lossy, space, (0, white) if is_declared else None)
