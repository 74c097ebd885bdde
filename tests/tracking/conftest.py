import json

import pytest

import elmsight as es


@pytest.fixture(scope="session")
def walk(data):
    """For each frame of a walk around a table: the frame, its regions and its labeled boxes."""
    steps = []
    for name, entries in json.loads((data / "walk/boxes.json").read_text()).items():
        boxes = {
            f"{entry['category']}_{entry['instance']}": tuple(
                entry[side] for side in ("left", "top", "right", "bottom")
            )
            for entry in entries
        }
        frame = es.read_frame(data / "walk" / name)
        steps.append((frame, es.find_objects(frame), boxes))
    return steps
