"""Open-set recognition at the default threshold (mean of seeds 0 to 2; with DINOv2, seed 0).

The correct accept and misclassification rates are fractions of the known classes' test images. The
false accept rate is the fraction of the unknown classes' test images that get a label. Each object
task is scored with open-set weights that were fitted without it.
"""

import json
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np

import elmsight as es
from benchmarks import dlib_faces, tasks
from benchmarks.measure import load_frames, print_heading, print_row
from benchmarks.open_set_fit import LEFT_OUT_WEIGHTS
from elmsight.core.region import find_most_central
from elmsight.detection.faces.detector import find_faces
from elmsight.evaluation.scoring import evaluate_recognizer
from elmsight.papers.face_protocols import split_per_person
from elmsight.recognition.presets import PRESETS, get_preset

SEEDS = range(3)


def compute_rates(model, frames, labels):
    rates = evaluate_recognizer(model, frames, labels, None).compute_rates(model.threshold)
    return 100 * np.array([rates.correct_accept, rates.misclassified, rates.false_accept])


def print_mean_rates(name, results):
    print_row(name, *(f"{rate:.1f}" for rate in np.mean(results, axis=0)))


def fit_without_task(name, split, seed, features=None):
    """Fit a model whose open-set weights were fitted on the other tasks."""
    weights = json.loads(LEFT_OUT_WEIGHTS.read_text())[name]
    preset = get_preset("object", "default")
    trainer = replace(
        preset.trainer, calibrator=replace(preset.trainer.calibrator, weights=tuple(weights))
    )
    with patch.dict(PRESETS["object"], default=replace(preset, trainer=trainer)):
        return split.fit(seed, features=features)


def split_classes(name):
    """Yield the task with every second class for training, then with the others."""
    (full,) = tasks.load_task(name)
    for start in (0, 1):
        yield full, full.select_training(np.isin(full.labels, np.unique(full.labels)[start::2]))


def evaluate_alternate_classes(features=None, seeds=SEEDS, has_one_image=False):
    results = []
    for name in tasks.OPEN_SET_NAMES:
        rates = []
        for (_, part), seed in product(split_classes(name), seeds):
            if has_one_image:
                order = np.random.default_rng(seed).permutation(len(part.labels))
                part = part.select_training(order[np.unique(part.labels[order], True)[1]])
            model = fit_without_task(name, part, seed, features)
            rates.append(compute_rates(model, part.test, part.test_labels))
        print_mean_rates(name, rates)
        results += rates
    print_mean_rates(f"Mean of the six tasks{', from one image a class' * has_one_image}", results)


def evaluate_background(seeds=SEEDS):
    """The background has 20 training images of every second untaught class."""
    results = []
    for name in tasks.OPEN_SET_NAMES:
        for (full, part), seed in product(split_classes(name), seeds):
            sources = np.setdiff1d(full.labels, part.labels)[seed % 2 :: 2]
            images = np.random.default_rng(seed).permutation(
                full.train[np.isin(full.labels, sources)]
            )
            is_source, is_known = (
                np.isin(full.test_labels, each) for each in (sources, part.labels)
            )
            tests = [
                (full.test[rows], full.test_labels[rows])
                for rows in (~is_source, is_source | is_known)
            ]
            model = fit_without_task(name, part, seed)
            before = [compute_rates(model, *test) for test in tests]
            model.teach(images[:20], None)
            results.append([before, [compute_rates(model, *test) for test in tests]])
    for index, unknowns in enumerate(["other classes than the background's", "its own classes"]):
        for case, rates in zip(("Without", "With"), np.swapaxes(results, 0, 1), strict=True):
            print_mean_rates(f"{case} background; the unknowns are {unknowns}", rates[:, index])


def evaluate_boxes(seeds=SEEDS):
    """Scale the sides of `walk`'s test boxes."""
    models = [
        fit_without_task("walk", part, seed) for _, part in split_classes("walk") for seed in seeds
    ]
    for scale in (0.85, 1, 1.15):
        (split,) = tasks.load_walk(scale)
        rates = [compute_rates(model, split.test, split.test_labels) for model in models]
        print_mean_rates(f"walk, boxes scaled by {scale}", rates)


def evaluate_washington(seeds=SEEDS):
    (between,), (above,) = tasks.load_washington(), tasks.load_washington(4)
    one_class = [between.select_training(between.labels == each) for each in set(between.labels)]
    cases = {
        "one class": one_class,
        "all eight, tested between the training elevations": [between],
        "the same without groups": [between._replace(groups=None)],
        "all eight, tested 15 degrees above them": [above],
    }
    for case, splits in cases.items():
        rates = [
            compute_rates(
                fit_without_task("washington", split, seed), split.test, split.test_labels
            )
            for split, seed in product(splits, seeds)
        ]
        print_mean_rates(f"washington, {case}", rates)


def sample_gallery(people, size, seed):
    """Return a mask of the images of `size` random people."""
    return np.isin(people, np.random.default_rng(seed).permutation(np.unique(people))[:size])


def evaluate_lfw(features=None):
    """A known person's image in which no face is detected counts as rejected.

    `features` receives the whole images, and detects the faces itself.
    """
    frames, people, _ = load_frames("lfw")
    crops = frames
    if features is None:
        faces = [find_most_central(find_faces(frame), frame) for frame in frames]
        crops = np.fromiter((face and face.frame for face in faces), object)
    is_detected = np.array([crop is not None for crop in crops])
    is_test = np.arange(len(frames)) % 10 >= 5
    for size, gallery_count in ((1, 120), (2, 120), (10, 30), (39, 12)):
        results = []
        for seed in range(gallery_count):
            is_known = sample_gallery(people, size, seed)
            train, test = is_known & is_detected & ~is_test, is_detected & is_test
            model = es.FaceRecognizer(random_state=seed % 3, features=features)
            model.fit(crops[train], people[train])
            recall = is_detected[is_known & is_test].mean()
            results.append(compute_rates(model, crops[test], people[test]) * [recall, recall, 1])
        print_mean_rates(f"lfw, a gallery of {size}", results)


def evaluate_orl():
    frames, people, _ = load_frames("orl")
    for size, gallery_count in ((1, 40), (20, 10)):
        results = []
        for seed in range(gallery_count):
            is_known = sample_gallery(people, size, seed)
            train = [index for index in split_per_person(people, seed)[0] if is_known[index]]
            model = es.FaceRecognizer(random_state=seed).fit(frames[train], people[train])
            results.append(compute_rates(model, np.delete(frames, train), np.delete(people, train)))
        print_mean_rates(f"orl, a gallery of {size}", results)


def run():
    columns = "Correct accept rate", "Misclassification rate", "False accept rate"
    print_heading("Known classes", *columns)
    evaluate_alternate_classes()
    evaluate_background()
    evaluate_boxes()
    evaluate_washington()
    evaluate_lfw()
    evaluate_orl()
    print_heading('Known classes, with features="mobilenet"', *columns)
    evaluate_alternate_classes("mobilenet")
    evaluate_alternate_classes("mobilenet", has_one_image=True)
    print_heading('Known classes, with features="dinov2"', *columns)
    evaluate_alternate_classes("dinov2", [0])
    print_heading("Known classes, with dlib's face network", *columns)
    evaluate_lfw(dlib_faces.FEATURES)
