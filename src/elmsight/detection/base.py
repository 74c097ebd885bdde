"""The detector protocol, and the detectors that a recognizer can hold and store."""

from dataclasses import dataclass
from typing import Protocol

from elmsight.core.frame import Frame
from elmsight.core.region import Detections, Region
from elmsight.detection.faces.cascade_search import detect_faces
from elmsight.detection.tabletop.detector import find_objects


class Detector(Protocol):
    """Proposes the regions of a whole frame that a recognizer then classifies."""

    def detect_regions(self, frame: Frame) -> Detections[Region]: ...


@dataclass(frozen=True)
class TabletopDetector:
    """`find_objects`, with its default bounds."""

    def detect_regions(self, frame: Frame) -> Detections[Region]:
        return find_objects(frame)


@dataclass(frozen=True)
class CascadeDetector:
    """`find_faces` with the cascade."""

    def detect_regions(self, frame: Frame) -> Detections[Region]:
        return detect_faces(frame)
