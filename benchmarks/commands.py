"""Each command from a cold start, with the kernels cached. The baseline imports scikit-learn."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import (
    format_duration,
    get_data_path,
    print_heading,
    print_row,
    run_command,
    time_best,
)


def run():
    print_heading("Command", "Time")
    print_row(
        "(python -c 'import sklearn.base')",
        format_duration(time_best(subprocess.call, [sys.executable, "-c", "import sklearn.base"])),
    )
    train, test, orl = (
        get_data_path("hands/train"),
        get_data_path("hands/test"),
        get_data_path("orl"),
    )
    with tempfile.TemporaryDirectory() as directory:
        hands, faces, report = (
            Path(directory, name) for name in ("hands.elm", "orl.elm", "r.html")
        )
        for name, arguments in {
            "--help": ["--help"],
            "demo": ["demo"],
            "train, hands": ["train", train, "-o", hands],
            "train --faces, orl": ["train", orl, "-o", faces, "--faces"],
            "predict, one frame": ["predict", hands, min(test.glob("a/color*"))],
            "predict, 432 frames": ["predict", hands, test],
            "predict, one face": ["predict", faces, orl / "s1/1.pgm"],
            "predict --locate, a scene": [
                "predict",
                hands,
                get_data_path("scenes/table_1_5.png"),
                "--locate",
            ],
            "evaluate --report, hands": ["evaluate", hands, test, "--report", report],
            "info": ["info", hands],
            "teach, 18 frames": ["teach", hands, "a", test / "a"],
        }.items():
            print_row(name, format_duration(time_best(run_command, *arguments, repeats=2)))
        print_row("forget", format_duration(run_command("forget", hands, "a")[0]))
