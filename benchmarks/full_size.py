"""The default preset at the scale of the paper's Washington experiment, on synthetic frames."""

import tempfile
from pathlib import Path

import numpy as np

import elmsight as es
from benchmarks.measure import (
    format_duration,
    measure_peak_memory,
    measure_product_rate,
    print_heading,
    print_row,
    run_command,
    time_best,
    time_once,
)
from elmsight.pictures.synthetic import write_turntable


def run():
    print_heading("Metric", "Result")
    with tempfile.TemporaryDirectory() as directory:
        root, model = Path(directory, "set"), Path(directory, "model.elm")
        write_turntable(root, 51, [6] * 45 + [5] * 6, n_views=47)
        for path in sorted(root.glob("*/*/*_231_crop.png"))[: 300 * 3 * 47 - 41_877]:
            for suffix in ("crop", "depthcrop", "maskcrop"):
                path.with_name(path.name.replace("crop", suffix)).unlink()
        options = ("--task", "category", "--modality", "rgbd", "--trials", 1, "--out", directory)
        with measure_peak_memory(children=True) as sizes:
            seconds, output = run_command("reproduce", "washington", root, *options)
        accuracy = (
            next(line for line in output.splitlines() if "rgbd" in line).split("|")[3].strip()
        )
        print_row(
            "One category trial on 41,877 frames, end to end",
            f"{format_duration(seconds)}, {sizes[1] / 1e9:.1f} GB, {accuracy}%",
        )
        run_command("train", root, "-o", model)
        frame = es.read_frame(next(root.glob("*/*/*_crop.png")))
        seconds = time_best(lambda: es.load(model).predict(frame))
        print_row(
            f"Load a model of all frames ({model.stat().st_size / 1e6:.0f} MB) and predict a frame",
            format_duration(seconds),
        )
        loaded = es.load(model)
        times = time_best(loaded.predict, frame), time_once(loaded.teach, frame, "new")[0]
        print_row("Predict another frame; teach one frame", "; ".join(map(format_duration, times)))

    n, d, n_neurons = 34_844, 7200, 13_000
    rng = np.random.default_rng(0)
    X, y = rng.random((n, d), np.float32), rng.integers(51, size=n)
    peak_rate = measure_product_rate()
    seconds, _ = time_once(es.ELMClassifier(n_neurons, "sigmoid", alpha=1.0).fit, X, y)
    rate = (2 * n * d * n_neurons + n * n_neurons**2 + n_neurons**3 / 3) / seconds
    print_row(
        "The paper's classifier, 34,844 x 7,200, 13,000 neurons (the paper: 92 s)",
        f"{format_duration(seconds)}, {rate / peak_rate:.0%} of matmul throughput",
    )
