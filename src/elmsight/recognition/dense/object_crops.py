"""Crop the objects of an annotated scene or a cut-out, each with a mask where one can be had."""

import numpy as np
from PIL import Image
from scipy import ndimage

from elmsight.core.annotation import Annotation
from elmsight.core.frame import Frame
from elmsight.detection.dense.cells import get_color
from elmsight.detection.dense.compositing import ObjectFrame

_MIN_DIFFERENCE = 20  # levels of 255; less is noise
_MAX_CHANGED_FRACTION, _MIN_MASK_FRACTION = 0.05, 0.2  # outside the boxes; inside one


def wrap_cut_out(frame: Frame) -> ObjectFrame:
    """Crop a cut-out to its mask, since detected boxes are tight."""
    box = None if frame.mask is None else Image.fromarray(frame.mask).getbbox()
    color = Frame(frame.rgb, mask=frame.mask if box else None, name=frame.name)
    color = color.crop(box) if box else color
    crop = ObjectFrame(color.rgb, name=frame.name)
    crop.foreground = color.mask
    crop.scene, crop.other_boxes = Image.fromarray(get_color(crop)), None
    crop.box = np.array([0, 0, *crop.scene.size], float)
    return crop


def crop_objects(
    frame: Frame, scene: Image.Image, annotations: list[Annotation], references: list[np.ndarray]
) -> list[ObjectFrame]:
    """Crop each box that is not ignored. `references` are empty scenes, which may give masks."""
    boxes = np.array([each.box for each in annotations]).reshape(-1, 4)
    height, width = frame.shape
    for left, top, right, bottom in boxes.tolist():
        if min(left, top) < 0 or right > width or bottom > height:
            raise ValueError(
                f"The box {left, top, right, bottom} is outside {frame.name}, which is {width} x "
                f"{height} pixels; give (left, top, right, bottom) within it."
            )
    windows = [np.s_[top:bottom, left:right] for left, top, right, bottom in boxes]
    rgb = get_color(frame)
    foreground = (
        _subtract_background(rgb, windows, references) if frame.mask is None else frame.mask
    )
    objects = []
    for index, window in enumerate(windows):
        if not annotations[index].ignore:
            mask = None if foreground is None else ndimage.binary_fill_holes(foreground[window])
            is_usable = mask is not None and mask.mean() >= _MIN_MASK_FRACTION
            crop = ObjectFrame(rgb[window], name=f"{frame.name}, box {annotations[index].box}")
            crop.foreground = mask if is_usable else None
            crop.scene, crop.box = scene, boxes[index].astype(float)
            crop.other_boxes = np.delete(boxes, index, 0).astype(float)
            objects.append(crop)
    return objects


def _subtract_background(
    rgb: np.ndarray, windows: list[tuple[slice, slice]], references: list[np.ndarray]
) -> np.ndarray | None:
    """Return the pixels that differ from an empty scene, if one is this view of a fixed camera."""
    for reference in references:
        if reference.shape == rgb.shape and windows:
            difference = np.maximum(rgb, reference) - np.minimum(rgb, reference)
            is_changed = np.maximum.reduce(list(difference.transpose(2, 0, 1))) > _MIN_DIFFERENCE
            outside = is_changed.copy()
            for window in windows:
                outside[window] = False
            if outside.mean() <= _MAX_CHANGED_FRACTION:
                return is_changed
    return None
