"""Grow a box from one point by color, where the object's extent is unambiguous."""

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.morphology import reconstruction

from elmsight.core.annotation import compute_iou
from elmsight.core.frame import Box

_MAX_SIDE_PIXELS = 240  # of the downscaled image, which averages out noise and fine texture
_BLUR_PIXELS = 0.8  # a standard deviation, against noise
_MIN_EDGE_LEVELS = 4.0  # per pixel; a weaker boundary may be shading
# The levels of the two floods, as fractions of the enclosing edge's weakest gradient. The outer is
# lower, since an object's outline may be weaker than the edge of a mark on it.
_INNER_FRACTION, _OUTER_FRACTION = 0.8, 0.55
_MIN_AGREEMENT_IOU = 0.7
_MIN_SIDE_PIXELS = 8  # in the downscaled image; anything smaller is a detail of an object
_OUTWARD = np.array([-1, -1, 1, 1])


def grow_box(rgb: np.ndarray, x: int, y: int) -> Box | None:
    """Return the box of the object at pixel (`x`, `y`), or None if its extent is ambiguous.

    The color gradient is flooded twice, up to the strongest edge that encloses the point. The flood
    from the point covers its part of the object. The flood from the image border leaves the whole
    object, and whatever touches it. The box is returned only if the two agree.
    """
    factor = -(-max(rgb.shape[:2]) // _MAX_SIDE_PIXELS)
    image = np.asarray(Image.fromarray(rgb).reduce(factor), np.float32)
    sigmas, orders = (_BLUR_PIXELS, _BLUR_PIXELS, 0), [(1, 0, 0), (0, 1, 0)]
    derivatives = [ndimage.gaussian_filter(image, sigmas, order) for order in orders]
    gradients = np.linalg.norm(np.hypot(*derivatives), axis=2)
    point = y // factor, x // factor
    # The barrier of a pixel is the highest gradient on its lowest path to the border.
    seed = gradients.copy()
    seed[1:-1, 1:-1] = gradients.max()
    barriers = reconstruction(seed, gradients, "erosion")
    is_smooth = gradients < _INNER_FRACTION * barriers[point]
    if barriers[point] < _MIN_EDGE_LEVELS or not is_smooth[point]:
        return None
    # The floods stop on either side of an edge, which is about two pixels wide.
    part = _find_component(is_smooth, point) + _OUTWARD
    whole = _find_component(barriers >= _OUTER_FRACTION * barriers[point], point) - _OUTWARD
    is_small = min(part[2:] - part[:2]) < _MIN_SIDE_PIXELS
    if is_small or compute_iou([part], [whole]).item() < _MIN_AGREEMENT_IOU:
        return None
    left, top, right, bottom = np.minimum(factor * whole, rgb.shape[1::-1] * 2).tolist()
    return left, top, right, bottom


def _find_component(mask: np.ndarray, point: tuple[int, int]) -> np.ndarray:
    """Return the box of the connected component of `mask` that contains `point`."""
    labels, _ = ndimage.label(mask)
    rows, columns = ndimage.find_objects(labels)[labels[point] - 1]
    return np.array([columns.start, rows.start, columns.stop, rows.stop])
