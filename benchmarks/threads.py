"""Throughput by thread count, and the fraction of the time for which the GIL is held."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

import elmsight as es
from benchmarks import tasks
from benchmarks.measure import (
    format_duration,
    load_frames,
    load_table,
    print_heading,
    print_row,
    time_best,
)

SAMPLE_RATE_HZ, PROFILE_SECONDS = 400, 5
THREAD_COUNTS = [2**power for power in range(os.cpu_count().bit_length())]
MAX_THREADS = THREAD_COUNTS[-1]
COLUMNS = [f"{count} thread{'s' * (count > 1)}" for count in THREAD_COUNTS]


def generate_workloads():
    """Yield each workload's name, its prediction function and its images."""
    (split,), (faces, people, _) = tasks.load_task("hands"), load_frames("orl")
    yield "Objects", split.fit(0).predict, list(split.test) * 3
    model = es.FaceRecognizer(random_state=0).fit(faces[::2], people[::2])
    yield "Faces", model.predict, list(faces) * 20
    yield "Faces, as arrays", model.predict, [face.grey for face in faces] * 20


def measure_gil_fraction(function, images, thread_count):
    """Sample the GIL with py-spy while this process repeats the call."""
    executable = shutil.which("py-spy") or Path(sys.executable).with_name("py-spy")
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(thread_count):
        command = [executable, "record", "--gil", "--nonblocking", "-o", f"{directory}/profile"]
        command += ["-r", SAMPLE_RATE_HZ, "-d", PROFILE_SECONDS, "-p", os.getpid()]
        with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                function(images)
            report = process.stdout.read()
    # An error is a stack that changed during the read, which only happens under the GIL.
    samples, errors = map(int, re.search(r"Samples: (\d+) Errors: (\d+)", report).groups())
    return (samples + errors) / (SAMPLE_RATE_HZ * PROFILE_SECONDS)


def time_by_thread_count(function, *arguments, repeats):
    """Return the best time for each thread count, over two interleaved rounds."""

    def time_call(thread_count):
        with threadpool_limits(thread_count):
            return time_best(function, *arguments, repeats=repeats)

    rounds = [[time_call(count) for count in THREAD_COUNTS] for _ in range(2)]
    return list(map(min, *rounds))


def run():
    benchmark_images()
    benchmark_tables()


def benchmark_images():
    print_heading("Images per second", *COLUMNS, "Speedup", f"GIL held, on 1; on {MAX_THREADS}")
    for name, function, images in generate_workloads():
        times = time_by_thread_count(function, images, repeats=2)
        rates = (f"{len(images) / seconds:,.0f}" for seconds in times)
        fractions = (f"{measure_gil_fraction(function, images, n):.1%}" for n in (1, MAX_THREADS))
        print_row(name, *rates, f"{times[0] / times[-1]:.2f}x", "; ".join(fractions))


def benchmark_tables():
    print_heading("ELMClassifier()", *COLUMNS, "Speedup")
    for name in ("letter", "mnist"):
        X, y, X_test, _ = load_table(name)
        model = es.ELMClassifier(random_state=0)
        for method, arguments in ((model.fit, (X, y)), (model.predict, (X_test,))):
            times = time_by_thread_count(method, *arguments, repeats=1)
            speedup = f"{times[0] / times[-1]:.2f}x"
            print_row(f"{name}: {method.__name__}", *map(format_duration, times), speedup)
