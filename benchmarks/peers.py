"""Sigmoid ELMs of equal size and a fixed alpha, on scaled float32 input, versus two libraries."""

import contextlib
import io
import warnings

import hpelm
import numpy as np
from scipy.stats import gmean

import elmsight as es
from benchmarks.measure import format_duration, load_table, print_heading, print_row, time_best


class Hpelm:
    def __init__(self, n_neurons, batch_size):
        self.n_neurons, self.batch_size = n_neurons, batch_size

    def fit(self, X, y):
        with contextlib.redirect_stdout(io.StringIO()):
            self.elm = hpelm.ELM(
                X.shape[1], int(y.max()) + 1, precision="single", norm=1, batch=self.batch_size
            )
            self.elm.add_neurons(self.n_neurons, "sigm")
            self.elm.train(X, np.eye(y.max() + 1, dtype=np.float32)[y], "c")

    def predict(self, X):
        return self.elm.predict(X).argmax(1)


def measure_model(model, X, y, X_test, y_test, repeats=2):
    seconds = time_best(model.fit, X, y, repeats=repeats)
    predict_seconds = time_best(model.predict, X_test)
    return seconds, predict_seconds, 100 * np.mean(model.predict(X_test) == y_test)


def run():
    warnings.simplefilter("ignore")  # the baselines' overflows and deprecations
    import skelm

    print_heading(
        "Data set, neurons", "Library", "Fit", "Predict", "Accuracy", "Our speedup: fit", "predict"
    )
    speedups = []
    for name, n_neurons in (("mnist", 4000), ("letter", 2000), ("shuttle", 1000)):
        X, y, X_test, y_test = load_table(name)
        mean, std = (0, 255) if name == "mnist" else (X.mean(0), X.std(0))
        X, X_test = (((part - mean) / std).astype(np.float32) for part in (X, X_test))
        task = (
            X,
            np.unique(y, return_inverse=True)[1],
            X_test,
            np.searchsorted(np.unique(y), y_test),
        )
        result = measure_model(
            es.ELMClassifier(n_neurons, "sigmoid", alpha=0.1, random_state=0), *task
        )
        hpelm_runs = np.array(
            [measure_model(Hpelm(n_neurons, batch), *task) for batch in (1000, 4096)]
        )
        results = {
            "elmsight": result,
            "hpelm": (*hpelm_runs[:, :2].min(0), hpelm_runs[:, 2].max()),
            "scikit-elm": measure_model(
                skelm.ELMClassifier(n_neurons=n_neurons, ufunc="sigm", alpha=0.1), *task, 1
            ),
        }
        speedups.append(np.divide(results["hpelm"][:2], result[:2]))
        for library, (fit, predict, accuracy) in results.items():
            ratios = (
                [f"{fit / result[0]:.1f}x", f"{predict / result[1]:.1f}x"]
                if fit != result[0]
                else ["", ""]
            )
            print_row(
                f"{name}, {n_neurons}",
                library,
                format_duration(fit),
                format_duration(predict),
                f"{accuracy:.2f}",
                *ratios,
            )
    print_row(
        "geometric mean", "hpelm", "", "", "", *(f"{speedup:.1f}x" for speedup in gmean(speedups))
    )
