"""The default object recognizer's prediction latency, training time and scaling with classes."""

import copy
import os
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import elmsight as es
from benchmarks import tasks, timm_network
from benchmarks.measure import (
    format_duration,
    measure_peak_memory,
    print_heading,
    print_row,
    time_best,
    time_each,
    time_once,
)
from elmsight.pictures.synthetic import render


def build_onnx_baseline(directory, size=(224, 224)):
    """Return a function from RGB to MobileNet's pooled channels, on one core in ONNX Runtime."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import cv2
    import onnxruntime
    import torch

    network, path = timm_network.load_mobilenet(), Path(directory, "mobilenet.onnx")
    network.forward = lambda pixels: network.forward_features(pixels).mean((2, 3))
    pixels = torch.zeros(1, 3, *size[::-1])
    torch.onnx.export(network, pixels, path, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    cv2.setNumThreads(1)
    preprocessing = 1 / 57.6, size, (123.7, 116.3, 103.5)
    return lambda rgb: session.run(None, {"x": cv2.dnn.blobFromImage(rgb, *preprocessing)})


def render_views(class_index, count, elevation):
    category, instance = class_index % 60, class_index // 60
    return [render(category, instance, 360 * i / count, elevation, 48) for i in range(count)]


def time_prediction(directory):
    (split,), network = tasks.load_task("hands"), build_onnx_baseline(directory)
    arrays = [(frame.rgb, np.rint(1000 * frame.depth).astype(np.uint16)) for frame in split.test]
    synthetic = [
        frame for class_index in range(1000 - 24) for frame in render_views(class_index, 2, 35)
    ]
    labels = [*split.labels, *(str(i // 2) for i in range(len(synthetic)))]
    print_heading(
        "One frame per call, on one core",
        "`predict`",
        "`identify`",
        "MobileNetV4-small",
        "Speedups",
    )
    for name, modality_count in (("Color", 1), ("Color and depth", 2)):
        train = [es.Frame(*(f.rgb, f.depth)[:modality_count]) for f in (*split.train, *synthetic)]
        for class_count, count in ((24, len(split.train)), (1000, len(train))):
            model = es.ObjectRecognizer(random_state=0).fit(train[:count], labels[:count])
            with threadpool_limits(1):
                baseline_seconds = time_each(lambda pair: network(pair[0]), arrays)
                times = [
                    time_each(
                        lambda pair, method=method, n=modality_count: method(es.Frame(*pair[:n])),
                        arrays,
                    )
                    for method in (model.predict, model.identify)
                ]
            speedups = "; ".join(f"{baseline_seconds / seconds:.1f}x" for seconds in times)
            print_row(
                f"{name}, {class_count:,} classes",
                *map(format_duration, (*times, baseline_seconds)),
                speedups,
            )
    print_heading("On two cores", "Result")
    files = [frame.name for frame in split.train]
    print_row(
        "hands: training, from the files of 288 frames",
        format_duration(time_best(model.fit, files, split.labels)),
    )


def measure_scaling(directory, n_classes, n_views):
    frames = [
        frame
        for class_index in range(n_classes)
        for frame in render_views(class_index, n_views, 35)
    ]
    model, name = es.ObjectRecognizer(random_state=0), f"{n_classes:,} classes of {n_views}"
    with measure_peak_memory() as sizes:
        seconds, _ = time_once(model.fit, frames, np.arange(len(frames)) // n_views)
    class_indices = range(0, n_classes, n_classes // 200)
    score = model.score(
        [render_views(class_index, 1, 45)[0] for class_index in class_indices], class_indices
    )
    added_gigabytes = (sizes[1] - sizes[0]) / 1e9
    print_row(
        f"{name}: training; added memory; accuracy",
        f"{format_duration(seconds)}; {added_gigabytes:.1f} GB; {score:.1%}",
    )
    es.save(model, path := Path(directory, "model.elm"))
    new_frames = render_views(n_classes, 10, 35)
    times = [
        time_best(lambda m=m: copy.copy(m).teach(new_frames, -1)) for m in (model, es.load(path))
    ]
    print_row(
        f"{name}: teach 10 images; the first time after `load`",
        "; ".join(map(format_duration, times)),
    )
    size = path.stat().st_size / 1e6
    print_row(
        f"{name}: predict a frame; file size",
        f"{format_duration(time_each(model.predict, new_frames))}; {size:.0f} MB",
    )


def run():
    with tempfile.TemporaryDirectory() as directory:
        time_prediction(directory)
        measure_scaling(directory, 200, 40)
        measure_scaling(directory, 4000, 2)
