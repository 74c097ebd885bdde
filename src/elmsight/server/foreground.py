"""Find the object that enters a fixed camera's view, by its difference from the empty scene."""

import numpy as np
from PIL import Image
from scipy import ndimage

from elmsight.core.annotation import compute_iou
from elmsight.core.frame import Box, Frame
from elmsight.core.region import Region
from elmsight.detection.selection import find_clearly_central

_MAX_SIDE_CELLS = 160  # of the compared images; downscaling averages out sensor noise
_MIN_DIFFERENCE = 20  # levels of 255, in any channel
_MAX_CHANGED_FRACTION = 0.6  # of the frame; more means that the camera moved
_MIN_FILLED_FRACTION = 0.15  # of a box that holds an object
_MIN_RADIUS_CELLS = 3  # of the largest disk inside an object
_ARM_FRACTION = 0.6  # of that disk's radius; a thinner part at the frame's border is an arm
# Of the ratios to the empty scene: their mean, and their range over the channels and over 3 cells.
_MIN_SHADOW_RATIO, _MAX_SHADOW_TINT, _MAX_SHADOW_STEP = 0.4, 0.1, 0.2
_MIN_SOLID_FRACTION = 0.4  # of a change, apart from its shadow
EMPTY_BOX_MESSAGE = "The box shows only the empty scene. Put the object in it."


class NoObjectError(Exception):
    """Its message says what the user should do."""


class EmptyScene:
    """A color `frame` that shows none of the objects."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self._cell_size = frame, -(-max(frame.shape) // _MAX_SIDE_CELLS)
        self._cells = self._downscale_frame(frame)

    def has_object(self, frame: Frame, box: Box) -> bool:
        """Whether `box` of `frame` shows anything but the empty scene."""
        return bool(
            self._find_changes(frame)[0][self._to_window(box)].mean() >= _MIN_FILLED_FRACTION
        )

    def find_object(self, frame: Frame, box: Box | None, known_boxes: list[Box]) -> Box:
        """Return the box of the new object, which is inside `box` if that is given.

        Among several changes, those at `known_boxes` are not the new object.
        """
        is_changed, is_shadow = self._find_changes(frame)
        is_changed = ndimage.grey_opening(is_changed, 3)
        if box:
            window = self._to_window(box)
            if not self.has_object(frame, box) or not is_changed[window].any():
                raise NoObjectError(EMPTY_BOX_MESSAGE)
            inside = np.zeros_like(is_changed)
            inside[window] = is_changed[window]
            return self._to_box(_remove_shadow(inside, is_shadow), box)
        if is_changed.mean() > _MAX_CHANGED_FRACTION:
            raise NoObjectError("The whole view has changed. Draw a box around the object.")
        labels, count = ndimage.label(is_changed)
        radii = ndimage.distance_transform_edt(is_changed)
        height, width = frame.shape
        regions = []
        for index in np.unique(labels[radii >= _MIN_RADIUS_CELLS]) if count else ():
            mask = _remove_shadow(_remove_arm(labels == index, radii), is_shadow)
            if not _touches_border(mask):
                regions.append(Region(self._to_box(mask, (0, 0, width, height)), frame))
        if len(regions) > 1:
            overlaps = compute_iou([region.box for region in regions], known_boxes)
            regions = [r for r, iou in zip(regions, overlaps, strict=True) if (iou < 0.5).all()]
        if region := find_clearly_central(regions, frame):
            return region.box
        if (radii >= _MIN_RADIUS_CELLS).any():
            raise NoObjectError("Hold the object alone in the middle, or draw a box around it.")
        raise NoObjectError("The scene is still empty. Hold the object up, or put it down in view.")

    def _downscale_frame(self, frame: Frame) -> np.ndarray:
        return np.asarray(Image.fromarray(np.asarray(frame.rgb)).reduce(self._cell_size), float) + 1

    def _find_changes(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells that differ, and those that are only darker, as under a soft shadow."""
        cells = self._downscale_frame(frame)
        gains = np.median(cells / self._cells, axis=(0, 1))  # automatic exposure and white balance
        expected = (gains * self._cells).clip(max=256)
        is_changed, ratios = np.abs(cells - expected).max(2) > _MIN_DIFFERENCE, cells / expected
        shade = ratios.mean(2)
        is_shadow = (shade > _MIN_SHADOW_RATIO) & (shade < 1)
        is_shadow &= np.ptp(ratios, axis=2) < _MAX_SHADOW_TINT
        is_shadow &= ndimage.morphological_gradient(shade, 3) < _MAX_SHADOW_STEP
        return ndimage.binary_fill_holes(is_changed), is_shadow

    def _to_window(self, box: Box) -> tuple[slice, slice]:
        left, top, right, bottom = box
        size = self._cell_size
        return np.s_[top // size : -(-bottom // size), left // size : -(-right // size)]

    def _to_box(self, mask: np.ndarray, limits: Box) -> Box:
        edges = self._cell_size * np.array(Image.fromarray(mask).getbbox())
        left, top, right, bottom = edges.clip(limits[:2] * 2, limits[2:] * 2).tolist()
        return left, top, right, bottom


def _touches_border(mask: np.ndarray) -> bool:
    return bool(mask[[0, -1]].any() or mask[:, [0, -1]].any())


def _remove_arm(mask: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """If `mask` reaches the border, open it with a disk, and return its thickest part."""
    if not _touches_border(mask):
        return mask
    radii = radii * mask
    cores, _ = ndimage.label(radii > (radius := _ARM_FRACTION * radii.max()))
    return mask & (ndimage.distance_transform_edt(cores != cores.flat[radii.argmax()]) <= radius)


def _remove_shadow(mask: np.ndarray, is_shadow: np.ndarray) -> np.ndarray:
    """Return `mask` without its shadow, unless most of it would go, as of a gray object."""
    solid = ndimage.grey_opening(ndimage.binary_fill_holes(mask & ~is_shadow), 3)
    return solid if solid.sum() > _MIN_SOLID_FRACTION * mask.sum() else mask
