"""Data association: matching each frame's regions to tracks by motion, appearance and label."""

import math
from collections.abc import Sequence
from itertools import count, repeat

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logit

from elmsight.core.frame import Frame
from elmsight.core.region import Region
from elmsight.recognition.results import Identity

MAX_MISSED_FRAMES = 15  # consecutive frames without a match, after which a track is deleted

# Gates: any one of these changes between two frames excludes a match.
_MAX_DISPLACEMENT_SIDES = 2.0  # from the predicted position, in units of the track's side
_MAX_LOG_SCALE_CHANGE = math.log(3)  # a partly occluded object shrinks considerably
_MAX_COLOR_DISTANCE = 30.0  # 8-bit levels, as a root mean square over the color descriptor
# The camera's motion while a track is missed, in its sides: its position is then too uncertain.
_MAX_UNOBSERVED_MOTION_SIDES = 3.0
_MAX_CONFLICT_COST = 0.4  # of a match between different labels; a new viewpoint can change a label
_MIN_LABEL_LOGIT_SUM = 3.0  # for re-identification; falsely accepted clutter has a low confidence
_MAX_CONFIDENCE = 0.99  # bounds the logit of one frame
_MIN_LABEL_CONFIDENCE = 0.5  # the calibrated threshold, whatever the user's is

_MAX_CAMERA_SHIFT_SIDES = 4.0  # the displacement gate before the camera's motion is estimated
_CAMERA_MOTION_ERROR = 0.1  # of that estimate, as a fraction; parallax causes it
_UPDATE_RATE = 0.5  # of the exponential moving averages of velocity and color
_VELOCITY_DECAY = 0.7  # per missed frame, so that a noisy velocity is not extrapolated far
_SAMPLES_PER_SIDE = 24
_QUANTILES = np.linspace(0.1, 0.9, 5)
# Brightness has less weight than the two color differences, since it varies with exposure.
_RGB_TO_OPPONENT = np.array([[0.2, 0.2, 0.2], [1, -1, 0], [0.5, 0.5, -1]], np.float32)


class _Track:
    def __init__(self, region: Region, identity: Identity) -> None:
        left, top, right, bottom = region.box
        self.center = np.array([left + right, top + bottom]) / 2  # predicted while unmatched
        self.side = math.sqrt((right - left) * (bottom - top))
        self.colors = _compute_color_descriptor(region.frame)
        self.guess = identity.guess
        is_accepted = identity.confidence >= _MIN_LABEL_CONFIDENCE
        self.label = identity.guess if is_accepted else None  # the last accepted one
        confidence = np.clip(identity.confidence, _MIN_LABEL_CONFIDENCE, _MAX_CONFIDENCE)
        self.logit_sum = logit(confidence)  # over the frames that accepted that label
        self.velocity = np.zeros(2)  # in pixels per frame, excluding the camera's motion
        self.unobserved_motion = 0.0  # of the camera since the last match, in pixels
        self.age = self.missed_count = 0  # frames since the first match, and since the last

    def predict_state(self) -> None:
        self.center += self.velocity * _VELOCITY_DECAY**self.missed_count
        self.age, self.missed_count = self.age + 1, self.missed_count + 1

    def correct_state(self, detection: "_Track") -> None:
        self.velocity += _UPDATE_RATE * (detection.center - self.center) / self.missed_count
        self.colors += _UPDATE_RATE * (detection.colors - self.colors)
        self.center, self.side = detection.center, detection.side
        if detection.label is not None:
            self.logit_sum = detection.logit_sum + self.logit_sum * (detection.label == self.label)
            self.label = detection.label
        self.missed_count, self.unobserved_motion = 0, 0.0

    def has_label_conflict(self, detection: "_Track") -> bool:
        """Return whether one of the two was recognized, and the other points to another class."""
        return self.label != (detection.label if self.label is None else detection.guess)


class Associator:
    """Assign persistent track IDs to regions. `tracks` maps the ID of each live track to it."""

    def __init__(self) -> None:
        self.tracks: dict[int, _Track] = {}
        self._new_ids = count(1)

    def update(
        self, regions: Sequence[Region], identities: Sequence[Identity] | None = None
    ) -> list[int]:
        """Advance by one frame, and return the track ID of each of its regions.

        `identities` has the recognizer's result for each region, from this frame alone.
        """
        self.tracks = {i: t for i, t in self.tracks.items() if t.missed_count <= MAX_MISSED_FRAMES}
        track_ids, tracks = list(self.tracks), list(self.tracks.values())
        detections = list(map(_Track, regions, identities or repeat(Identity(None, 0.0, None))))
        for track in tracks:
            track.predict_state()
        shift = _estimate_camera_shift(tracks, detections)
        for track in tracks:
            track.center += shift
            track.unobserved_motion += np.hypot(*shift) if track.missed_count > 1 else 0
        matches = _match_tracks(tracks, detections, _MAX_DISPLACEMENT_SIDES)
        for index, track_index in _reidentify_tracks(tracks, detections, matches).items():
            if index in matches:  # the track that it had until it was recognized
                del self.tracks[track_ids[matches[index]]]
            matches[index] = track_index

        assigned_ids = []
        for index, detection in enumerate(detections):
            if index in matches:
                tracks[matches[index]].correct_state(detection)
                assigned_ids.append(track_ids[matches[index]])
            else:
                assigned_ids.append(next(self._new_ids))
                self.tracks[assigned_ids[-1]] = detection
        return assigned_ids


def _estimate_camera_shift(tracks: list[_Track], detections: list[_Track]) -> np.ndarray:
    """Return the median displacement of a preliminary matching."""
    matches = _match_tracks(tracks, detections, _MAX_CAMERA_SHIFT_SIDES)
    shifts = np.array([detections[i].center - tracks[j].center for i, j in matches.items()])
    # A median of two rejects no outlier, so they must differ by less than their mean.
    is_agreeing_pair = len(shifts) == 2 and math.dist(*shifts) < np.hypot(*shifts.mean(0))
    return np.median(shifts, 0) if len(shifts) > 2 or is_agreeing_pair else np.zeros(2)


def _match_tracks(tracks: list[_Track], detections: list[_Track], gate: float) -> dict[int, int]:
    """Map detection indices to track indices, by position, size, color and label."""
    if not tracks or not detections:
        return {}
    sides = np.array([[track.side] for track in tracks])
    costs = _compute_costs(tracks, detections, gate * sides)
    costs += (np.log([d.side for d in detections] / sides) / _MAX_LOG_SCALE_CHANGE) ** 2
    costs += ([[t.unobserved_motion] for t in tracks] / sides / _MAX_UNOBSERVED_MOTION_SIDES) ** 2
    conflicts = [
        [track.has_label_conflict(detection) for detection in detections] for track in tracks
    ]
    # A conflict only excludes: as a cost, it would move a label's track to a neighbor of its class.
    return _solve_assignment(np.where(conflicts & (costs > _MAX_CONFLICT_COST), 1, costs))


def _reidentify_tracks(
    tracks: list[_Track], detections: list[_Track], matches: dict[int, int]
) -> dict[int, int]:
    """Map newly recognized detections to unmatched tracks with the same label, color and position.

    Size is ignored, since an object is partly hidden when it disappears and when it returns.
    """
    is_candidate = np.zeros((len(tracks), len(detections)), bool)
    rows = set(range(len(tracks))) - set(matches.values())
    for index, detection in enumerate(detections):
        current = tracks[matches[index]] if index in matches else detection
        if detection.label is not None and (index not in matches or current.label is None):
            for row in rows:
                is_earlier = tracks[row].missed_count > current.age  # else they are two objects
                is_candidate[row, index] = is_earlier and tracks[row].label == detection.label
    if not is_candidate.any():
        return {}
    sides = np.maximum.outer([t.side for t in tracks], [d.side for d in detections])
    errors = _CAMERA_MOTION_ERROR * np.array([[track.unobserved_motion] for track in tracks])
    costs = _compute_costs(tracks, detections, _MAX_DISPLACEMENT_SIDES * sides + errors)
    costs += [
        [_MIN_LABEL_LOGIT_SUM / max(track.logit_sum, _MIN_LABEL_LOGIT_SUM)] for track in tracks
    ]
    return _solve_assignment(np.where(is_candidate, costs, 1))


def _compute_costs(tracks: list[_Track], detections: list[_Track], gates: np.ndarray) -> np.ndarray:
    """Return each pair's cost of displacement, relative to `gates` in pixels, and of color."""
    displacements = cdist([t.center for t in tracks], [d.center for d in detections])
    color_distances = cdist([t.colors for t in tracks], [d.colors for d in detections])
    return (displacements / gates) ** 2 + (color_distances / _MAX_COLOR_DISTANCE) ** 2


def _solve_assignment(costs: np.ndarray) -> dict[int, int]:
    """Map columns to rows at minimum total cost. An unmatched pair costs 1."""
    pairs = zip(*linear_sum_assignment(costs.clip(max=1)), strict=True)
    return {int(column): int(row) for row, column in pairs if costs[row, column] < 1}


def _compute_color_descriptor(frame: Frame) -> np.ndarray:
    """Return quantiles of the opponent colors, scaled so that a distance is a root mean square."""
    size = len(_QUANTILES) * len(_RGB_TO_OPPONENT)
    if frame.rgb is None:
        return np.zeros(size)
    grid = tuple(slice(None, None, 1 + side // _SAMPLES_PER_SIDE) for side in frame.shape)
    pixels = frame.rgb[grid].reshape(-1, 3)
    if frame.mask is not None and frame.mask[grid].any():
        pixels = pixels[frame.mask[grid].ravel()]
    sorted_colors = np.sort(_RGB_TO_OPPONENT @ pixels.T)
    return sorted_colors[:, (_QUANTILES * len(pixels)).astype(int)].ravel() / np.sqrt(size)
