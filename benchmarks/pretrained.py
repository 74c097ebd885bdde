"""The run time of the named networks, and of "mobilenet" versus that of its two components."""

import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

import elmsight as es
from benchmarks import speed, tasks
from benchmarks.measure import (
    format_duration,
    print_heading,
    print_row,
    run_command,
    time_best,
    time_each,
)


def time_prediction(directory):
    baseline = speed.build_onnx_baseline(directory)

    def run_network(frame):
        return baseline(frame.rgb)

    print_heading(
        "One frame per call, on one core", "Default", "Network", "Sum", "mobilenet", "dinov2"
    )
    for task in ("grocery", "hands"):
        (split,) = tasks.load_task(task)
        default, fused = (split.fit(0, features=name).predict for name in (None, "mobilenet"))
        dinov2 = split.select_training(slice(None, None, 10)).fit(0, features="dinov2").predict
        with threadpool_limits(1):
            times = [
                time_each(function, split.test[:200]) for function in (default, run_network, fused)
            ]
            times.append(time_each(dinov2, split.test[:20]))
        print_row(task, *map(format_duration, (*times[:2], sum(times[:2]), *times[2:])))


def time_training(directory):
    (split,), path = tasks.load_task("grocery"), Path(directory, "grocery.elm")
    files = [frame.name for frame in split.train]
    print_heading(
        "grocery, on two cores", "Training, from files", "`elmsight predict`, cold", "File size"
    )
    for features in (None, "mobilenet", "dinov2"):
        model = es.ObjectRecognizer(random_state=0, features=features)
        seconds = time_best(model.fit, files, split.labels, repeats=1)
        es.save(model, path)
        cold_seconds = min(run_command("predict", path, files[0])[0] for _ in range(3))
        print_row(
            features or "Default",
            format_duration(seconds),
            format_duration(cold_seconds),
            f"{path.stat().st_size / 1e6:.0f} MB",
        )


def run():
    with tempfile.TemporaryDirectory() as directory:
        time_prediction(directory)
        time_training(directory)
