"""Training examples for detection: cells, windows and crops of objects and of backgrounds."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from elmsight.core.annotation import compute_iou
from elmsight.core.frame import Frame
from elmsight.detection.dense.cells import CellExtractor
from elmsight.detection.dense.channels import CELL_PIXELS
from elmsight.detection.dense.compositing import (
    Canvas,
    CompositeAugmenter,
    ObjectFrame,
    perturb_box,
    sample_boxes,
)
from elmsight.detection.dense.radial import draw_rows
from elmsight.detection.dense.windows import WINDOW_SIDE, Pyramid

# Many canvases with few examples each beat the reverse, since it is the backgrounds that vary.
_CANVASES_PER_OBJECT, _WINDOWS_PER_CANVAS = 16, 7
_CELLS_PER_OBJECT, _NEGATIVE_CROPS_PER_OBJECT = 384, 4
_CELLS_PER_WINDOW, _WINDOWS_PER_NEGATIVE_CROP = 3, 20  # of a background
_CANVAS_CONTEXT = 2.4  # a canvas's side over its object's
_LOG_SCALES = -0.7, 0.6  # of the smallest and the largest factor on the taught size
_MIN_SIDE, _MAX_SIDE = 12, 70  # searched pixels; a larger object is rendered as if it were this
_BACKGROUND_ODDS = 0.7  # of a canvas's cells
_MAX_NEGATIVE_IOU = 0.42


class Examples(NamedTuple):
    """Cells and windows for the detector, and crops that are no object for the recognizer's head.

    Attributes
    ----------
    cells : uint8 array of shape (n_cells, n_cell_features)
        Drawn at random, and without their positions.
    coverage : uint8 array of shape (n_cells,)
        How much of the cell the object covers, from 0 to 255.
    windows : uint8 array of shape (n_windows, n_window_features)
    iou : array of shape (n_windows,)
        With the object's box; 0 on a background.
    offsets : array of shape (n_windows, 4)
        From each edge of the window to that of the object's box, in fractions of the window.
    """

    cells: np.ndarray
    coverage: np.ndarray
    windows: np.ndarray
    iou: np.ndarray
    offsets: np.ndarray
    negative_crops: list[Frame]


def sample_object(
    frame: ObjectFrame,
    search_side: float,
    augmenter: CompositeAugmenter,
    extractor: CellExtractor,
    rng: np.random.Generator,
) -> Examples:
    """Sample on and around an object whose side is `search_side` pixels in the searched image."""
    n, zoom, cells, windows, crops = _CANVASES_PER_OBJECT, extractor.zoom, [], [], []
    scales = np.exp(np.interp(np.arange(n) + rng.random(n), (0, n), _LOG_SCALES))
    sides = zoom * (min(search_side, _MAX_SIDE) * scales).clip(_MIN_SIDE)
    n_read = extractor.network.canvas_count if extractor.network else n
    is_read = np.isin(np.arange(n), (np.arange(n_read) + rng.random()) * n // n_read)
    for index, canvas in enumerate(augmenter.render_canvases(frame, sides, _CANVAS_CONTEXT, rng)):
        pyramid = Pyramid(canvas.image.reduce(zoom))
        windows.append(_sample_windows(canvas, pyramid, zoom, rng))
        if is_read[index]:
            cells.append(
                _sample_cells(canvas, pyramid, extractor, _CELLS_PER_OBJECT // n_read, rng)
            )
    sides = np.full(_NEGATIVE_CROPS_PER_OBJECT, min(frame.side, 2 * WINDOW_SIDE))
    for canvas in augmenter.render_canvases(frame, sides, 1.8, rng):
        boxes = perturb_box(canvas, np.full(12, 0.8), rng)
        iou = compute_iou(boxes, np.vstack([canvas.box, canvas.other_boxes])).max(1)
        crops += _crop_boxes(canvas.image, boxes[iou < _MAX_NEGATIVE_IOU][:1])
    columns = [
        np.concatenate(each) for rows in (cells, windows) for each in zip(*rows, strict=True)
    ]
    return _pack_examples(*columns, crops)


def sample_background(
    image: Image.Image,
    object_boxes: np.ndarray,
    count: int,
    extractor: CellExtractor,
    rng: np.random.Generator,
) -> Examples:
    """Sample about `count` windows that miss the objects, at sizes like theirs, and cells."""
    resized = extractor.resize_scene(np.asarray(image))
    pyramid = Pyramid(resized.reduce(extractor.zoom))
    objects = object_boxes * (factors := np.tile(np.divide(pyramid.size, image.size), 2))
    indices = draw_rows(~_mark_boxes(objects, pyramid), _CELLS_PER_WINDOW * count, rng)
    cells = extractor.extract_features(resized, pyramid, indices)
    sizes = (
        0.8 * (objects[:, 2:] - objects[:, :2]) if len(objects) else np.full((1, 2), WINDOW_SIDE)
    )
    scales = rng.lognormal(0, 0.45, (count, 1)) * rng.lognormal(0, 0.25, (count, 2))
    sizes = (rng.choice(sizes, count) * scales).clip(_MIN_SIDE, pyramid.size)
    boxes = sample_boxes(sizes, pyramid.size, rng)
    boxes = boxes[compute_iou(boxes, objects).max(1, initial=0) < _MAX_NEGATIVE_IOU]
    X = pyramid.extract_features(boxes)
    # A crop costs a hundred windows, so crops go to the unusual ones, which become false positives.
    novelty = np.square(X - X.sum(0) / max(len(X), 1)).sum(1) * rng.random(len(X))
    crop_boxes = boxes[np.argsort(-novelty)[: count // _WINDOWS_PER_NEGATIVE_CROP]] / factors
    targets = np.zeros(len(X)), np.zeros((len(X), 4))
    return _pack_examples(cells, np.zeros(len(cells)), X, *targets, _crop_boxes(image, crop_boxes))


def _sample_cells(
    canvas: Canvas, pyramid: Pyramid, extractor: CellExtractor, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    n_rows, n_columns = pyramid.grid_shape
    coverage = np.asarray(canvas.mask.reduce(CELL_PIXELS * extractor.zoom))
    coverage = coverage[:n_rows, :n_columns].ravel()
    is_object = coverage > coverage.max() / 2  # a thin object fills no cell
    is_background = ~is_object & ~_mark_boxes(canvas.other_boxes / extractor.zoom, pyramid)
    weights = is_object / max(is_object.sum(), 1)
    weights += is_background * (_BACKGROUND_ODDS / max(is_background.sum(), 1))
    indices = draw_rows(weights, count, rng)
    return extractor.extract_features(canvas.image, pyramid, indices), coverage[indices]


def _sample_windows(
    canvas: Canvas, pyramid: Pyramid, zoom: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = _WINDOWS_PER_CANVAS
    boxes = perturb_box(canvas, ((np.arange(n) + rng.random(n)) / n) ** 1.2, rng)
    iou = compute_iou(boxes, np.vstack([canvas.box, canvas.other_boxes]))
    is_clear = iou[:, 1:].max(1, initial=0) < np.maximum(iou[:, 0], _MAX_NEGATIVE_IOU)
    boxes = boxes[is_clear]
    offsets = (canvas.box - boxes) / np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return pyramid.extract_features(boxes / zoom), iou[is_clear, 0], offsets


def _mark_boxes(boxes: np.ndarray, pyramid: Pyramid) -> np.ndarray:
    """Return whether each cell, in row-major order, is in one of `boxes`, in searched pixels."""
    is_inside = np.zeros(pyramid.grid_shape, bool)
    for left, top, right, bottom in np.rint(boxes.clip(0) / CELL_PIXELS).astype(int):
        is_inside[top:bottom, left:right] = True
    return is_inside.ravel()


def _crop_boxes(image: Image.Image, boxes: np.ndarray) -> list[Frame]:
    corners = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:] - 1e-6)]).tolist()
    return [Frame(np.asarray(image.crop(box))) for box in corners]


def _pack_examples(*columns: Any) -> Examples:
    """Convert the fields of `Examples` to the types in which they are stored."""
    codes = [np.rint(each).clip(0, 255).astype(np.uint8) for each in columns[:3]]
    return Examples._make([*codes, *(each.astype(np.float32) for each in columns[3:5]), columns[5]])
