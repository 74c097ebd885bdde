from collections import defaultdict

import numpy as np
import pytest

import elmsight as es
from elmsight.tracking.association import Associator
from elmsight.tracking.follower import find_overlapping_region

MUG, CUP, UNKNOWN = (
    es.Identity.from_guess(guess, confidence, 0.5)
    for guess, confidence in [("mug", 0.9), ("cup", 0.9), ("mug", 0.1)]
)


def make_patch(left, color=(200, 40, 40), side=40):
    frame = es.Frame(np.full((side, side, 3), color, np.uint8))
    return es.Region((left, 50, left + side, 50 + side), frame)


@pytest.mark.parametrize(("identity", "expected"), [(MUG, 1), (CUP, 5), (UNKNOWN, 5)])
def test_only_its_label_revives_a_track_after_the_camera_pans_away_and_back(identity, expected):
    associator, colors = Associator(), [(40, 200, 40), (40, 40, 200), (200, 200, 40)]

    def update_tracks(shift, identities):
        regions = [make_patch(shift + 100 * i, color) for i, color in enumerate(colors, 1)]
        regions = [make_patch(shift)] * len(identities) + regions
        return associator.update(regions, identities + [UNKNOWN] * 3)[0]

    assert [update_tracks(0, [MUG]) for _ in range(3)] == [1, 1, 1]
    for shift in (-50, -100, -50):
        update_tracks(shift, [])
    assert update_tracks(0, [identity]) == expected


@pytest.mark.parametrize(("second_shift", "expected"), [(-100, True), (100, False)])
def test_two_tracks_show_the_camera_motion_only_if_they_agree(second_shift, expected):
    associator, green, blue = Associator(), (40, 200, 40), (40, 40, 200)
    associator.update([make_patch(100), make_patch(300, green), make_patch(500, blue)])
    regions = [make_patch(200, green), make_patch(500 + second_shift, blue)]
    associator.update(regions)
    assert (associator.update([make_patch(0)]) == [1]) == expected


def test_returning_object_regains_its_id_once_it_is_recognized():
    associator = Associator()
    for _ in range(3):
        associator.update([make_patch(0, side=80)], [MUG])
    associator.update([])
    steps = [(20, UNKNOWN), (30, UNKNOWN), (40, MUG), (40, UNKNOWN)]
    track_ids = [associator.update([make_patch(0, side=side)], [i])[0] for side, i in steps]
    assert track_ids == [2, 2, 1, 1]


def test_objects_that_were_visible_together_never_share_an_id():
    associator = Associator()
    for _ in range(3):
        assert associator.update([make_patch(0), make_patch(60)], [MUG, UNKNOWN]) == [1, 2]
    assert associator.update([make_patch(60)], [MUG]) == [2]


def test_on_a_real_walk_an_id_stays_with_one_object(walk):
    matches = [
        {
            name: region
            for name, box in boxes.items()
            if (region := find_overlapping_region(regions, box))
        }
        for _, regions, boxes in walk
    ]
    samples = [(region.frame, name) for found in matches[:16:2] for name, region in found.items()]
    tracker = es.Tracker(es.ObjectRecognizer(random_state=0).fit(*zip(*samples, strict=True)))
    names_by_id, ids_by_name = defaultdict(set), defaultdict(set)
    ids_by_label = defaultdict(set)
    for (_, regions, _), found in zip(walk, matches, strict=True):
        sightings = tracker.follow(regions)
        for sighting in filter(lambda each: each.label, sightings):
            ids_by_label[sighting.label].add(sighting.track_id)
        for name, region in found.items():
            sighting = sightings[regions.index(region)]
            names_by_id[sighting.track_id].add(name)
            if sighting.label == name:
                ids_by_name[name].add(sighting.track_id)
    assert all(len(names) == 1 for names in names_by_id.values())
    assert len(ids_by_name["cap_1"]) == len(ids_by_name["soda_can_4"]) == 1
    assert sum(map(len, ids_by_label.values())) <= 2 * len(ids_by_label)  # with false accepts
