"""What each format's parser returns, before it is checked against the images."""

from collections.abc import Callable
from typing import NamedTuple

from elmsight.core.labels import Label
from elmsight.io.images.frame_files import FrameFiles

Edges = tuple[float, float, float, float]  # left, top, right, bottom


class RawBox(NamedTuple):
    """A box in the coordinates of its annotation file."""

    label: Label
    edges: Edges
    ignore: bool = False
    rotation_degrees: float = 0.0  # about the center; CVAT stores it as an attribute


class RawAnnotations(NamedTuple):
    """The boxes of one image."""

    boxes: list[RawBox]
    declared_size: tuple[float, float] = (0, 0)  # width and height when labeled; 0 if unknown
    is_normalized: bool = False  # the edges are fractions of the image's width and height


class Record(NamedTuple):
    """One annotated image. Its errors are deferred, so that they affect only its own split."""

    source: str  # the path of the annotation file
    image: FrameFiles  # has an `error` if the file is missing
    parse: Callable[[], RawAnnotations]
    splits: frozenset[str] = frozenset()  # as declared by a list or a configuration file


def make_missing_image(source: object, name: str, directory: object) -> FrameFiles:
    """Make the placeholder for an image that the file `source` refers to."""
    return FrameFiles(
        error=f"{source} refers to the image {name}, which is missing from {directory}; restore "
        "the image, or remove its annotation"
    )
