"""Decode uploaded files into frames, within size limits, and encode frames for the page."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest

from fastapi import HTTPException, UploadFile
from PIL import Image

from elmsight.core.frame import Box, Frame
from elmsight.core.region import crop_region
from elmsight.evaluation.drawing import render_frame
from elmsight.server.schemas import ImageRequest

MAX_BYTES, MAX_FILES, MAX_TOTAL_PIXELS = 32_000_000, 256, 40_000_000  # per request
MAX_SIDE_PIXELS = 8192
BYTE_LIMIT_MESSAGE = f"A request is limited to {MAX_BYTES:,} bytes; send fewer or smaller images."
_PIXEL_LIMIT_MESSAGE = (
    f"A request is limited to {MAX_TOTAL_PIXELS:,} pixels in total and {MAX_SIDE_PIXELS:,} along "
    "a side; send fewer or smaller images."
)


def decode_frames(form: ImageRequest, time: float | None = None) -> list[Frame]:
    """Return a frame per color and depth pair. The limits are checked before any decoding."""
    files, color_count, depth_count = form.colour + form.depth, len(form.colour), len(form.depth)
    if not files:
        raise ValueError("The request has no image; send a file as `colour`, `depth` or both.")
    if color_count and depth_count and color_count != depth_count:
        raise ValueError(f"Got {color_count} `colour` and {depth_count} `depth` files; send pairs.")
    images = []
    for file in files:
        with _translate_decode_errors(file):
            images.append(Image.open(file.file, formats=("PNG", "JPEG", "WEBP")))  # header only
    pixel_count = sum(image.width * image.height for image in images)
    if pixel_count > MAX_TOTAL_PIXELS or any(max(image.size) > MAX_SIDE_PIXELS for image in images):
        raise HTTPException(413, _PIXEL_LIMIT_MESSAGE)
    for file, image in zip(files, images, strict=True):
        with _translate_decode_errors(file):
            image.load()
    pairs = list(zip_longest(images[:color_count], images[color_count:]))
    names = [f"image {n + 1}" if len(pairs) > 1 else "the image" for n in range(len(pairs))]
    return [
        Frame(color, depth, None, form.depth_unit, form.intrinsics, name=name, time=time)
        for (color, depth), name in zip(pairs, names, strict=True)
    ]


def decode_frame(form: ImageRequest, time: float | None = None) -> Frame:
    if (count := max(len(form.colour), len(form.depth))) > 1:
        raise ValueError(f"This route takes one image, got {count}; send a request for each.")
    return decode_frames(form, time)[0]


def crop_box(frame: Frame, box: Box | None) -> Frame:
    return frame if box is None else crop_region(frame, box).frame


def encode_preview(frame: Frame, max_side: int) -> bytes:
    """Return `frame` as a JPEG of at most `max_side` pixels a side."""
    preview = render_frame(frame)
    preview.thumbnail((max_side, max_side))
    preview.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()


@contextmanager
def _translate_decode_errors(file: UploadFile) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:  # Pillow's own limit is above MAX_TOTAL_PIXELS
        raise HTTPException(413, _PIXEL_LIMIT_MESSAGE) from None
    except Exception as error:  # decoders raise many exception types on corrupt data
        raise ValueError(f"Cannot decode {file.filename!r} as PNG, JPEG or WebP.") from error
