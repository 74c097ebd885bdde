"""Single-object tracking with no trained model, which stops instead of switching objects."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from elmsight.core.annotation import compute_iou
from elmsight.core.frame import Box, Frame
from elmsight.core.region import Region
from elmsight.tracking.appearance import AppearanceModel
from elmsight.tracking.matching import (
    CELLS_PER_SIDE,
    compute_cell_size,
    compute_similarity,
    match_template,
    trim_margin,
)

_SEARCH_CELLS = 2 * CELLS_PER_SIDE  # the largest displacement between two frames
_OUTLINE_CELLS = 2  # around the box, so that the template includes the object's outline
_INTERIOR_MARGIN_CELLS = 3  # inside the box, which excludes that outline

# The similarity of consecutive views must reach the first value less their displacement in sides,
# since motion changes the viewpoint, and always the second. Another object of the same color scores
# up to 0.55 with the same size and position, and 0.4 otherwise. If only its texture differs, its
# interior scores about 0.1.
_MIN_STATIC_SIMILARITY, _MIN_SIMILARITY = 0.6, 0.45
_MIN_INTERIOR_SIMILARITY = 0.25
_MAX_ROUND_TRIP_CELLS = 4  # from the previous box, after matching forward and then backward
_MIN_VISIBLE_FRACTION = 0.6  # of the width or height, once the image border truncates the box
_MIN_SIDE_FRACTION = 0.3  # of the first width or height; an occluder shrinks the box
_MIN_SIDE_PIXELS = 4

# Frames of the last second at 30 frames/s, in which an occluder was still beside the object.
_HISTORY_LENGTH, _HISTORY_STRIDE_FRAMES = 4, 8
_MAX_DISTRACTOR_SIMILARITY = 0.7  # chance matches with clutter reach 0.6

_MIN_REGION_IOU = 0.5  # a detection that is split, or merged with a neighbor, has less
_SLOPE_PIXELS = 4  # each way; neighboring depth values differ by quantization alone
_SLOPE_LEVELS = 3000  # per unit of relative depth change: a 45 degree surface gives about 40


class _ObjectLostError(Exception):
    """Its message is the reason, as a clause."""


class Follower:
    """Follow one object from its `region` of `frame`, until it is lost.

    Each view is matched to the next frame as a template, and a color model then fits the box to the
    object. The first frame that fails a check ends the track: nothing is re-identified.

    Attributes
    ----------
    lost_reason : str or None
        Why the object was lost, as a clause. None until then.

    Examples
    --------
    >>> from elmsight import find_objects
    >>> from elmsight.pictures.synthetic import render_scene
    >>> first, moved, gone = (render_scene([(1, x, 0, 0)], width=320) for x in (0, 0.03, 9))
    >>> follower = Follower(first, find_objects(first)[0])
    >>> [follower.update(frame) is not None for frame in (moved, gone, moved)]
    [True, False, False]
    """

    def __init__(self, frame: Frame, region: Region) -> None:
        self.lost_reason: str | None = None
        self._image, self._box = _to_image(frame), np.array(region.box, float)
        self._limits = np.array(frame.shape[::-1] * 2)
        size = self._box[2:] - self._box[:2]
        self._min_size = np.maximum(_MIN_SIDE_FRACTION * size, _MIN_SIDE_PIXELS)
        self._full_size = size  # before the image border truncated the box
        self._appearance = AppearanceModel(self._image, self._box)
        self._history = deque([(self._image, self._box)], _HISTORY_LENGTH)
        self._frame_count = 0

    def update(self, frame: Frame, regions: Sequence[Region] | None = None) -> Region | None:
        """Return the object's region of the next `frame`, or None if it is lost.

        With `regions`, which are the frame's detections, the result is one of them. It is None if
        the detector missed the object, which alone does not end the track.
        """
        if self.lost_reason:
            return None
        image = _to_image(frame)
        try:
            box = self._fit_box(image, self._match_previous_view(image))
            region = find_overlapping_region(regions or (), box)
            box = box if region is None else np.array(region.box, float)
            self._check_history(image, box)
        except _ObjectLostError as error:
            self.lost_reason = str(error)
            self._history.clear()
            return None
        self._image, self._box, self._frame_count = image, box, self._frame_count + 1
        self._appearance.add_view(image, box)
        if self._frame_count % _HISTORY_STRIDE_FRAMES == 0:
            self._history.append((image, box))
        if regions is not None:
            return region
        left, top, right, bottom = map(round, box)
        return Region((left, top, right, bottom), frame.crop((left, top, right, bottom)))

    def _match_previous_view(self, image: np.ndarray) -> np.ndarray:
        """Return the previous box, moved to its verified match in `image`."""
        if image.shape != self._image.shape:
            raise _ObjectLostError("the frame size changed")
        compute_maps, margin = self._appearance.compute_maps, _SEARCH_CELLS + _OUTLINE_CELLS
        previous_maps = compute_maps(self._image, self._box, margin)
        template = trim_margin(previous_maps, _SEARCH_CELLS)
        offset, _ = match_template(compute_maps(image, self._box, margin), template)
        box = self._box + np.tile(offset, 2) * compute_cell_size(self._box)
        view = compute_maps(image, box, _OUTLINE_CELLS)
        displacement = np.hypot(*offset) / CELLS_PER_SIDE
        min_similarity = max(_MIN_STATIC_SIMILARITY - displacement, _MIN_SIMILARITY)
        inset = _OUTLINE_CELLS + _INTERIOR_MARGIN_CELLS
        interiors = trim_margin(template[:-1], inset), trim_margin(view[:-1], inset)
        if (
            compute_similarity(template, view) < min_similarity
            or compute_similarity(*interiors) < _MIN_INTERIOR_SIMILARITY
        ):
            raise _ObjectLostError("nothing resembles its previous view")
        if np.abs(match_template(previous_maps, view, offset)[0]).max() > _MAX_ROUND_TRIP_CELLS:
            raise _ObjectLostError("the best match is another object")
        return box

    def _fit_box(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Return `box` fitted to the visible part of the object, which must be large enough."""
        was_truncated = self._find_truncated_edges(self._box)
        box = self._appearance.fit_box(image, box, was_truncated).clip(0, self._limits)
        if ((size := box[2:] - box[:2]) < self._min_size).any():
            raise _ObjectLostError("too little of it is visible")
        is_truncated = self._find_truncated_edges(box).reshape(2, 2).any(axis=0)
        self._full_size = np.maximum(size, self._full_size * is_truncated)
        if (size < _MIN_VISIBLE_FRACTION * self._full_size).any():
            raise _ObjectLostError("it is leaving the frame")
        return box

    def _find_truncated_edges(self, box: np.ndarray) -> np.ndarray:
        return np.abs(box - self._limits * [0, 0, 1, 1]) < compute_cell_size(box)

    def _check_history(self, image: np.ndarray, box: np.ndarray) -> None:
        """Raise if an earlier frame shows this view beside the object: a gradual switch."""
        old_image, old_box = self._history[0]
        centered_box = box + np.tile((old_box - box).reshape(2, 2).mean(axis=0), 2)
        compute_maps = self._appearance.compute_maps
        old_maps = compute_maps(old_image, centered_box, _SEARCH_CELLS + _OUTLINE_CELLS)
        offset, similarity = match_template(old_maps, compute_maps(image, box, _OUTLINE_CELLS))
        is_beside = np.abs(offset) * compute_cell_size(box) > (old_box[2:] - old_box[:2]) / 2
        if is_beside.any() and similarity > _MAX_DISTRACTOR_SIMILARITY:
            raise _ObjectLostError("it cannot be told from another object")


def find_overlapping_region(regions: Sequence[Region], box: Box | np.ndarray) -> Region | None:
    """Return the region that nearly coincides with `box`, if there is one."""
    ious = compute_iou([region.box for region in regions], np.array([box]))
    return regions[int(ious.argmax())] if ious.max(initial=0) >= _MIN_REGION_IOU else None


def _to_image(frame: Frame) -> np.ndarray:
    """Return the RGB pixels, or a depth-only frame's slopes, which are invariant to distance."""
    if frame.rgb is not None:
        return frame.rgb
    assert frame.depth is not None
    step = _SLOPE_PIXELS
    depth = np.pad(frame.depth, step, "edge")
    image = np.zeros((*frame.shape, 3), np.uint8)
    horizontal = depth[step:-step, 2 * step :], depth[step:-step, : -2 * step]
    vertical = depth[2 * step :, step:-step], depth[: -2 * step, step:-step]
    for channel, (after, before) in enumerate([horizontal, vertical]):
        slopes = (after - before) * (after * before > 0) / frame.depth.clip(min=0.1)
        image[..., channel] = (128 + _SLOPE_LEVELS * slopes).clip(0, 255)
    image[..., 2] = 128 * (frame.depth > 0)
    return image
