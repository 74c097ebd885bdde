"""A detected part of a frame."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from elmsight.core.frame import Box, Frame

Item = TypeVar("Item")

_MIN_BOX_PIXELS = 8


class RegionFrame(Frame):
    """A region's crop. A model that locates uses it as it is, and runs no detector on it."""

    @classmethod
    def from_frame(cls, frame: Frame) -> "RegionFrame":
        """Return `frame` as this type, sharing its pixels."""
        crop = cls.__new__(cls)
        vars(crop).update(vars(frame))
        return crop


@dataclass(frozen=True, eq=False)
class Region:
    """An object in a scene, or a face in a photo.

    Attributes
    ----------
    box : (left, top, right, bottom)
        In pixels of the whole frame; right and bottom are exclusive. A face's is not rotated.
    frame : Frame
        The crop, ready for `fit` and `teach`. An object's has its mask; a face's is upright.
    mask : bool array the size of the whole frame, or None for a face
    position : (x, y, z), or None for a face
        The center of the visible surface in meters: x right, y down, z away from the camera.
    size : (length, width, height), or None for a face
        Of the visible part, in meters. The first two are along the support plane, the longer first,
        and the height is measured from what the object stands on.
    tilt : float
        The degrees by which a face leans clockwise, and by which `frame` has been rotated back.
    score : float or None
        From the dense detector: the probability that the box is on a taught object.
    landmarks : array of shape (5, 2), or None
        From YuNet: the (x, y) of the eyes, the nose tip and the mouth corners in the whole frame.
        Each pair starts with the point on the left of the upright face, as the viewer sees it.
    """

    box: Box
    frame: Frame
    mask: np.ndarray | None = None
    position: tuple[float, float, float] | None = None
    size: tuple[float, float, float] | None = None
    tilt: float = 0.0
    score: float | None = None
    landmarks: np.ndarray | None = None

    def __post_init__(self) -> None:
        vars(self)["frame"] = RegionFrame.from_frame(self.frame)


class Detections(list[Item]):
    """A detector's results. If there are none, `reason` says why, as a clause."""

    def __init__(self, items: Iterable[Item] = (), reason: str | None = None) -> None:
        super().__init__(items)
        self.reason = None if self else reason


def crop_region(frame: Frame, box: Box) -> Region:
    """Return the region of `frame` in a manual `box`."""
    (height, width), (left, top, right, bottom) = frame.shape, box
    is_inside = left >= 0 and top >= 0 and right <= width and bottom <= height
    if not is_inside or min(right - left, bottom - top) < _MIN_BOX_PIXELS:
        raise ValueError(
            f"box={left},{top},{right},{bottom} must lie within the image of {width} x {height} "
            f"pixels, and be at least {_MIN_BOX_PIXELS} pixels wide and high."
        )
    return Region(box, frame.crop(box))


def find_most_central(regions: Iterable[Region], frame: Frame) -> Region | None:
    """Return the region whose box is centered nearest the center of `frame`, if there is any."""
    return min(regions, key=lambda region: measure_center_offset(region, frame), default=None)


def measure_center_offset(region: Region, frame: Frame) -> float:
    """Return the distance in pixels between the centers of `frame` and of the region's box."""
    left, top, right, bottom = region.box
    return math.hypot(left + right - frame.shape[1], top + bottom - frame.shape[0]) / 2
