"""Every interface at extreme input sizes, versus a lower bound from arithmetic or decoding."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.data import astronaut

import elmsight as es
from benchmarks.measure import (
    format_duration,
    measure_product_rate,
    print_heading,
    print_row,
    time_best,
    time_each,
    time_once,
)
from elmsight.pictures.synthetic import render

SHAPES = [  # rows, features, classes, dtype
    (50, 3, 2, "float64"),
    (50, 50_000, 2, "float32"),
    (2000, 50_000, 2, "float32"),
    (20_000, 20, 2, "float64"),
    (20_000, 100, 1000, "float32"),
    (1_000_000, 3, 2, "float32"),
]


def run():
    rates = {dtype: measure_product_rate(dtype) for dtype in ("float32", "float64")}
    print_heading(
        "Estimator",
        "Rows x features, classes, dtype",
        "Fit",
        "Lower bound",
        "Predict",
        "Probabilities",
        "Lower bound",
    )
    for shape in SHAPES:
        time_estimator(es.ELMClassifier(), shape, rates)
    for shape in (SHAPES[0], SHAPES[3]):
        for model in (es.ELMRegressor(), es.KernelELMClassifier(), es.AdaBoostELMClassifier()):
            time_estimator(model, shape, rates)
    print_heading("Workload", "Time", "Reference")
    time_streaming_and_deep(rates["float32"])
    time_recognizers()


def time_estimator(model, shape, rates):
    """The lower bound is the projection, half of H'H, H'T and one Cholesky, at `rates`."""
    n, d, k, dtype = shape
    rng = np.random.default_rng(0)
    y = np.arange(n) % k
    X = rng.standard_normal((n, d), np.float32).astype(dtype)
    X += rng.standard_normal((k, d), np.float32)[y]
    fit_seconds = time_best(model.fit, X, y) if n < 100 else time_once(model.fit, X, y)[0]
    n_neurons, rounds = getattr(model, "n_neurons_", 1000), getattr(model, "n_estimators", 1)
    row_seconds, rank = 2 * n_neurons * (d + k) * rounds / rates[dtype], min(n, n_neurons)
    lower_bound = n * row_seconds + rounds * (n * n_neurons * rank + rank**3 / 3) / rates[dtype]
    X = X[:100_000]
    times = [
        format_duration(time_best(getattr(model, name), X, repeats=1))
        if hasattr(model, name)
        else ""
        for name in ("predict", "predict_proba")
    ]
    print_row(
        type(model).__name__,
        f"{n:,} x {d:,}, {k}, {dtype}",
        format_duration(fit_seconds),
        format_duration(lower_bound),
        *times,
        format_duration(len(X) * row_seconds),
    )


def time_streaming_and_deep(rate):
    X = np.random.default_rng(0).random((100_000, 64), np.float32)
    y = X[:, :5].argmax(1)

    def fit_stream(batch_size):
        model = es.ELMClassifier(1000)
        for start in range(0, len(X), batch_size):
            model.partial_fit(X[start : start + batch_size], y[start : start + batch_size])
        model.predict(X[:1])

    batch_seconds = time_best(es.ELMClassifier(1000).fit, X, y, repeats=1)
    for batch_size in (32, 5000):
        print_row(
            f"partial_fit of 100,000 rows in batches of {batch_size}",
            format_duration(time_once(fit_stream, batch_size)[0]),
            f"one fit: {format_duration(batch_seconds)}",
        )
    deep = es.DeepELM((100, 200))
    lower_bound = len(X) * 2 * (64 * 100 * 3 + 100 * 200 * 2 + (100**2 + 200**2) / 2) / (rate / 2)
    print_row(
        "DeepELM.fit, 100,000 x 64",
        format_duration(time_best(deep.fit, X)),
        f"lower bound: {format_duration(lower_bound)}",
    )
    lower_bound = len(X) * 2 * (64 * 100 + 100 * 200) / rate
    print_row(
        "DeepELM.transform",
        format_duration(time_best(deep.transform, X)),
        f"lower bound: {format_duration(lower_bound)}",
    )


def time_recognizers():
    views = [render(category, 0, 20 * view, 45) for category in range(10) for view in range(18)]
    labels = np.arange(len(views)) // 18
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.elm")
        for model in (es.ObjectRecognizer(), es.FaceRecognizer()):
            name = type(model).__name__
            model.fit([view.rgb for view in views], labels)
            for size in ((32, 24), (640, 480), (4000, 3000)):
                Image.fromarray(astronaut()).resize(size).save(
                    jpeg_path := Path(directory, "image.jpg")
                )
                array, call_count = np.array(Image.open(jpeg_path)), 100 if size[0] < 1000 else 1
                decode_seconds = time_each(
                    lambda file: Image.open(file).load(), [jpeg_path] * call_count
                )
                workload = f"{name}.predict, {size[0]} x {size[1]}: array; JPEG"
                times = (
                    format_duration(time_each(model.predict, [image] * call_count))
                    for image in (array, jpeg_path)
                )
                print_row(
                    workload, "; ".join(times), f"decoding: {format_duration(decode_seconds)}"
                )
            if isinstance(model, es.FaceRecognizer):
                print_row(
                    f"{name}.locate, 4000 x 3000 JPEG",
                    format_duration(time_best(model.locate, jpeg_path)),
                    "",
                )
            times = (
                format_duration(time_best(es.save, model, path)),
                format_duration(time_best(es.load, path)),
            )
            print_row(
                f"{name}: save; load", "; ".join(times), f"{path.stat().st_size / 1e6:.1f} MB"
            )
