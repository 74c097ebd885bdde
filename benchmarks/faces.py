"""Face recognition with five training images per person (mean of seeds 0 to 19), versus OpenCV."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from skimage.feature import local_binary_pattern

import elmsight as es
from benchmarks.measure import (
    format_duration,
    get_data_path,
    load_frames,
    print_heading,
    print_row,
    time_best,
    time_each,
)
from elmsight.papers.face_protocols import FaceExperiments, split_per_person


def load_grayscale(name):
    images, labels, _ = load_frames(name)
    return np.stack([frame.grey for frame in images]), np.unique(labels, return_inverse=True)[1]


def fit_lbph(images, labels):
    model = cv2.face.LBPHFaceRecognizer_create()
    model.train(list(images), labels)
    return model


def compute_reference_lbp(image):
    codes = local_binary_pattern(image, 8, 1).astype(np.uint8)
    windows = [cell for band in np.array_split(codes, 5) for cell in np.array_split(band, 5, 1)]
    return [np.sqrt(np.bincount(cell.ravel(), minlength=256) / cell.size) for cell in windows]


def run():
    print_heading("Data set", "Default", "Paper preset", "OpenCV LBPH")
    for name in ("orl", "yale", "yale-b"):
        X, y = load_grayscale(name)
        scores = []
        for seed in range(20):
            train, test = split_per_person(y, seed)
            models = (es.FaceRecognizer(preset, seed) for preset in ("default", "paper"))
            accuracies = [model.fit(X[train], y[train]).score(X[test], y[test]) for model in models]
            baseline = fit_lbph(X[train], y[train])
            scores.append([*accuracies, np.mean([baseline.predict(X[i])[0] == y[i] for i in test])])
        print_row(name, *(f"{100 * score:.1f}" for score in np.mean(scores, axis=0)))
    compare_speed()
    with tempfile.TemporaryDirectory() as directory:
        experiments = FaceExperiments(get_data_path("yale-cropped"), Path(directory))
        print("\n" + experiments.run_stability()[0].to_markdown())


def compare_speed():
    X, y = load_grayscale("orl")
    train, test = split_per_person(y, 0)
    model, baseline, lbp = es.FaceRecognizer(), fit_lbph(X[train], y[train]), es.LBPFeatures()
    print_heading("On orl", "elmsight", "Baseline", "Speedup")
    for workload, seconds, baseline_seconds in (
        (
            "Train on 200; LBPH",
            time_best(model.fit, X[train], y[train]),
            time_best(fit_lbph, X[train], y[train]),
        ),
        (
            "One image per call; LBPH",
            time_each(model.predict, X[test]),
            time_each(baseline.predict, X[test]),
        ),
        (
            "The paper's LBP of 400; scikit-image",
            time_best(lbp.transform, X),
            400 * time_each(compute_reference_lbp, X),
        ),
    ):
        print_row(
            workload,
            format_duration(seconds),
            format_duration(baseline_seconds),
            f"{baseline_seconds / seconds:.1f}x",
        )
    paper = es.FaceRecognizer("paper")
    seconds = time_best(paper.fit, X[train], y[train])
    with tempfile.TemporaryDirectory() as directory:
        es.save(paper, path := Path(directory, "paper.elm"))
        print_row(
            f"Train the paper preset ({path.stat().st_size / 1e6:.0f} MB)",
            format_duration(seconds),
            "",
            "",
        )
