import copy
import json
from itertools import pairwise

import numpy as np
import pytest

import elmsight as es
from elmsight.pictures.synthetic import render_scene
from elmsight.tracking.association import MAX_MISSED_FRAMES, Associator
from elmsight.tracking.tracker import _LogitAverage

BOX, BALL, CAN = 0, 1, 2


def render_solids(*solids):
    return render_scene(solids, width=256)


def make_patch(left, color=(200, 40, 40), top=50):
    """A region of one color, 40 pixels square."""
    frame = es.Frame(np.full((40, 40, 3), color, np.uint8))
    return es.Region((left, top, left + 40, top + 40), frame)


@pytest.fixture(scope="module")
def model():
    positions = [(-0.15, -0.08), (0, 0), (0.15, 0.08), (-0.15, 0.08), (0.15, -0.08)]
    views = [render_solids((kind, x, y, 30)) for kind in (BOX, BALL) for x, y in positions]
    cuts = [es.find_objects(view)[0].frame for view in views]
    return es.ObjectRecognizer(random_state=0).fit(cuts, ["box"] * 5 + ["ball"] * 5)


class ScriptedRecognizer(es.ObjectRecognizer):
    """Gives the results that it is handed, one for each region."""

    def __init__(self, results):
        super().__init__()
        self.results, self._state = iter(results), "fitted"

    def identify(self, images):
        return [es.Identity.from_guess(*next(self.results), 0.5) for _ in images]


def track_labels(results):
    tracker = es.Tracker(ScriptedRecognizer(results))
    return [tracker.follow([make_patch(0)])[0].label for _ in results]


def test_the_first_frame_is_classified_as_by_locate(model):
    frame = render_solids((BOX, -0.15, 0, 30), (CAN, 0.15, 0, 0))
    tracked, located = es.Tracker(model).update(frame), model.locate(frame)
    assert [(s.track_id, s.label) for s in tracked] == [(1, "box"), (2, None)]
    assert [(s.box, s.guess, s.size) for s in tracked] == [
        (s.box, s.guess, s.size) for s in located
    ]
    np.testing.assert_allclose(*[[s.confidence for s in x] for x in (tracked, located)], atol=1e-4)


def test_identities_survive_crossing_and_missed_frames(model):
    tracker, bare = es.Tracker(model), es.Frame(np.zeros((192, 256, 3)), np.full((192, 256), 0.7))
    tracks = []
    for step, x in enumerate(np.linspace(-0.2, 0.2, 21)):
        frame = (
            bare if step in (3, 4, 5) else render_solids((BOX, x, -0.06, 30), (BALL, -x, 0.06, 30))
        )
        tracks.append([(seen.track_id, seen.label) for seen in tracker.update(frame)])
    assert tracks[0] == tracks[6] == [(1, "box"), (2, "ball")]
    assert tracks[-1] == [(2, "ball"), (1, "box")]
    named = {pair for pairs in tracks for pair in pairs if pair[1]}
    assert named == {(1, "box"), (2, "ball")}
    assert tracker.update(bare).reason == es.find_objects(bare).reason


@pytest.mark.parametrize(("kind", "label"), [(BALL, "ball"), (CAN, None)])
def test_what_repositions_an_object_does_not_get_its_name(model, kind, label):
    tracker, box = es.Tracker(model), render_solids((BOX, 0, 0, 30))
    assert [tracker.update(box)[0].label for _ in range(5)] == ["box"] * 5
    (seen,) = tracker.update(render_solids((kind, 0, 0, 30)))
    assert (seen.track_id, seen.label) == (2, label)


def test_rejected_frames_do_not_make_a_name_flicker():
    assert track_labels([("mug", 0.9), ("mug", 0.35)] * 5) == ["mug"] * 10
    assert track_labels([("mug", 0.2), ("mug", 0.6)] * 5) == [None] * 10


def test_a_look_alike_in_the_same_track_takes_the_name_away_at_once():
    sure = [("mug", 0.999)] * 20
    assert track_labels([*sure, ("mug", 0.27)])[-1] is None
    assert track_labels(sure + [("mug", 0.45)] * 2)[-2:] == ["mug", None]
    assert track_labels([("mug", 0.9)] * 9 + [("cup", 0.999)])[-1] is None
    after = track_labels(sure + [("cup", 0.95)] * 3)[20:]
    assert (after[0], after[-1]) == (None, "cup")


@pytest.mark.parametrize(
    ("confidences", "unlabeled_count"),
    [([0.99, 0.6], 0), ([0.8] * 5, 2), ([0.8, 0.55, 0.15] * 3, 9), ([0.1] * 9 + [0.99] * 3, 9)],
)
def test_a_new_track_is_labeled_once_it_is_confirmed(confidences, unlabeled_count):
    results = [("mug", 0.6)] + [("mug", each) for c in confidences for each in (0.6, c)]
    tracker = es.Tracker(ScriptedRecognizer(results))
    assert tracker.follow([make_patch(0)])[0].label == "mug"
    sightings = [tracker.follow([make_patch(0), make_patch(200)])[1] for _ in confidences]
    is_labeled = [index >= unlabeled_count for index in range(len(confidences))]
    assert [each.label == "mug" for each in sightings] == is_labeled
    assert [each.confidence >= 0.5 for each in sightings] == is_labeled


def test_a_steady_confidence_stays_as_it_is():
    average = _LogitAverage()
    pooled = [average.add_identity(es.Identity("mug", 0.995, "mug"), 0.5) for _ in range(9)]
    assert pooled == pytest.approx([0.995] * 9)


def test_after_a_pause_only_the_new_frame_counts(model):
    tracker, (first, later) = (
        es.Tracker(model),
        (render_solids((BOX, 0, 0, turn)) for turn in (30, 40)),
    )
    first.time, later.time = 0.0, 5.0
    tracker.update(first)
    (seen,), (alone,) = tracker.update(later), model.locate(later)
    assert (seen.track_id, seen.confidence) == (1, pytest.approx(alone.confidence))


def test_a_change_of_the_model_shows_in_the_next_frame_and_tracks_go_on(model):
    tracker, frame = es.Tracker(es.ObjectRecognizer()), render_solids((BOX, 0, 0, 30))

    def update_tracker():
        return [(seen.track_id, seen.label) for seen in tracker.update(frame)]

    assert update_tracker() == [(1, None)]
    tracker.model = copy.copy(model)
    assert update_tracker() == [(1, "box")]
    tracker.model.rename("box", "carton")
    assert update_tracker() == [(1, "carton")]
    with pytest.raises(ValueError, match="from 0 to 1"):
        tracker.update(frame, threshold=2)


def test_identical_objects_that_cross_are_distinguished_by_motion():
    associator = Associator()
    for x in range(0, 220, 20):
        assert associator.update([make_patch(x), make_patch(210 - x, top=55)]) == [1, 2]


def test_a_sudden_move_of_the_camera_is_followed():
    associator, colors = Associator(), [(200, 40, 40), (40, 200, 40), (40, 40, 200)]
    for shift in (0, 120):
        regions = [make_patch(shift + 120 * index, color) for index, color in enumerate(colors)]
        assert associator.update(regions) == [1, 2, 3]


@pytest.mark.parametrize(("missed", "number"), [(MAX_MISSED_FRAMES, 1), (MAX_MISSED_FRAMES + 1, 2)])
def test_a_track_ends_when_it_is_missed_for_too_long(missed, number):
    associator = Associator()
    for regions in [[make_patch(0)]] + [[]] * missed:
        associator.update(regions)
    assert associator.update([make_patch(0)]) == [number]
    assert list(associator.tracks) == [number]


def test_on_a_real_walk_labels_change_less_often(data):
    names, crops, labels = json.loads((data / "walk/boxes.json").read_text()), [], []
    truth = []  # for each frame, its regions, and by name those that lie on a labeled box
    for file, boxes in names.items():
        regions, found = es.find_objects(data / "walk" / file), {}
        for box in boxes:
            sides = np.array([box[side] for side in ("left", "top", "right", "bottom")])
            nearest = min(regions, key=lambda region: np.abs(region.box - sides).max())
            if np.abs(nearest.box - sides).max() < 30:
                found[f"{box['category']}_{box['instance']}"] = nearest
        truth.append((regions, found))
    for _, found in truth[:16:2]:
        labels += found
        crops += [region.frame for region in found.values()]
    model = es.ObjectRecognizer(random_state=0).fit(crops, labels)

    def count_changes(classify):
        given = {name: [] for name in labels}
        for regions, found in truth[16:]:
            results = classify(regions)
            for name, region in found.items():
                given[name].append(results[regions.index(region)].label)
        assert all(label in (name, None) for name in given for label in given[name])
        return sum(old != new for run in given.values() for old, new in pairwise(run))

    alone = count_changes(lambda regions: model.identify([region.frame for region in regions]))
    assert count_changes(es.Tracker(model).follow) < alone


def test_follow_runs_no_detector_inside_the_given_regions(monkeypatch):
    frame = render_solids((BOX, 0, 0, 30))
    model = es.ObjectRecognizer(random_state=0).fit([frame], "box", locate=True)
    (found,) = es.find_objects(frame)
    monkeypatch.delattr("elmsight.detection.base.find_objects")
    (sighting,) = es.Tracker(model).follow(
        [es.Region(found.box, frame.crop(found.box, found.mask))]
    )
    assert sighting.label == "box"
