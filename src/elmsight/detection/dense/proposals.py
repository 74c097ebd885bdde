"""From class maps to candidate boxes: rows of (left, top, right, bottom, class index), in cells.

Connected components at several levels fit an object of any shape. Anchors of the taught shapes
split what touches, and join what is partly hidden.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from elmsight.compute.jit import kernel
from elmsight.detection.dense.rating import ANY_CLASS, BoxRater, compute_mean, select_boxes

_LEVELS = np.array([0.15, 0.22, 0.3, 0.4, 0.5, 0.6], np.float32)
_SMOOTHING_CELLS = 0.5
_MIN_SIDE = 3
_SIZE_STEP = 1.4  # between anchor sizes
_SIZE_FACTORS = 0.55, 0.75, 1, 1.35, 1.8
_ANCHOR_STRIDE = 0.25  # of its side
_MIN_ANCHOR_LEVEL = 0.25  # of the map at an anchor's center
_MIN_ANCHORS, _MAX_ANCHORS, _MIN_ANCHOR_RATING, _MAX_ANCHOR_IOU = 24, 128, -1.5, 0.3
_SNAP_LEVEL, _MAX_SNAP = 0.3, 0.4  # of the box's central mean; of its side


def propose_boxes(rater: BoxRater, shapes: np.ndarray) -> np.ndarray:
    """Return candidates on the maps of `rater`, as floats. `shapes` are those that it has."""
    maps = rater.maps
    classes = np.r_[np.flatnonzero(maps[:-1].max((1, 2)) > _LEVELS[0]), ANY_CLASS]
    smoothed = ndimage.gaussian_filter(maps[classes], _SMOOTHING_CELLS, axes=(1, 2))
    components = _bound_components(smoothed, _LEVELS)
    components[:, 4] = classes[components[:, 4]]
    anchors, centers = _make_anchors(shapes.tobytes(), maps.shape[1:])
    anchors = anchors[maps.ravel()[centers] > _MIN_ANCHOR_LEVEL]
    limits = _MAX_ANCHOR_IOU, _MIN_ANCHORS, _MAX_ANCHORS, _MIN_ANCHOR_RATING
    anchors = anchors[select_boxes(anchors, rater.rate_boxes(anchors), *limits)]
    return np.vstack([components, anchors, _snap_edges(rater.integrals, anchors.astype(int))])


@kernel
def _bound_components(planes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the box and the plane's index of each connected component, at each level."""
    _, height, width = planes.shape
    found, stack = [], np.empty((height * width, 2), np.int64)
    for index in range(len(planes)):
        for level in levels:
            is_open = planes[index] > level
            for start in np.flatnonzero(is_open):
                top, left = bottom, right = divmod(start, width)
                if not is_open[top, left]:
                    continue
                stack[0, 0], stack[0, 1], is_open[top, left], size = top, left, False, 1
                while size:
                    size -= 1
                    y, x = stack[size, 0], stack[size, 1]
                    left, right, bottom = min(left, x), max(right, x), max(bottom, y)
                    for i, j in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                        if 0 <= i < height and 0 <= j < width and is_open[i, j]:
                            stack[size, 0], stack[size, 1], is_open[i, j] = i, j, False
                            size += 1
                if min(right - left, bottom - top) + 1 >= _MIN_SIDE:
                    found.extend([left, top, right + 1, bottom + 1, index])
    return np.array(found).reshape(-1, 5)


@lru_cache(4)
def _make_anchors(shapes: bytes, grid_shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the anchors with their classes, and the index of each one's center in the maps."""
    rows, grid_size, anchors = np.frombuffer(shapes).reshape(-1, 3), np.array(grid_shape[::-1]), []
    sizes = np.vstack([factor * rows[:, 1:] for factor in _SIZE_FACTORS]).clip(_MIN_SIDE)
    sizes = np.rint(_SIZE_STEP ** np.rint(np.log(sizes) / np.log(_SIZE_STEP))).clip(max=grid_size)
    classes = np.tile(rows[:, 0], len(_SIZE_FACTORS))
    for index, *size in np.unique(np.c_[classes, sizes], axis=0).astype(int):
        counts = (grid_size - size) // np.maximum(_ANCHOR_STRIDE * np.array(size), 1) + 2
        grid = np.meshgrid(*map(np.linspace, (0, 0), grid_size - size, counts.astype(int)))
        corners = np.rint(np.reshape(grid, (2, -1)).T).astype(int)
        anchors.append(np.c_[corners, corners + size, np.full(len(corners), index)])
    left, top, right, bottom, index = (boxes := np.vstack(anchors)).T
    centers = index, (top + bottom) // 2, (left + right) // 2
    return boxes.astype(float), np.ravel_multi_index(centers, (index.max() + 1, *grid_shape))


@kernel
def _snap_edges(integrals: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Move each edge to where the box holds the most of its map above a fraction of the level."""
    snapped = boxes.copy()
    for i in range(len(boxes)):
        box, plane = snapped[i], integrals[boxes[i, 4]]
        dx, dy = (box[2] - box[0]) / 4, (box[3] - box[1]) / 4
        level = _SNAP_LEVEL * compute_mean(
            plane, box[0] + dx, box[1] + dy, box[2] - dx, box[3] - dy
        )
        for step in range(8):
            edge, axis = step % 4, step % 2
            reach = max(int(_MAX_SNAP * (boxes[i, axis + 2] - boxes[i, axis])), 1)
            best, best_total = box[edge], -np.inf
            for position in range(
                max(boxes[i, edge] - reach, 0),
                min(boxes[i, edge] + reach + 1, plane.shape[1 - axis]),
            ):
                box[edge] = position
                area = (box[2] - box[0]) * (box[3] - box[1])
                total = (compute_mean(plane, box[0], box[1], box[2], box[3]) - level) * area
                if box[axis + 2] - box[axis] >= _MIN_SIDE and total > best_total:
                    best, best_total = position, total
            box[edge] = best
    return snapped
