"""Five-point alignment to the template that SFace, ArcFace and most face networks expect."""

import cmath
import math

import numpy as np
from PIL import Image

ALIGNED_SIDE_PIXELS = 112
# The eyes, the tip of the nose and the corners of the mouth, as x + iy of a pixel's index.
_TEMPLATE = np.array(
    [
        38.2946 + 51.6963j,
        73.5318 + 51.5014j,
        56.0252 + 71.7366j,
        41.5493 + 92.3655j,
        70.7299 + 92.2041j,
    ]
)
_PIXEL_CENTER = 0.5 + 0.5j  # Pillow's coordinates start at a pixel's corner


def align_face(image: Image.Image, landmarks: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the aligned crop of the face with these (5, 2) `landmarks`, and its tilt in degrees.

    With points as complex numbers, a similarity transform is ``w = a z + b``. So Umeyama's least
    squares fit of the landmarks to the template is a linear regression.
    """
    points = landmarks @ (1, 1j)
    centered = points - points.mean()
    step = complex(np.vdot(centered, centered) / np.vdot(centered, _TEMPLATE))  # 1 / a
    origin = points.mean() + _PIXEL_CENTER - step * (_TEMPLATE.mean() + _PIXEL_CENTER)
    crop = warp_square(image, origin, step, ALIGNED_SIDE_PIXELS)
    return crop, math.degrees(cmath.phase(step))


def warp_square(image: Image.Image, origin: complex, step: complex, side: int) -> np.ndarray:
    """Resample so that point ``z`` of the result is ``origin + step * z``. Outside is black."""
    if (factor := int(abs(step))) > 1:  # bilinear sampling alone would alias
        corners = origin + step * side * np.array([0, 1, 1j, 1 + 1j])
        points = np.c_[corners.real, corners.imag]
        left, top = (points.min(0) - factor).clip(0, np.subtract(image.size, 1)).astype(int)
        right, bottom = (points.max(0) + factor).clip((left + 1, top + 1), image.size).astype(int)
        image = image.reduce(factor, (left, top, right, bottom))
        origin, step = (origin - complex(left, top)) / factor, step / factor
    matrix = step.real, -step.imag, origin.real, step.imag, step.real, origin.imag
    affine, bilinear = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return np.asarray(image.transform((side, side), affine, matrix, bilinear))
