"""Map boxes from the coordinates of an annotation file to pixels of the upright image."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from elmsight.core.annotation import Annotation
from elmsight.core.raster import has_same_aspect_ratio
from elmsight.datasets.annotations.records import RawAnnotations, RawBox, Record
from elmsight.io.images.decoding import decode_image

# A box may exceed its image by the larger of these, and is clipped. The first covers 1-based
# coordinates and rounding to pixels; the second, normalized coordinates with two decimals.
_TOLERANCE_PIXELS, _TOLERANCE_FRACTION = 2, 0.01


class ImageAnnotations(NamedTuple):
    """The annotations of one image, and what was corrected to obtain them."""

    annotations: list[Annotation]
    is_resized: bool
    has_empty_box: bool


def load_annotations(record: Record) -> ImageAnnotations:
    """Parse `record`, and validate its boxes against the size of its image."""
    if record.image.error:
        raise ValueError(record.image.error)
    raw, (size, orientation) = record.parse(), _read_upright_size(str(record.image))
    try:
        return _convert_boxes(raw, size, orientation)
    except ValueError as error:
        raise ValueError(f"{record.source}, for {record.image}: {error}") from None


def _read_upright_size(path: str) -> tuple[tuple[int, int], int]:
    """Return (width, height) after the EXIF orientation is applied, and that orientation."""
    # Only a JPEG's orientation is certain to precede its pixels. `decode_image` reports any error.
    with suppress(Exception), Image.open(path, formats=["JPEG"]) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return (image.size[::-1] if orientation in (5, 6, 7, 8) else image.size), orientation
    raster = decode_image(path)
    height, width = np.atleast_2d(raster.values).shape[:2]
    return (width, height), raster.orientation


def _convert_boxes(
    raw: RawAnnotations, size: tuple[int, int], orientation: int
) -> ImageAnnotations:
    declared_size = raw.declared_size if min(raw.declared_size) > 0 and raw.boxes else size
    # A transposed size shows that the tool ignored the EXIF orientation, as old LabelImg does.
    is_transposed = not has_same_aspect_ratio(declared_size, size)
    if is_transposed and not (
        orientation in (5, 6, 7, 8) and has_same_aspect_ratio(declared_size, size[::-1])
    ):
        raise ValueError(
            f"the image was labeled at {_format_size(declared_size)} but is {_format_size(size)}, "
            "so it was cropped, rotated or stretched since; restore it, or label it again"
        )
    boxes = [box for box in raw.boxes if 0 not in np.subtract(box.edges[2:], box.edges[:2])]
    annotations = []
    for box in boxes:
        corners = _normalize_corners(box, declared_size, raw.is_normalized)
        if is_transposed:  # as `apply_orientation` does to pixels
            is_flipped = [orientation in (6, 7), orientation in (7, 8)]
            corners = np.sort(np.where(is_flipped, 1 - corners[:, ::-1], corners[:, ::-1]), axis=0)
        # A box thinner than a pixel at the far edge must not round to beyond it.
        left, top = np.minimum(corners[0] * size, np.subtract(size, 1))
        right, bottom = corners[1] * size
        annotations.append(Annotation(box.label, (left, top, right, bottom), ignore=box.ignore))
    is_resized = sorted(declared_size) != sorted(size)
    return ImageAnnotations(annotations, is_resized, len(boxes) < len(raw.boxes))


def _normalize_corners(box: RawBox, size: tuple[float, float], is_normalized: bool) -> np.ndarray:
    """Return [[left, top], [right, bottom]] of `box`, as clipped fractions of `size`."""
    corners = np.reshape(box.edges, (2, 2)) * np.array(size if is_normalized else 1, float)
    name = f"the box ({', '.join(f'{edge:g}' for edge in box.edges)}) of {box.label!r}"
    if not np.isfinite(corners).all() or (corners[1] < corners[0]).any():
        raise ValueError(f"{name} is invalid; expected left < right and top < bottom")
    tolerance = np.maximum(_TOLERANCE_PIXELS, np.multiply(_TOLERANCE_FRACTION, size))
    if box.rotation_degrees % 360:  # use the enclosing box, whose corners may be far outside
        angle = math.radians(box.rotation_degrees)
        cosine, sine = abs(math.cos(angle)), abs(math.sin(angle))
        tolerance = np.array([[cosine, sine], [sine, cosine]]) @ (corners[1] - corners[0]) / 2
        corners = corners.mean(axis=0) + np.array([-tolerance, tolerance])
    clipped = corners.clip(0, size)
    if (abs(clipped - corners) > tolerance).any() or (clipped[1] <= clipped[0]).any():
        raise ValueError(f"{name} is outside the {_format_size(size)} image; correct the box")
    return clipped / size


def _format_size(size: tuple[float, float]) -> str:
    return f"{size[0]:g} x {size[1]:g}"
