import numpy as np
import pytest
from color_scenes import TEST_SOLIDS, get_dense_model, render_annotated
from fastapi import HTTPException
from serving import get_saved_labels, make_faces

import elmsight as es
from elmsight.core.annotation import compute_iou
from elmsight.pictures.synthetic import render_scene
from elmsight.server.editor import Editor
from elmsight.server.recording import MAX_VIEWS
from elmsight.server.schemas import RecordRequest
from elmsight.server.session import TrackingSession
from elmsight.server.training_batch import TrainingBatch, View


class Session(TrackingSession):
    def __init__(self, path, model_class=es.ObjectRecognizer):
        super().__init__(editor := Editor(path, "cpu", model_class(random_state=0)))
        self.editor = editor

    def send_frame(self, frame, camera="", box=None):
        with self.lock_tracker(camera):
            return self.process_frame(frame, box)

    def record_target(self, label, **fields):
        self.start_recording(RecordRequest(label=label, **fields))


def make_frame(level, time=None):
    return es.Frame(np.full((30, 40), level, np.uint8), time=time)


def test_frames_of_another_camera_are_rejected_and_never_recorded(path, clock):
    session = Session(path)
    session.record_target("mug")
    assert session.send_frame(make_frame(0), "mine").recording.views == 1
    with pytest.raises(HTTPException, match="409"):
        session.send_frame(make_frame(100), "other")
    clock.sleep(2)
    assert session.send_frame(make_frame(100), "other").recording is None
    session.record_target("can", camera="other")
    session.discard_recording("other")
    with pytest.raises(ValueError, match="No view"):
        session.finish_recording("other", None)
    clock.sleep(2)
    assert session.send_frame(make_frame(200), "mine").recording.views == 2


def test_frame_is_dropped_while_the_tracker_is_locked(path):
    session = Session(path)
    with session.lock_tracker(""), pytest.raises(HTTPException, match="429"):
        session.send_frame(make_frame(0))


def test_recording_keeps_a_bounded_number_of_distinct_views(path):
    session = Session(path)
    session.record_target("mug")
    frames = [make_frame(level, time) for level, time in [(0, 0), (50, 0.1), (1, 1), (100, 2)]]
    reports = [session.send_frame(frame).recording for frame in frames]
    assert [(each.views, bool(each.notice)) for each in reports] == [(1, 0), (1, 0), (1, 1), (2, 0)]
    counts = [session.send_frame(make_frame(level)).recording.views for level in range(0, 250, 5)]
    assert counts[-1] == MAX_VIEWS


def test_recording_stops_when_its_object_is_lost_until_a_region_is_selected(path):
    session = Session(path)

    def send_scene(x, azimuth):
        return session.send_frame(render_scene([(0, x, 0, azimuth)], width=256))

    send_scene(0, 0)
    with pytest.raises(ValueError, match="not in the latest frames"):
        session.record_target("box", track_id=2)
    session.record_target("box", track_id=1)
    assert [send_scene(0, azimuth).recording.views for azimuth in (0, 10)] == [1, 2]
    assert send_scene(9, 0).recording.lost

    revived = send_scene(0, 20)  # it may be another box of the same color
    assert [region.track_id for region in revived.regions] == [1]
    assert (revived.recording.views, revived.recording.in_sight) == (2, False)
    assert revived.recording.lost

    session.record_target("box", track_id=1)
    progress = send_scene(0, 30).recording
    assert (progress.views, progress.in_sight, progress.lost) == (3, True, None)


def test_new_object_is_recorded_after_the_countdown_and_known_ones_are_ignored(path, clock):
    es.save(get_dense_model(), path)
    session, empty = Session(path), es.Frame(render_scene([(0, 9, 0, 0)], width=320).rgb)
    scene, (box, can) = render_annotated(TEST_SOLIDS[0], (2, 0.1, 0, 0))
    session.send_frame(empty)
    session.capture_empty_scene(None)
    session.record_target("can", follow=True, countdown=3)
    assert session.send_frame(scene).recording.views == 0
    clock.sleep(3)
    assert "still empty" in session.send_frame(empty).recording.notice
    assert [session.send_frame(scene).recording.views for _ in range(4)] == [1] * 4
    session.finish_recording(None, None)
    assert list(get_saved_labels(path).values())[-2:] == ["can", None]
    background, (recorded, ignored) = es.read_annotations(f"{path}.images")[1]
    assert (background, recorded.label, ignored.ignore) == ([], "can", True)
    assert compute_iou([recorded.box, ignored.box], [can.box, box.box]).diagonal().min() > 0.75


def test_recording_follows_a_renaming_by_another_program(path):
    session, (first, second) = Session(path, es.FaceRecognizer), make_faces(0)
    session.editor.teach(TrainingBatch("ada", [View(first)]))
    session.record_target("ada")
    session.send_frame(second, box=(0, 0, 50, 60))
    es.save(es.load(path).rename("ada", "eve"), path)
    session.finish_recording(None, None)
    assert list(get_saved_labels(path).values()) == ["eve", "eve"]


def test_face_recording_takes_no_view_of_the_next_person_at_the_same_position(path, data):
    files = [data / "yale" / f"subject{number:02}.normal" for number in range(2, 16)]
    frames = list(map(es.read_frame, files))
    for first, second in zip(frames, frames[1:] + frames[:1], strict=True):
        session = Session(path, es.FaceRecognizer)
        session.record_target("ada", track_id=session.send_frame(first).regions[0].track_id)
        assert [session.send_frame(each).recording.views for each in (first, second)] == [1, 1]
