"""The tasks of detecting known objects in color. Frames are in memory, and have no depth."""

import json
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

import elmsight as es
from benchmarks.measure import get_data_path, load_frames
from elmsight.core.annotation import Annotation, compute_iou
from elmsight.datasets.annotations.reader import read_annotations

NAMES = "walk", "cards", "ycb", "turntable"
MIN_WIDTH_PIXELS, MIN_HEIGHT_PIXELS = 25, 20  # a smaller box counts neither way
WALK_TRAINING_FRAMES = 16
FRAME_SIZE = 640, 480
VIEW_SIDE_PIXELS = 192  # of an `eth80` image with its margin, as taught


class DetectionTask(NamedTuple):
    train_images: list
    train_targets: list  # a list of annotations for each scene, or a label for each cut-out
    test_images: list
    test_annotations: list


@cache
def load_detection_task(name):
    """Return the task `name`, one of `NAMES`. Callers share it, and must not modify it."""
    if name == "walk":
        images, annotations = _load_scenes("walk", "{category}_{instance}")
        train, test = slice(WALK_TRAINING_FRAMES), slice(WALK_TRAINING_FRAMES, None)
        return DetectionTask(images[train], annotations[train], images[test], annotations[test])
    if name == "cards":
        return DetectionTask(*_load_voc("cards/train"), *_load_voc("cards/test"))
    if name == "ycb":
        return DetectionTask(*_load_cutouts("ycb/train"), *_load_scenes("ycb/test", "{category}"))
    if name == "turntable":
        return DetectionTask(*_load_cutouts("turntable"), *_load_scenes("walk", "{category}"))
    raise ValueError(f"name={name!r} must be one of {NAMES}")


def _load_cutouts(name):
    frames, labels, _ = load_frames(name)
    return list(map(_drop_depth, frames)), labels.tolist()


def _load_voc(name):
    files, annotation_lists = read_annotations(get_data_path(name))
    frames = [_drop_depth(file.read()) for file in files]
    return frames, [list(map(_ignore_if_small, annotations)) for annotations in annotation_lists]


def _load_scenes(name, label_format):
    """Load the frames of a `boxes.json`, which lists them in the order of recording."""

    def parse_entry(entry):
        box = [entry[side] for side in ("left", "top", "right", "bottom")]
        annotation = Annotation(
            label_format.format(**entry), box, ignore=entry.get("ignore", False)
        )
        return annotation if "ignore" in entry else _ignore_if_small(annotation)

    directory = get_data_path(name)
    entries = json.loads((directory / "boxes.json").read_text())
    frames = [_drop_depth(es.read_frame(directory / file)) for file in entries]
    return frames, [list(map(parse_entry, items)) for items in entries.values()]


def _ignore_if_small(annotation):
    left, top, right, bottom = annotation.box
    is_small = right - left < MIN_WIDTH_PIXELS or bottom - top < MIN_HEIGHT_PIXELS
    return replace(annotation, ignore=annotation.ignore or is_small)


def _drop_depth(frame):
    return es.Frame(frame.rgb, mask=frame.mask, name=frame.name)


def load_photos(name, pattern):
    """Load the matching images of the data set `name`, resized to `FRAME_SIZE`."""
    paths = sorted(get_data_path(name).glob(pattern))
    return [Image.open(path).convert("RGB").resize(FRAME_SIZE) for path in paths]


def compose_webcam_task(seed, has_other_backgrounds, n_test_frames=40):
    """Paste four `eth80` objects on photos, as if they were shown to a fixed camera.

    Two views in three are taught, at the center of one background, which is also taught empty. A
    test frame has two of the other views, anywhere, at 0.65 to 1.2 of the taught size.
    """
    rng, (frames, _, groups) = np.random.default_rng(seed), load_frames("eth80")
    instances = np.unique(groups).reshape(8, -1)[:, 2:]  # settings were chosen on column 1
    labels = rng.choice(instances[rng.choice(8, 4, replace=False)], axis=1)
    photos = load_photos("scenes", "*[0-9].png")
    background = photos[rng.integers(len(photos))]
    images, annotations, test_views = [background], [[]], []
    for label in labels.tolist():
        for index, frame in enumerate(frames[groups == label]):
            view = Image.fromarray(np.dstack([frame.rgb, 255 * frame.mask]).astype(np.uint8))
            view = view.resize((VIEW_SIDE_PIXELS,) * 2)
            view = view.crop(view.getchannel("A").getbbox())
            if index % 3 == 1:
                test_views.append((label, view))
                continue
            images.append(background.copy())
            corner = np.subtract(FRAME_SIZE, view.size) // 2
            annotations.append([_paste_view(images[-1], label, view, corner)])
    others = load_photos("wider", "*.jpg") + load_photos("cards/test", "*.[jJ][pP][gG]")
    task = DetectionTask(images, annotations, [], [])
    for _ in range(n_test_frames):
        scene = (others[rng.integers(len(others))] if has_other_backgrounds else background).copy()
        boxes = []
        while len(boxes) < 2:
            label, view = test_views[rng.integers(len(test_views))]
            size = (np.array(view.size) * rng.uniform(0.65, 1.2)).astype(int)
            corner = rng.integers(FRAME_SIZE - size)
            if not compute_iou([[*corner, *corner + size]], [box.box for box in boxes]).any():
                boxes.append(_paste_view(scene, label, view.resize(size.tolist()), corner))
        task.test_images.append(scene)
        task.test_annotations.append(boxes)
    return task


def _paste_view(scene, label, view, corner):
    scene.paste(view, corner.tolist(), view)
    return Annotation(label, [*corner, *corner + view.size])
