"""The image of one sample as files, from which `train` computes the same sample ID again."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from xml.etree import ElementTree

from PIL import Image

from elmsight.core.frame import Box, Frame
from elmsight.core.labels import Label

IMAGE_SUFFIXES = _COLOR, _DEPTH, _MASK = ".png", "_depth.tif", "_mask.png"
ANNOTATION_SUFFIX = ".xml"

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Scene(NamedTuple):
    """The annotations of a dense model's image. An empty scene has no `box`."""

    box: Box | None
    ignored_boxes: Sequence[Box] = ()

    def format_voc(self, label: Label | None) -> bytes:
        """Format as Pascal VOC. Ignored boxes get `label` too, so they reveal no other class."""
        root = ElementTree.Element("annotation")
        boxes = [self.box, *self.ignored_boxes] if self.box and label is not None else []
        for index, box in enumerate(boxes):
            element = ElementTree.SubElement(root, "object")
            name = _INVALID_XML_CHARACTERS.sub("\ufffd", str(label))
            ElementTree.SubElement(element, "name").text = name
            ElementTree.SubElement(element, "difficult").text = "1" if index else "0"
            edges = ElementTree.SubElement(element, "bndbox")
            for tag, edge in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True):
                ElementTree.SubElement(edges, tag).text = str(edge)
        ElementTree.indent(root)
        return ElementTree.tostring(root, "utf-8")


@dataclass(frozen=True)
class SampleImage:
    """Losslessly encoded color, depth and mask.

    Attributes
    ----------
    files : dict from one of `IMAGE_SUFFIXES` to the file's content
    group : str
        The subdirectory of its class, which `train` reads as a cross-validation group.
    scene : Scene, or None if the whole image is the sample
    """

    files: dict[str, bytes]
    group: str
    scene: Scene | None

    @classmethod
    def from_frame(cls, frame: Frame, group: str, scene: Scene | None = None) -> Self:
        files = {}
        for suffix, plane in {_COLOR: frame.rgb, _DEPTH: frame.depth, _MASK: frame.mask}.items():
            if plane is not None:
                image, buffer = Image.fromarray(plane), io.BytesIO()
                if suffix == _DEPTH:  # float meters, since millimeters would round
                    image.save(buffer, "TIFF", compression="tiff_adobe_deflate")
                else:
                    image.save(buffer, "PNG", compress_level=1)
                files[suffix] = buffer.getvalue()
        return cls(files, group, scene)

    def decode_sample(self) -> Frame:
        """Return the color and depth of the sample alone, without the rest of its scene."""
        color, depth = (
            Image.open(io.BytesIO(self.files[suffix])) if suffix in self.files else None
            for suffix in (_COLOR, _DEPTH)
        )
        frame = Frame(color, depth)
        return frame.crop(self.scene.box) if self.scene and self.scene.box else frame
