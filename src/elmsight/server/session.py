"""The state of a live session: one tracker, and what each camera is recording."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fastapi import HTTPException

from elmsight.core.frame import Box, Frame
from elmsight.core.labels import parse_label
from elmsight.core.region import Detections, Region, crop_region
from elmsight.recognition.faces import FaceRecognizer
from elmsight.recognition.objects import ObjectRecognizer
from elmsight.server import schemas
from elmsight.server.editor import Editor, count_views
from elmsight.server.foreground import EmptyScene
from elmsight.server.recording import Recording, TrackedFrame
from elmsight.server.training_batch import (
    TrainingBatch,
    View,
    is_dense,
    list_class_ids,
    takes_scenes,
)
from elmsight.tracking.tracker import Tracker

_LOCK_TIMEOUT_SECONDS = 0.25  # a frame that waits longer for the tracker is dropped
_CAMERA_IDLE_SECONDS = 1.0  # after this long without a frame, another camera may take over
_DEFAULT_BOX_FRACTION = 0.6  # of the frame's shorter side
_RECENT_FRAME_COUNT = 4  # the frame that a user clicks on is a little older than the latest
_MAX_CLIENTS = 16  # a closed tab never says so, so the least recently used one is dropped
_CAMERA_BUSY_MESSAGE = "Another tab or program is sending frames; stop it."


@dataclass
class _Client:
    """What belongs to one camera ID, which is one tab of the page."""

    empty_scene: EmptyScene | None = None
    recording: Recording | None = None
    selection: View | None = None


class TrackingSession:
    """A `camera` of None is a client that gave no ID. It uses whichever camera is sending."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._tracker = editor, Tracker(editor.model)
        self._clients: dict[str | None, _Client] = {}
        self._recent_frames = deque[TrackedFrame]((), _RECENT_FRAME_COUNT)
        self._camera, self._last_frame_time = "", -math.inf
        self._tracker_lock, self._state_lock = threading.Lock(), threading.Lock()

    @contextmanager
    def lock_tracker(self, camera: str) -> Iterator[None]:
        """Process one frame at a time, from one camera. Drop a frame instead of queuing it."""
        if not self._tracker_lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise HTTPException(429, "The frame was dropped; wait for a response before the next.")
        try:
            if camera != self._camera:
                if time.monotonic() - self._last_frame_time < _CAMERA_IDLE_SECONDS:
                    raise HTTPException(409, _CAMERA_BUSY_MESSAGE)
                self.reset_tracks("another tab took over the camera")
                self._camera = camera
            yield
            self._last_frame_time = time.monotonic()
        finally:
            self._tracker_lock.release()

    def reset_tracks(self, reason: str) -> None:
        """The next frame does not continue the last one. Call it inside `lock_tracker`."""
        with self._state_lock:
            self._tracker = Tracker(self._tracker.model)
            self._recent_frames.clear()
            if recording := self._find_active_recording():
                recording.interrupt_target(reason)

    def process_frame(self, frame: Frame, box: Box | None) -> schemas.TrackResponse:
        """Track the detections in `frame`, or the manual `box`. Call it inside `lock_tracker`."""
        height, width = frame.shape
        response = schemas.TrackResponse(width=width, height=height)
        try:
            model = self._tracker.model = self._editor.model
            needs_depth = isinstance(model, ObjectRecognizer) and not is_dense(model)
            if box is None and frame.depth is None and needs_depth:
                side = round(_DEFAULT_BOX_FRACTION * min(width, height))
                left, top = (width - side) // 2, (height - side) // 2
                box = left, top, left + side, top + side
            regions = model.find(frame) if box is None else Detections([crop_region(frame, box)])
            sightings = self._tracker.follow(regions)
        except (ValueError, OSError) as error:  # not an HTTP error, so that playback continues
            response.problem = schemas.format_error(error)
            return response
        response.regions = list(map(schemas.TrackedSighting.model_validate, sightings))
        response.reason, response.framed = sightings.reason, box is not None
        response.optional_box = frame.depth is None and takes_scenes(model)
        by_box, by_id = {r.box: r for r in regions}, {each.track_id: each for each in sightings}
        tracked = TrackedFrame(frame, box, by_id, {i: by_box[s.box] for i, s in by_id.items()})
        with self._state_lock:
            self._recent_frames.append(tracked)
            response.has_empty_scene = self._get_client(self._camera).empty_scene is not None
            if recording := self._find_active_recording():
                recording.camera = self._camera
                recording.update_label(model)
                response.recording = recording.record_frame(tracked)
        return response

    def capture_empty_scene(self, camera: str | None) -> schemas.EmptySceneResponse:
        with self._state_lock:
            tracked = self._get_recent_frames(camera)[-1]
            if not tracked.frame.has_color:
                raise ValueError("An empty scene needs a color image.")
            self._get_client(camera).empty_scene = EmptyScene(tracked.frame)
        labels = [each.label for each in tracked.sightings.values() if each.label is not None]
        return schemas.EmptySceneResponse(known_as=labels)

    def start_recording(self, request: schemas.RecordRequest) -> None:
        """Set the recording's target. With the same label, the recording keeps its views."""
        model = self._editor.model
        label = parse_label(request.label, count_views(model))  # fail before any view is recorded
        with self._state_lock:
            client = self._get_client(request.camera)
            target = None if request.track_id is None else self._find_region(request)
            if request.follow and not (request.box or client.empty_scene or target):
                raise ValueError("Draw a box around the object, or capture the empty scene first.")
            recording = client.recording
            if recording is None or recording.label != str(label):
                class_ids = list_class_ids(model, label)
                recording = client.recording = Recording(str(label), class_ids, client.empty_scene)
            keeps_scenes = is_dense(model) or (request.follow and takes_scenes(model))
            recording.reset_target(request.countdown, request.box, keeps_scenes)
            if target:  # it can follow the object only in the camera that showed it
                recording.follow_region(
                    target[0].frame, target[1], isinstance(model, FaceRecognizer)
                )
                recording.camera = recording.camera or self._camera
            elif request.follow:
                recording.follow_new_object()

    def discard_recording(self, camera: str | None) -> None:
        with self._state_lock:
            self._get_client(camera).recording = None

    def finish_recording(self, camera: str | None, revision: int | None) -> None:
        """Add the views to the model. If that fails, the recording continues with its views."""
        with self._state_lock:
            client = self._get_client(camera)
            if (recording := client.recording) is None or not recording.views:
                raise ValueError("No view has been recorded; record a region that is visible.")
            client.recording = None
        try:
            self._editor.teach(recording.create_batch(), revision)
        except Exception:
            with self._state_lock:
                client.recording = client.recording or recording
            raise

    def select_region(self, request: schemas.RegionRequest) -> View:
        """Hold the latest view of a region, for `teach_selection`."""
        with self._state_lock:
            tracked, region = self._find_region(request)
            model = self._editor.model
            with_scene = is_dense(model) or (tracked.frame.depth is None and takes_scenes(model))
            view = tracked.create_view(region, with_scene)
            self._get_client(request.camera).selection = view
        return view

    def teach_selection(self, camera: str | None, label: str | None, revision: int | None) -> None:
        with self._state_lock:
            client = self._get_client(camera)
        if client.selection is None:
            raise ValueError("No region is selected; select one first.")
        empty_scene = client.empty_scene.frame if client.empty_scene else None
        self._editor.teach(TrainingBatch(label, [client.selection], empty_scene), revision)
        client.selection = None

    def _get_client(self, camera: str | None) -> _Client:
        client = self._clients[camera] = self._clients.pop(camera, _Client())
        if len(self._clients) > _MAX_CLIENTS:
            others = list(self._clients)[:-1]
            del self._clients[min(others, key=lambda key: bool(self._clients[key].recording))]
        return client

    def _find_active_recording(self) -> Recording | None:
        for key in (self._camera, None):
            recording = self._clients.get(key, _Client()).recording
            if recording and recording.camera in (None, self._camera):
                return recording
        return None

    def _get_recent_frames(self, camera: str | None) -> deque[TrackedFrame]:
        if camera not in (None, self._camera):
            raise HTTPException(409, _CAMERA_BUSY_MESSAGE)
        if not self._recent_frames:
            raise ValueError("No frame has been tracked yet; wait for the image.")
        return self._recent_frames

    def _find_region(self, request: schemas.RegionRequest) -> tuple[TrackedFrame, Region]:
        """Return the latest frame with the request's track or box, and that region."""
        for tracked in reversed(self._get_recent_frames(request.camera)):
            if request.track_id is None and (box := request.box or tracked.box):
                return tracked, crop_region(tracked.frame, box)
            if request.track_id in tracked.regions:
                return tracked, tracked.regions[request.track_id]
        raise ValueError("That region is not in the latest frames; select a visible one.")
