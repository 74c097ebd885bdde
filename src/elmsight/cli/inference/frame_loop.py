"""Print the results of many frames, so that a failed one does not stop the others."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from elmsight.cli.output import print_error, print_message, show_progress

if TYPE_CHECKING:
    from elmsight.io.images.frame_files import FrameFiles


def process_batches(
    batches: Iterable[list["FrameFiles"]],
    process_batch: Callable[[list["FrameFiles"]], Iterable],
    print_results: Callable[["FrameFiles", Any], None],
    annotation_directory: Path | None,
) -> None:
    """`process_batch` yields the results or the exception of each frame; one gives status 1."""
    from elmsight.core.region import Detections

    pairs = (pair for batch in batches for pair in zip(batch, process_batch(batch), strict=True))
    errors: set[str] = set()
    with show_progress():
        for file, results in pairs:
            name = format_name(file)
            if isinstance(results, Exception):
                # Print once an error that all files share (a bad option), or all frames of a video.
                if (message := str(results).replace(name, str(file))) not in errors:
                    print_error(results)
                errors.add(message)
                continue
            print_results(file, results)
            if isinstance(results, Detections) and not results:
                print_message(f"Nothing was found in {name}: {results.reason}.")
            if annotation_directory:
                from elmsight.evaluation.drawing import annotate_detections, write_annotated_image

                annotations = annotate_detections(results)
                path = write_annotated_image(annotation_directory, file, annotations)
                print_message(f"Wrote {path}.")
    if errors:
        raise Exit(1)


def format_name(file: "FrameFiles") -> str:
    from elmsight.core.frame import format_frame_name

    return format_frame_name(str(file), file.time)


def print_json_line(file: "FrameFiles", fields: dict[str, object]) -> None:
    time_field = {} if file.time is None else {"time": round(file.time, 6)}
    print(json.dumps({"path": str(file), **time_field, **fields}))
