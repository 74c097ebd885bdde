"""A Dask fit of 10,000,000 x 64 rows with 500 neurons, on single-threaded workers of 1 GB each."""

import logging
import os
import signal
import threading

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import elmsight as es
from benchmarks.measure import format_duration, print_heading, print_row, time_once


def compute_labels(X):
    return (X[:, :4] + np.abs(X[:, 4:8])).argmax(1)


def time_fit(n_workers, kill_after_seconds=None):
    X = da.random.default_rng(0).standard_normal(
        (10_000_000, 64), dtype=np.float32, chunks=(100_000, 64)
    )
    y = X.map_blocks(compute_labels, drop_axis=1, dtype=int)
    model = es.ELMClassifier(500, random_state=0)
    options = {"threads_per_worker": 1, "memory_limit": "1GB", "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=n_workers, dashboard_address="127.0.0.1:0", **options) as cluster,
        Client(cluster) as client,
    ):
        model.fit(X[:400_000], y[:400_000])
        if kill_after_seconds:
            worker_pid = min(client.run(os.getpid).values())
            threading.Timer(kill_after_seconds, os.kill, (worker_pid, signal.SIGKILL)).start()
        seconds, _ = time_once(model.fit, X, y)
    return seconds, model.decision_function(np.random.default_rng(1).standard_normal((5000, 64)))


def run():
    print_heading("Workers", "Fit", "Speedup", "Maximum score difference")
    one_worker_seconds, reference = time_fit(1)
    print_row(1, format_duration(one_worker_seconds), "", "")
    two_worker_seconds, scores = time_fit(2)
    print_row(
        2,
        format_duration(two_worker_seconds),
        f"{one_worker_seconds / two_worker_seconds:.2f}x",
        f"{np.abs(scores - reference).max():.0e}",
    )
    seconds, scores = time_fit(2, kill_after_seconds=two_worker_seconds / 2)
    print_row(
        "2, one killed halfway",
        format_duration(seconds),
        "",
        f"{np.abs(scores - reference).max():.0e}",
    )
