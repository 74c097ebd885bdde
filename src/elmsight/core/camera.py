"""The pinhole camera model, and default intrinsics for images that have none."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

Intrinsics = tuple[float, float, float, float]

KINECT_FOCAL_PIXELS, _KINECT_WIDTH_PIXELS = 570.3, 640
# Depth camera resolutions below the Kinect's. Any other image this small is assumed to be a crop.
_SMALL_SHAPES = {(192, 256), (180, 320), (240, 320), (240, 424), (270, 480), (360, 480), (424, 512)}


class Camera(NamedTuple):
    """Focal lengths and principal point in pixels: column ``u`` has ``x = z (u - cx) / fx``."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_shape(cls, shape: tuple[int, int], is_scene: bool = False) -> Self:
        """Assume a Kinect's field of view for a full frame, and its focal length for a crop."""
        focal = KINECT_FOCAL_PIXELS
        if is_scene or max(shape) >= _KINECT_WIDTH_PIXELS or tuple(sorted(shape)) in _SMALL_SHAPES:
            focal = focal * max(shape) / _KINECT_WIDTH_PIXELS
        return cls(focal, focal, shape[1] / 2, shape[0] / 2)

    def compute_rays(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return ``x / z`` for each column and ``y / z`` for each row of an image of `shape`."""
        return (np.arange(shape[1]) - self.cx) / self.fx, (np.arange(shape[0]) - self.cy) / self.fy


def check_intrinsics(intrinsics: Sequence[float] | None) -> Intrinsics | None:
    """Validate `intrinsics` and convert it to four finite floats, unless it is None."""
    if intrinsics is None:
        return None
    try:
        fx, fy, cx, cy = map(float, intrinsics)
        if fx > 0 and fy > 0 and math.isfinite(fx + fy + cx + cy):
            return fx, fy, cx, cy
    except (TypeError, ValueError):
        pass
    raise ValueError(
        "intrinsics must be (fx, fy, cx, cy) in pixels, with positive focal lengths; got "
        + " ".join(repr(intrinsics).split())
    )
