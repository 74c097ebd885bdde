"""The object recognition tasks. A task is a list of splits into training and test frames."""

import json
from functools import cache, partial
from typing import NamedTuple

import numpy as np

import elmsight as es
from benchmarks.measure import get_data_path, load_frames
from elmsight.io.images.filenames import parse_washington

NAMES = "grocery", "office", "walk", "turntable", "washington", "hands", "eth80"
OPEN_SET_NAMES = "grocery", "office", "walk", "hands", "washington", "eth80 without masks"


class Split(NamedTuple):
    train: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray

    def map_frames(self, function):
        """Return the split with `function` applied to every frame."""
        train, test = (np.fromiter(map(function, part), object) for part in (self.train, self.test))
        return self._replace(train=train, test=test)

    def select_training(self, index):
        """Return the split with only the training frames at `index`, and the same test set."""
        return Split(self.train[index], self.labels[index], self.groups[index], *self[3:])

    def fit(self, seed, preset="default", features=None):
        return es.ObjectRecognizer(preset, seed, features).fit(self.train, self.labels, self.groups)


def load_task(name):
    """Return the splits of the task `name`."""
    loaders = {
        "walk": load_walk,
        "turntable": load_turntable,
        "washington": load_washington,
        "eth80": load_eth80,
        "eth80 without masks": lambda: [load_eth80(((7, 8, 9, 10),))[0].map_frames(drop_mask)],
    }
    return loaders.get(name, partial(_load_directories, name))()


def hands():
    return load_task("hands")


def drop_mask(frame):
    return es.Frame(frame.rgb, frame.depth)


def load_boxes(name):
    """Map each image path of the data set `name` to its ground truth, as (label, box) pairs."""
    directory, sides = get_data_path(name), ("left", "top", "right", "bottom")
    return {
        directory / file: [
            (f"{entry['category']}_{entry['instance']}", [entry[side] for side in sides])
            for entry in entries
        ]
        for file, entries in json.loads((directory / "boxes.json").read_text()).items()
    }


def load_walk(box_scale=1):
    crops, labels, frame_indices = _load_walk_crops(box_scale)
    return [_make_split(crops, labels, labels, frame_indices >= 16)]


def load_turntable():
    (crops, labels, _), train = _load_walk_crops(), load_frames("turntable")
    categories = np.char.rpartition(labels, "_")[:, 0]
    is_known = np.isin(categories, train[1])
    return [Split(*train, crops[is_known], categories[is_known])]


@cache
def load_washington(test_video=2):
    frames, labels, groups = load_frames("washington", by_instance=True)
    videos = np.array([parse_washington(frame.name.rpartition("/")[2])[2] for frame in frames])
    return [_make_split(frames, labels, groups, videos == test_video)]


@cache
def load_eth80(folds=tuple((instance,) for instance in range(1, 11))):
    """Return one split for each fold, a tuple of the instance numbers to test on."""
    frames, labels, groups = load_frames("eth80")
    instances = np.array([int(group.rpartition("_")[2]) for group in groups])
    return [_make_split(frames, labels, groups, np.isin(instances, fold)) for fold in folds]


@cache
def _load_directories(name):
    return [Split(*load_frames(f"{name}/train"), *load_frames(f"{name}/test")[:2])]


@cache
def _load_walk_crops(box_scale=1):
    """Return the ground truth crops of `walk`, their labels and their frame indices."""
    crops, labels, frame_indices = [], [], []
    for index, (path, annotations) in enumerate(load_boxes("walk").items()):
        scene = es.read_frame(path)
        for label, box in annotations:
            if box[2] - box[0] >= 25 and box[3] - box[1] >= 20:
                corners = np.reshape(box, (2, 2))
                corners = corners.mean(0) + box_scale * (corners - corners.mean(0))
                corners = np.rint(corners).clip(0, scene.shape[::-1]).astype(int)
                crops.append(scene.crop(corners.ravel().tolist()))
                labels.append(label)
                frame_indices.append(index)
    return np.fromiter(crops, object), np.array(labels), np.array(frame_indices)


def _make_split(frames, labels, groups, is_test):
    train = frames[~is_test], labels[~is_test], groups[~is_test]
    return Split(*train, frames[is_test], labels[is_test])
