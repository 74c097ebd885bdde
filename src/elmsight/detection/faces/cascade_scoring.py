"""The probability that a candidate of the cascade is a face, by logistic regression on five cues.

The cascade's votes alone separate small or turned faces poorly from clutter. Color and the other
faces in the photo are independent evidence.
"""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from elmsight.detection.faces.alignment import warp_square
from elmsight.detection.faces.cascade import WINDOW_PIXELS

# Fitted on half of the `wider` photos, on portraits and on photos without faces.
_WEIGHTS, _BIAS = np.array([3.72, -2.25, -1.34, 6.41, 1.6]), -12.98
_MIN_PEER_SCORE = 14  # the prior score of a clear face, which supports others like it
_MAX_ROW_DISTANCE = 3  # in face sizes
# Melanin changes brightness far more than hue, so these log ratios of red to green and of green to
# blue span dark and light skin.
_MIN_SKIN_CHROMA, _MAX_SKIN_CHROMA = (0.06, -0.1), (0.6, 0.5)
_NEUTRAL_SKIN_FRACTION = 0.75  # stands in where a photo has no color
_BLACK_LEVEL, _MIN_SATURATION = 10.0, 2  # in gray levels
_INNER_FACE, _EYES = np.s_[6:20, 5:19], np.s_[5:11, 4:20]  # in a window
UPRIGHT_RADIANS = math.radians(8)  # upright faces measure up to this, so they are not rotated


class Face(NamedTuple):
    x: float  # of the center
    y: float
    side: float
    tilt: float  # radians, clockwise
    votes: float  # summed over its accepted windows


def compute_log_odds(faces: Sequence[Face], rgb: Image.Image) -> np.ndarray:
    """Return the log odds that each of `faces`, all the candidates of a photo, is real."""
    return compute_cues(faces, rgb) @ _WEIGHTS + _BIAS


def compute_cues(faces: Sequence[Face], rgb: Image.Image) -> np.ndarray:
    """Return rows of: log votes, center offset, distance to a row of peers, skin, eye edges."""
    peers = [face for face in faces if compute_prior_score(face, rgb) >= _MIN_PEER_SCORE]
    thumbnail = np.asarray(rgb.resize((32, 32), Image.Resampling.NEAREST))
    rows = []
    for face in faces:
        # The faces in a group photo have similar sizes and heights.
        distances = [
            abs(peer.y - face.y) / face.side
            for peer in peers
            if peer is not face and has_similar_size(face, peer)
        ]
        step = cmath.rect(face.side / WINDOW_PIXELS, face.tilt)
        origin = complex(face.x, face.y) - step * WINDOW_PIXELS * (0.5 + 0.5j)
        patch = warp_square(rgb, origin, step, WINDOW_PIXELS)
        context = _measure_offset(face, rgb), min([*distances, _MAX_ROW_DISTANCE])
        skin = _measure_skin(patch[_INNER_FACE], thumbnail)
        if face in peers:  # light or paint can give a clear face any hue
            skin = max(skin, _NEUTRAL_SKIN_FRACTION)
        rows.append((math.log(face.votes), *context, skin, _measure_eye_edges(patch[_EYES])))
    return np.reshape(rows, (-1, len(_WEIGHTS)))


def compute_prior_score(face: Face, image: Image.Image) -> float:
    """Discount the votes by a prior against small, off-center and tilted faces."""
    log_scale = float(compute_log_scale(face.side, image))
    tilt = max(abs(face.tilt) - UPRIGHT_RADIANS, 0)
    return face.votes / ((1 + log_scale) * (1 + _measure_offset(face, image)) * (1 + tilt))


def compute_log_scale(side: float | np.ndarray, image: Image.Image) -> np.ndarray:
    """Return log(image side / `side`): 0 for a window that fills the image, 3 for a twentieth."""
    return np.log(np.maximum(math.sqrt(image.width * image.height) / side, 1))


def has_similar_size(first: Face, second: Face) -> bool:
    return 0.7 < first.side / second.side < 1 / 0.7


def _measure_offset(face: Face, image: Image.Image) -> float:
    return min(math.hypot(face.x - image.width / 2, face.y - image.height / 2) / face.side, 1.5)


def _compute_chroma(rgb: np.ndarray) -> np.ndarray:
    return -np.diff(np.log(rgb + _BLACK_LEVEL), axis=2)


def _measure_skin(patch: np.ndarray, thumbnail: np.ndarray) -> float:
    """Return the fraction of skin-colored pixels, with or without the photo's color cast."""
    if np.ptp(thumbnail, axis=2).mean() < _MIN_SATURATION:
        return _NEUTRAL_SKIN_FRACTION
    chroma = _compute_chroma(patch)
    chroma = np.stack([chroma, chroma - np.median(_compute_chroma(thumbnail), axis=(0, 1))])
    is_skin = np.all((chroma > _MIN_SKIN_CHROMA) & (chroma < _MAX_SKIN_CHROMA), axis=3)
    return is_skin.mean(axis=(1, 2)).max()


def _measure_eye_edges(patch: np.ndarray) -> float:
    """Return the strength of horizontal edges in log brightness, which skin tone hardly changes."""
    brightness = np.log(patch.mean(2) + _BLACK_LEVEL)
    return math.log(np.abs(np.diff(brightness, 2, axis=0)).mean() + 0.005)
