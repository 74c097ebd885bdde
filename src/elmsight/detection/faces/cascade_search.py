"""Detection of roughly frontal faces, upright or rotated in the image plane."""

import cmath
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import NamedTuple, cast

import numpy as np
from PIL import Image
from scipy import ndimage

from elmsight.compute import thread_pool
from elmsight.core.frame import Frame
from elmsight.core.region import Detections, Region
from elmsight.detection.faces.cascade import WINDOW_PIXELS, load_cascade, scan_windows
from elmsight.detection.faces.cascade_scoring import (
    UPRIGHT_RADIANS,
    Face,
    compute_log_odds,
    compute_log_scale,
    compute_prior_score,
    has_similar_size,
)

_MAX_SEARCH_PIXELS = 900 * 900  # larger images are downscaled for the coarse search
_MAX_PROBE_PIXELS = 480 * 480  # the same, for testing whether a photo is on its side
_SEARCH_TILTS = [math.radians(-24), math.radians(24)]  # the cascade tolerates about 12 degrees
_TILTED_SCALE = 0.55  # of the image for the tilted searches, which cost a third as much
_SCALE_FACTOR = 1.2  # between successive window sizes
_OVERHANG_FRACTION = 1 / 6  # of a window may be outside the image, for tightly cropped faces
_STRICT_LOG_SCALE = 3.4  # from this `compute_log_scale`, a face needs two windows with no deficit
_MAX_DEFICIT = 1.25  # at which a window's vote, exp(-2 deficit), is negligible
_REFINED_SIDE_PIXELS = 36
_MIN_CONTRAST = 0.06  # relative to brightness; faces have 0.11 or more, walls and fruit far less
_MIN_LOG_ODDS = math.log(2)  # a false face counts as twice as bad as a missed one
_CONFIDENT_LOG_ODDS = 1.5  # decides whether a photo is upright or on its side
# Saved models were trained on boxes with this scale and downward shift relative to the window.
_BOX_SCALE, _BOX_SHIFT = 1.043, 0.023


class _Refinement(NamedTuple):
    """A local search around a face, at 5 x 5 positions for each tilt and scale."""

    tilt_offsets: np.ndarray
    scales: np.ndarray
    mirror: bool  # also scan the mirror image: faces are symmetric, and the cascade is not quite
    min_score: float


_COARSE = _Refinement(np.radians([-7, 7]), 1.15 ** np.arange(-2, 3), mirror=False, min_score=0.6)
_FINE = _Refinement(np.radians([-10, 0, 10]), 1.1 ** np.arange(-3, 4), mirror=True, min_score=3)


def detect_faces(frame: Frame) -> Detections[Region]:
    """Detect the faces in `frame`, and crop each one upright.

    A sparse search at three tilts generates proposals. Each is refined by a dense local search at
    a standard size, and its position, size and tilt are the weighted mean of the accepted windows.
    This rejects false positives and aligns the crops, which local binary pattern features require.
    """
    gray = Image.fromarray(frame.grey)
    rgb = Image.fromarray(cast(np.ndarray, frame.rgb))

    def score_rotation(degrees: int) -> tuple[float, int]:
        return _search_rotation(gray, rgb, degrees, _MAX_PROBE_PIXELS)[1].max(initial=0), degrees

    faces, log_odds = _search_rotation(gray, rgb, 0, _MAX_SEARCH_PIXELS)
    if log_odds.max(initial=0) < _CONFIDENT_LOG_ODDS:
        best_log_odds, degrees = max(thread_pool.map_ordered(score_rotation, (90, -90)))
        if best_log_odds >= _CONFIDENT_LOG_ODDS:
            faces, log_odds = _search_rotation(gray, rgb, degrees, _MAX_SEARCH_PIXELS)
    regions = [_build_region(frame, face) for face in compress(faces, log_odds > _MIN_LOG_ODDS)]
    reason = "the cascade needs a roughly frontal face; find or train with --detector yunet"
    return Detections(sorted(regions, key=lambda region: region.box), reason)


def _search_rotation(
    gray: Image.Image, rgb: Image.Image, degrees: int, max_pixels: int
) -> tuple[list[Face], np.ndarray]:
    """Return the candidates that are tilted by about `degrees`, and their log odds."""
    image = gray.rotate(degrees, expand=True)
    faces = list(_propose_faces(image, max_pixels))
    for refinement, is_duplicate in ((_COARSE, _is_coincident), (_FINE, _is_overlapping)):
        refined = [_refine_face(image, face, refinement) for face in faces]
        faces = _suppress_non_maxima(filter(None, refined), is_duplicate)
    log_odds = compute_log_odds(
        faces, rgb.rotate(degrees, expand=True) if faces and degrees else rgb
    )
    angle, center, rotated_center = (
        math.radians(degrees),
        complex(*gray.size) / 2,
        complex(*image.size) / 2,
    )
    for index, face in enumerate(faces if degrees else []):
        point = center + (complex(face.x, face.y) - rotated_center) * cmath.rect(1, angle)
        faces[index] = face._replace(x=point.real, y=point.imag, tilt=face.tilt + angle)
    return faces, log_odds


def _propose_faces(image: Image.Image, max_pixels: int) -> Iterator[Face]:
    """Yield the mean of each cluster of accepted windows in a sparse search."""
    scale = min(math.sqrt(max_pixels / (image.width * image.height)), 1)
    scans = (scale, [0.0]), (scale * _TILTED_SCALE, _SEARCH_TILTS)
    windows = np.vstack([*thread_pool.map_ordered(lambda scan: _scan_image(image, *scan), scans)])
    windows = windows[np.argsort(windows[:, 4], kind="stable")]
    while len(windows):
        sides, offsets = np.minimum(windows[:, 2], windows[0, 2]), np.abs(windows - windows[0])
        in_cluster = (offsets[:, :2].max(axis=1) < sides / 4) & (offsets[:, 2] < sides * 0.6)
        if in_cluster.sum() > 1 or compute_log_scale(windows[0, 2], image) < _STRICT_LOG_SCALE:
            yield _average_windows(windows[in_cluster])
        windows = windows[~in_cluster]


def _scan_image(image: Image.Image, scale: float, tilts: list[float]) -> np.ndarray:
    """Return the accepted windows of the whole `image`, which is scanned at `scale`."""
    if min(image.size) * scale < WINDOW_PIXELS:
        return np.empty((0, 5))
    gray = _resize_box(image, (0, 0, *image.size), scale)
    rows, columns = gray.shape
    levels = np.arange(math.log(min(rows, columns) / WINDOW_PIXELS, _SCALE_FACTOR) + 0.5)
    sides = WINDOW_PIXELS * _SCALE_FACTOR**levels
    log_scales = compute_log_scale(sides / scale, image)
    max_deficits = _MAX_DEFICIT * np.maximum(1 - log_scales / _STRICT_LOG_SCALE, 0)
    results = []
    for tilt in tilts:
        cos, sin = math.cos(tilt), abs(math.sin(tilt))
        extent = np.array([columns * cos + rows * sin, columns * sin + rows * cos])
        # The corners of a rotated image are too narrow for a face, so it needs no overhang.
        spans = extent / sides[:, None] - 1 + (0 if tilt else 2 * _OVERHANG_FRACTION)
        grids = (spans * WINDOW_PIXELS / 2).astype(np.int64).clip(0) + 1
        pose = columns / 2, rows / 2, tilt
        results.append(scan_windows(load_cascade(), gray, pose, sides, grids, 2, max_deficits))
    windows = np.vstack(results) / (scale, scale, scale, 1, 1)
    centers, margins = windows[:, :2], windows[:, 2:3] / 4
    return windows[np.all((margins < centers) & (centers < image.size - margins), axis=1)]


def _refine_face(image: Image.Image, face: Face, refinement: _Refinement) -> Face | None:
    """Return the mean of the accepted windows around `face`, or None if its score is too low."""
    scale = _REFINED_SIDE_PIXELS / face.side
    left, top = max(face.x - face.side, 0), max(face.y - face.side, 0)
    right, bottom = min(face.x + face.side, image.width), min(face.y + face.side, image.height)
    gray = _resize_box(image, (left, top, right, bottom), scale)
    x, y = (face.x - left) * scale, (face.y - top) * scale
    if not _has_contrast(gray, x, y):
        return None
    sides, tilts = _REFINED_SIDE_PIXELS * refinement.scales, face.tilt + refinement.tilt_offsets
    grid = sides, np.full((len(sides), 2), 5), 1, np.full(len(sides), _MAX_DEFICIT)
    results = [scan_windows(load_cascade(), gray, (x, y, tilt), *grid) for tilt in tilts]
    if refinement.mirror:
        mirrored, width = gray[:, ::-1].copy(), gray.shape[1]
        for tilt in tilts:
            windows = scan_windows(load_cascade(), mirrored, (width - x, y, -tilt), *grid)
            results.append(windows * (-1, 1, 1, -1, 1) + (width, 0, 0, 0, 0))
    windows = np.vstack(results)
    if not len(windows):
        return None
    face = _average_windows(windows / (scale, scale, scale, 1, 1) + (left, top, 0, 0, 0))
    return face if compute_prior_score(face, image) >= refinement.min_score else None


def _resize_box(image: Image.Image, box: tuple[float, ...], scale: float) -> np.ndarray:
    """Resize `box` by exactly `scale`, dropping a fraction of a pixel at the right and bottom."""
    left, top, right, bottom = box
    columns, rows = max(int((right - left) * scale), 2), max(int((bottom - top) * scale), 2)
    box = left, top, min(left + columns / scale, right), min(top + rows / scale, bottom)
    return np.array(image.resize((columns, rows), Image.Resampling.BILINEAR, box, reducing_gap=2))


def _has_contrast(gray: np.ndarray, x: float, y: float) -> bool:
    """Test for horizontal edges, as of eyes and a mouth. LBP features are contrast invariant."""
    radius = _REFINED_SIDE_PIXELS // 3
    top, left = max(int(y) - radius, 0), max(int(x) - radius, 0)
    patch = gray[top : top + 2 * radius, left : left + 2 * radius].astype(np.int32)
    edges = np.abs(patch[:-4] - 2 * patch[2:-2] + patch[4:])
    return edges.sum() > _MIN_CONTRAST * patch[2:-2].sum()


def _average_windows(windows: np.ndarray) -> Face:
    votes = np.exp(-2 * windows[:, 4])
    x, y, side, tilt = (votes @ windows[:, :4] / votes.sum()).tolist()
    return Face(x, y, side, tilt, votes.sum())


def _suppress_non_maxima(faces: Iterable[Face], is_duplicate: Callable[..., bool]) -> list[Face]:
    maxima: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.votes):
        if not any(is_duplicate(face, other) for other in maxima):
            maxima.append(face)
    return maxima


def _is_overlapping(first: Face, second: Face) -> bool:
    """Faces that are cheek to cheek are 0.8 of a side apart. Nearer boxes are on a chin or brow."""
    return _measure_distance(first, second) < 0.65 * max(first.side, second.side)


def _is_coincident(first: Face, second: Face) -> bool:
    is_near = _measure_distance(first, second) < min(first.side, second.side) / 2
    return is_near and has_similar_size(first, second)


def _measure_distance(first: Face, second: Face) -> float:
    return max(abs(first.x - second.x), abs(first.y - second.y))


def _build_region(frame: Frame, face: Face) -> Region:
    tilt = face.tilt if abs(face.tilt) > UPRIGHT_RADIANS else 0.0
    x = face.x - _BOX_SHIFT * face.side * math.sin(tilt)
    y = face.y + _BOX_SHIFT * face.side * math.cos(tilt)
    side = round(_BOX_SCALE * face.side)
    left, top = round(x - side / 2), round(y - side / 2)
    height, width = frame.shape
    box = max(left, 0), max(top, 0), min(left + side, width), min(top + side, height)
    crop = _crop_rotated(frame, x, y, side, tilt) if tilt else frame.crop(box)
    return Region(box, crop, tilt=math.degrees(tilt))


def _crop_rotated(frame: Frame, x: float, y: float, side: int, tilt: float) -> Frame:
    """Crop a rotated square from the color image, which is padded by edge replication."""
    top, left = max(int(y) - side, 0), max(int(x) - side, 0)
    rgb = frame.crop((left, top, left + 2 * side, top + 2 * side)).rgb
    assert rgb is not None  # the search has already converted it to grayscale
    rotation = np.array([[math.cos(tilt), math.sin(tilt)], [-math.sin(tilt), math.cos(tilt)]])
    offset = np.array([y - top, x - left]) - 0.5 - rotation @ np.full(2, (side - 1) / 2)
    channels = [
        ndimage.affine_transform(channel, rotation, offset, (side, side), order=1, mode="nearest")
        for channel in np.moveaxis(rgb, 2, 0)
    ]
    return Frame(np.dstack(channels), name=frame.name, time=frame.time)
