"""The estimators with default parameters on raw tables, versus Nystroem and RidgeClassifierCV."""

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elmsight as es
from benchmarks.measure import (
    format_duration,
    load_table,
    measure_peak_memory,
    print_heading,
    print_row,
    time_best,
    time_each,
    time_once,
)


def compute_calibration_error(model, X, y, bin_count=15):
    confidence, is_correct = model.predict_proba(X).max(1), model.predict(X) == y
    bins = np.minimum(confidence * bin_count, bin_count - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(y)


def run():
    print_heading(
        "Data set", "Score", "Calibration error", "Fit", "Baseline score", "Baseline fit", "Speedup"
    )
    for name in ("satimage", "letter", "shuttle", "mnist", "california"):
        X, y, *test = load_table(name)
        model = (es.ELMRegressor if name == "california" else es.ELMClassifier)(random_state=0)
        seconds = time_best(model.fit, X, y, repeats=1)
        if name == "california":
            print_row(
                name, f"R² {model.score(*test):.3f}", "", format_duration(seconds), "", "", ""
            )
            continue
        cells = ["", "", ""]
        if name != "mnist":
            features = Nystroem(n_components=2000, random_state=0)
            baseline = make_pipeline(StandardScaler(), features, RidgeClassifierCV())
            baseline_seconds = time_best(baseline.fit, X, y, repeats=1)
            cells = [
                f"{100 * baseline.score(*test):.2f}",
                format_duration(baseline_seconds),
                f"{baseline_seconds / seconds:.1f}x",
            ]
        error = compute_calibration_error(model, *test)
        print_row(
            name,
            f"{100 * model.score(*test):.2f}",
            f"{error:.3f}",
            format_duration(seconds),
            *cells,
        )

    print_heading("Metric", "Result")
    X, y, X_test, y_test = load_table("yeast3")
    models = (
        es.ELMClassifier(class_weight=weights, random_state=0) for weights in (None, "balanced")
    )
    scores = [balanced_accuracy_score(y_test, model.fit(X, y).predict(X_test)) for model in models]
    print_row("yeast3, balanced accuracy: no weights; balanced", "{:.1%}; {:.1%}".format(*scores))
    X, y, X_test, _ = load_table("letter")
    model = es.ELMClassifier(1000).fit(X, y)
    print_row(
        "Predict one row: 1000 neurons, 16 features",
        format_duration(time_each(model.predict, X_test[:, None])),
    )
    X = np.random.default_rng(0).standard_normal((1_000_000, 32), np.float32)
    y = X[:, :4].argmax(1)
    for n in (100_000, 1_000_000):
        with measure_peak_memory() as sizes:
            seconds, _ = time_once(es.ELMClassifier().fit, X[:n], y[:n])
        print_row(
            f"Default fit of {n:,} x 32; added memory",
            f"{format_duration(seconds)}; {(sizes[1] - sizes[0]) / 1e6:.0f} MB",
        )
