"""Data loading, measurement and Markdown output, shared by the benchmarks."""

import os
import platform
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_info

import elmsight as es
from elmsight.io.reading import to_frame

PACKAGES = """numpy scipy scikit-learn numba torch dask hpelm scikit-elm scikit-image
opencv-contrib-python-headless timm dlib-bin"""


class Skip(Exception):
    """The benchmark requires data or hardware that is not available."""


def get_data_path(name):
    if "ELMSIGHT_DATA" not in os.environ:
        raise Skip("set ELMSIGHT_DATA to the directory of the real data sets")
    return Path(os.environ["ELMSIGHT_DATA"]) / name


def load_table(name):
    with np.load(get_data_path(f"tables/{name}.npz")) as file:
        return [file[key] for key in ("X_train", "y_train", "X_test", "y_test")]


def load_frames(name, **options):
    """Read the data set `name` into memory; return its frames, labels and groups."""
    files, labels, groups = es.read_folder(get_data_path(name), **options)
    frames = np.empty(len(files), object)
    frames[:] = [to_frame(file) for file in files]
    return frames, labels, groups


def time_once(function, *arguments, **options):
    """Return the duration of one call in seconds, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def time_best(function, *arguments, repeats=3):
    """Return the minimum duration of `repeats` calls in seconds, after one warm-up call."""
    times = []
    for _ in range(repeats + 1):
        time.sleep(0.1)  # lets the previous library's threads stop busy-waiting
        times.append(time_once(function, *arguments)[0])
    return min(times[1:])


def time_each(function, items):
    """Return the mean duration per call in seconds, with one item per call."""
    return time_best(lambda: [function(item) for item in items]) / len(items)


def measure_product_rate(dtype=np.float32):
    """Return this machine's matrix multiplication throughput, in FLOP/s."""
    A = np.ones((3000, 3000), dtype)
    return 2 * 3000**3 / time_best(np.matmul, A, A.copy())


@contextmanager
def measure_peak_memory(children=False):
    """Yield [initial, peak] resident set size in bytes, of this process or of its `children`."""
    process, done = psutil.Process(), threading.Event()
    sizes = [0 if children else process.memory_info().rss] * 2

    def poll_memory():
        while not done.wait(0.01):
            with suppress(psutil.NoSuchProcess):
                processes = process.children() if children else [process]
                sizes[1] = max(sizes[1], sum(p.memory_info().rss for p in processes))

    threading.Thread(target=poll_memory, daemon=True).start()
    try:
        yield sizes
    finally:
        done.set()


def run_command(*arguments):
    """Run `elmsight` from a cold start; return its duration in seconds and its stdout."""
    command = [Path(sys.executable).with_name("elmsight"), *map(str, arguments)]
    seconds, result = time_once(subprocess.run, command, check=True, capture_output=True, text=True)
    return seconds, result.stdout


def format_duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    raise AssertionError


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def describe_machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    blas = {
        f"{i['internal_api']} ({i.get('architecture')} kernels)"
        for i in threadpool_info()
        if i["user_api"] == "blas"
    }
    installed = {entry.name.lower(): entry.version for entry in distributions()}
    packages = [f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed]
    processor = names[0] if names else platform.processor()
    return (
        f"{processor}, {os.cpu_count()} cores, {', '.join(blas)}; "
        f"Python {platform.python_version()}, {', '.join(packages)}"
    )
