"""Collect distinct views of one object, which stay in memory until they are taught."""

import math
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from elmsight.core.annotation import compute_iou
from elmsight.core.frame import Box, Frame
from elmsight.core.labels import Label
from elmsight.core.region import Region, crop_region
from elmsight.features.lbp.face_features import FaceFeatures
from elmsight.io.recordings.keyframes import KeyframeSelector
from elmsight.recognition.recognizer import Recognizer
from elmsight.recognition.results import TrackedSighting
from elmsight.server.foreground import EMPTY_BOX_MESSAGE, EmptyScene, NoObjectError
from elmsight.server.schemas import RecordingProgress
from elmsight.server.training_batch import TrainingBatch, View, is_same_object
from elmsight.tracking.follower import Follower

MAX_VIEWS = 32  # trains as fast as a smaller class, which gets more augmented samples
_MIN_INTERVAL_SECONDS = 0.3  # between views, which leaves time to show every side
_MIN_MEAN_CHANGE = 2.25  # over four channels: 3 of 255 levels in color, or 7.5 mm in depth
_MIN_STILL_IOU = 0.8  # between consecutive frames, so that an entering object is not cut off
# The cosine of two people's face features is at most 0.94, and that of consecutive frames 0.98.
_MIN_FACE_SIMILARITY, _FACE_HISTORY_LENGTH = 0.95, 64
_MIN_KNOWN_FRACTION = 1 / 3  # of the views; fewer with another label are ordinary errors


@dataclass(frozen=True)
class TrackedFrame:
    """A frame with its results and regions by track ID. `box` is the manual box, if it has one."""

    frame: Frame
    box: Box | None = None
    sightings: dict[int, TrackedSighting] = field(default_factory=dict)
    regions: dict[int, Region] = field(default_factory=dict)

    def list_known_boxes(self) -> list[Box]:
        return [each.box for each in self.sightings.values() if each.label is not None]

    def find_sighting(self, box: Box) -> TrackedSighting | None:
        sightings = [each for each in self.sightings.values() if is_same_object(each.box, box)]
        return max(sightings, key=lambda each: compute_iou(each.box, box).item(), default=None)

    def create_view(self, region: Region, with_scene: bool) -> View:
        if not with_scene:
            return View(region.frame)
        scene = Frame(self.frame.rgb, mask=region.mask, name=self.frame.name)
        return View(region.frame, scene, region.box, None if self.box else self.list_known_boxes())


class FaceHistory:
    """The recent faces of one person. The follower alone can take another face at the same spot."""

    def __init__(self, face: Frame) -> None:
        self._extractor = FaceFeatures().fit([face])
        self._vectors = deque([self._compute_vector(face)], _FACE_HISTORY_LENGTH)

    def add_face(self, face: Frame) -> None:
        """Raise unless `face` nearly equals one of the recent ones."""
        vector = self._compute_vector(face)
        if max(vector @ other for other in self._vectors) < _MIN_FACE_SIMILARITY:
            raise NoObjectError(
                "This may be another person, so no view is added. Click to confirm."
            )
        self._vectors.append(vector)

    def _compute_vector(self, face: Frame) -> np.ndarray:
        features = self._extractor.extract_features([face], "cpu")[0]
        return features / np.linalg.norm(features)


class Recording:
    """The views of one object, from one camera.

    Its target is set by `follow_region`, `follow_new_object`, or else is each frame's manual box.
    """

    def __init__(self, label: str, class_ids: list[str], empty_scene: EmptyScene | None) -> None:
        self.label, self.class_ids, self.empty_scene = label, class_ids, empty_scene
        self.camera: str | None = None  # other cameras add no views
        self.views: list[View] = []
        # A region's box shifts between frames, so the mean change is used, not the maximum.
        self._selector = KeyframeSelector[None](
            lambda view: None,
            thumbnail_side=12,
            max_depth_meters=3.0,
            reduce_changes=np.mean,
            min_change=_MIN_MEAN_CHANGE,
        )
        self._last_time = -math.inf
        self._model: Recognizer | None = None  # that `label` was last checked against
        self._other_labels = Counter[Label]()  # of the views that the model names otherwise
        self.reset_target(0, None, False)

    def reset_target(self, countdown: float, box: Box | None, keeps_scenes: bool) -> None:
        """Record the manual box, from `countdown` seconds on."""
        self._start_time, self._keeps_scenes = time.monotonic() + countdown, keeps_scenes
        self._box, self._previous_box = box, box
        self._follower: Follower | None = None
        self._faces: FaceHistory | None = None
        self._last_box: Box | None = None  # of the follower's latest view
        self._needs_detections = self._awaits_object = False

    def follow_region(self, frame: Frame, region: Region, is_face: bool) -> None:
        """Record a detected `region`. The dense detector misses new views, so it is not asked."""
        self._follower, self._needs_detections = Follower(frame, region), region.score is None
        self._faces = FaceHistory(region.frame) if is_face else None

    def follow_new_object(self) -> None:
        """After the countdown, follow what the box holds, or what is new in the empty scene."""
        self._awaits_object = True

    def interrupt_target(self, reason: str) -> None:
        if self._follower and not self._follower.lost_reason:
            self._follower.lost_reason = reason

    def update_label(self, model: Recognizer) -> None:
        """Take the new label of the recorded class, if `model` has renamed or merged it."""
        if self.class_ids and model is not self._model:
            with suppress(ValueError):  # reported when the views are taught
                self._model, self.label = model, str(self.create_batch().resolve_label(model))

    def create_batch(self) -> TrainingBatch:
        empty_scene = self.empty_scene.frame if self.empty_scene else None
        return TrainingBatch(
            self.label, list(self.views), empty_scene, self.class_ids, is_recording=True
        )

    def record_frame(self, tracked: TrackedFrame) -> RecordingProgress:
        """Add the target's view, if it has a new one and the countdown has ended."""
        countdown, notice, region = max(self._start_time - time.monotonic(), 0), None, None
        try:
            region = self._find_target(tracked, countdown > 0)
        except NoObjectError as error:
            notice = str(error)
        sighting = tracked.find_sighting(region.box) if region else None
        if (
            region
            and not countdown
            and not self._awaits_object
            and self._is_view_due(tracked.frame)
        ):
            if not self._add_view(tracked, region):
                notice = "Skipping views that are like earlier ones."
            elif sighting and sighting.label is not None and str(sighting.label) != self.label:
                self._other_labels[sighting.label] += 1
        min_count = _MIN_KNOWN_FRACTION * len(self.views)
        return RecordingProgress(
            label=self.label,
            track_id=sighting.track_id if sighting and self._needs_detections else None,
            box=region.box if region else None,
            in_sight=region is not None,
            lost=self._follower.lost_reason if self._follower else None,
            countdown=countdown,
            notice=notice,
            known_as=[label for label, n in self._other_labels.items() if n >= min_count],
            views=len(self.views),
            most_views=MAX_VIEWS,
        )

    def _is_view_due(self, frame: Frame) -> bool:
        """A frame without a timestamp is always due, and so is that of a paused source."""
        elapsed = math.inf if frame.time is None else abs(frame.time - self._last_time)
        return len(self.views) < MAX_VIEWS and not 0 < elapsed < _MIN_INTERVAL_SECONDS

    def _add_view(self, tracked: TrackedFrame, region: Region) -> bool:
        """Add the view of `region` unless it is a near-duplicate, and return whether it was."""
        frame = tracked.frame
        if self._last_box and self._follower:  # the box may drift although nothing moves
            change = self._compute_thumbnail(frame.crop(self._last_box)) - self._last_thumbnail
            if np.abs(change).mean() < _MIN_MEAN_CHANGE:
                return False
        if not self._selector.add_frame(region.frame, self._compute_thumbnail(region.frame)):
            return False
        self.views.append(tracked.create_view(region, self._keeps_scenes))
        self._last_time = -math.inf if frame.time is None else frame.time
        self._last_box = region.box
        self._last_thumbnail: np.ndarray = self._compute_thumbnail(frame.crop(region.box))
        return True

    def _compute_thumbnail(self, view: Frame) -> np.ndarray:
        thumbnail = self._selector.compute_thumbnail(view)
        thumbnail[..., 3] *= 0 if view.has_color else 3  # depth replaces the 3 color channels
        return thumbnail

    def _find_target(self, tracked: TrackedFrame, is_counting_down: bool) -> Region | None:
        frame, empty_scene = tracked.frame, self.empty_scene
        if empty_scene and empty_scene.frame.shape != frame.shape:
            empty_scene = None
        if self._awaits_object:
            box = self._box
            if empty_scene:
                box = empty_scene.find_object(frame, box, tracked.list_known_boxes())
            if box is None:
                raise NoObjectError("Draw a box around the object.")
            is_still = compute_iou(box, self._previous_box or (0, 0, 0, 0)) >= _MIN_STILL_IOU
            region, self._previous_box = _crop_box(frame, box), box
            if is_still and not is_counting_down:
                self._follower, self._awaits_object = Follower(frame, region), False
            return region
        if self._follower:
            regions = list(tracked.regions.values()) if self._needs_detections else None
            if (target := self._follower.update(frame, regions)) and self._faces:
                self._faces.add_face(target.frame)
        else:
            box = self._box or tracked.box
            target = _crop_box(frame, box) if box else None
        if target and empty_scene and not empty_scene.has_object(frame, target.box):
            self.interrupt_target("only the empty scene is left")
            raise NoObjectError(EMPTY_BOX_MESSAGE)
        return target


def _crop_box(frame: Frame, box: Box) -> Region:
    try:
        return crop_region(frame, box)
    except ValueError:
        raise NoObjectError("The box is too small, or outside the frame. Draw another.") from None
