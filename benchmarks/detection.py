"""Detection in color: accuracy at IoU 0.5, false alarms, and speed at 640 x 480 (seed 0).

Precision and recall are at the default threshold. A scene without a taught object is a `wider`
photo, or a test scene of another task.
"""

from tempfile import TemporaryDirectory

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import elmsight as es
from benchmarks import detection_tasks as tasks
from benchmarks.measure import (
    format_duration,
    measure_peak_memory,
    print_heading,
    print_row,
    time_each,
    time_once,
)
from benchmarks.sift_baseline import SiftDetector
from elmsight.evaluation.detection import evaluate_detector

WEBCAM_SEEDS = range(3)
CUT_OUT_TASKS = "ycb", "turntable"
SIFT_TASKS = "walk", "ycb"  # its time grows with the taught views, of which `cards` has hundreds


def fit_model(task, features=None):
    model = es.ObjectRecognizer(random_state=0, features=features, detector="dense")
    return model.fit(task.train_images, task.train_targets)


def format_metrics(evaluation):
    return ["none" if rate is None else f"{100 * rate:.0f}" for rate in evaluation.metrics[:3]]


def compute_recall_at_precision(evaluation, min_precision):
    detections = [each for result in evaluation.image_results for each in result.detections]
    detections.sort(key=lambda each: -each.confidence)
    true_counts = np.cumsum([each.match_index is not None for each in detections])
    is_precise = true_counts >= min_precision * np.arange(1, len(detections) + 1)
    target_count = sum(len(result.targets) for result in evaluation.image_results)
    return true_counts[is_precise].max(initial=0) / target_count


def evaluate_tasks(title, fit, names=tasks.NAMES):
    print_heading(title, "Average precision", "Precision", "Recall", "Empty scenes with a label")
    for name in names:
        task = tasks.load_detection_task(name)
        model = fit(task)
        other = tasks.load_detection_task("walk" if name == "cards" else "cards")
        scenes = tasks.load_photos("wider", "*.jpg")[1::4] + other.test_images[::2]
        count = sum(any(box.label for box in model.locate(scene)) for scene in scenes)
        evaluation = evaluate_detector(model, task.test_images, task.test_annotations)
        print_row(name, *format_metrics(evaluation), f"{count} of {len(scenes)}")


def evaluate_webcam():
    print_heading("Webcam", "Recall at 90% precision, by seed", "Precision", "Recall")
    results = {False: [], True: []}
    for seed in WEBCAM_SEEDS:
        model = fit_model(tasks.compose_webcam_task(seed, False, 0))
        for is_other, evaluations in results.items():
            task = tasks.compose_webcam_task(seed, is_other)
            evaluations.append(evaluate_detector(model, task.test_images, task.test_annotations))
    for is_other, evaluations in results.items():
        recalls = [f"{100 * compute_recall_at_precision(each, 0.9):.0f}" for each in evaluations]
        rates = [f"{100 * np.mean([e.metrics[i] or 0 for e in evaluations]):.0f}" for i in (1, 2)]
        print_row("Other backgrounds" if is_other else "Its background", ", ".join(recalls), *rates)


def time_training():
    print_heading("Training on walk", "Boxes", "Time", "Peak memory of the process")
    task = tasks.load_detection_task("walk")
    fit_model(task)
    for copies in (1, 10):
        # A change of brightness makes each copy a new sample.
        images = [frame.rgb.clip(max=255 - i) ^ i for i in range(copies) for frame in task[0]]
        repeated = task._replace(train_images=images, train_targets=task.train_targets * copies)
        with measure_peak_memory() as sizes:
            seconds, model = time_once(fit_model, repeated)
        cells = model.n_stored_.sum(), format_duration(seconds), f"{sizes[1] / 1e6:.0f} MB"
        print_row(f"{len(images)} frames", *cells)


def time_locating():
    from benchmarks.speed import build_onnx_baseline

    with TemporaryDirectory() as directory:
        backbone = build_onnx_baseline(directory, tasks.FRAME_SIZE)
    print_heading("One core", "locate", "MobileNetV4-small's backbone", "SIFT with RANSAC")
    for name in SIFT_TASKS:
        task = tasks.load_detection_task(name)
        model, sift = fit_model(task), SiftDetector().fit(task.train_images, task.train_targets)
        frames, process = task.test_images[:16], psutil.Process()
        threads = [psutil.Process(thread.id) for thread in process.threads()]
        cores = process.cpu_affinity()
        for thread in threads:
            thread.cpu_affinity(cores[:1])
        with threadpool_limits(1):
            times = [
                time_each(model.locate, frames),
                time_each(backbone, [frame.rgb for frame in frames]),
                time_each(sift.locate, frames[::4]),
            ]
        for thread in threads:
            thread.cpu_affinity(cores)
        print_row(name, *map(format_duration, times))


def run():
    time_training()  # first, while the process holds no other data
    time_locating()
    evaluate_tasks("Default", fit_model)
    evaluate_webcam()
    evaluate_tasks('features="mobilenet"', lambda task: fit_model(task, "mobilenet"))
    evaluate_tasks('features="dinov2"', lambda task: fit_model(task, "dinov2"), CUT_OUT_TASKS)
    evaluate_tasks("SIFT with RANSAC", lambda task: SiftDetector().fit(*task[:2]), SIFT_TASKS)
