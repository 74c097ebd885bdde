"""Run the named benchmarks, or all of them, and print their tables as Markdown."""

import argparse
import subprocess
import sys
from importlib import import_module

NAMES = [
    "objects",
    "faces",
    "unknowns",
    "teaching",
    "label_issues",
    "speed",
    "threads",
    "pretrained",
    "finding",
    "face_photos",
    "detection",
    "tables",
    "unseen_tables",
    "peers",
    "cluster",
    "sweep",
    "commands",
    "video",
    "color",
    "live",
    "full_size",
    "paper",
    "gpu",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"unknown NAME {', '.join(unknown)}; expected one of {', '.join(NAMES)}")
    if len(names) > 1:  # one process each, to isolate their memory and thread pools
        sys.exit(max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names))

    from benchmarks.measure import Skip, describe_machine

    module = import_module(f"benchmarks.{names[0]}")
    print(f"\n## {names[0]}\n\n{module.__doc__}\n\n{describe_machine()}")
    try:
        module.run()
    except Skip as reason:
        print(f"\nSkipped: {reason}.")
