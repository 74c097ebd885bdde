"""Write a detector's evaluation as an HTML page that draws its misses and false positives."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from elmsight.evaluation.detection import DetectionEvaluation, ImageResult
from elmsight.evaluation.drawing import render_frame
from elmsight.evaluation.page import encode_data_url, make_name_formatter, write_page
from elmsight.io.reading import to_frame

# These limits keep a page to a few megabytes, whatever the data set.
MAX_THUMBNAILS = 48
MAX_BOXES_PER_OUTCOME = 20
_THUMBNAIL_PIXELS = 480


def write_detection_report(path: Path, title: str, evaluation: DetectionEvaluation) -> None:
    """Write the metrics of each class, and thumbnails of the images with the most errors."""
    threshold = evaluation.threshold

    def count_errors(result: ImageResult) -> int:
        false_count = sum(d.match_index is None for d in result.select_detections(threshold))
        return false_count + len(result.find_misses(threshold))

    failures = sorted(
        filter(count_errors, evaluation.image_results), key=count_errors, reverse=True
    )
    format_name = make_name_formatter(result.image for result in evaluation.image_results)
    write_page(
        path,
        "detection.html",
        title=title,
        evaluation=evaluation,
        classes=sorted(
            evaluation.class_metrics.items(),
            key=lambda item: (item[1].average_precision is None, item[1].average_precision),
        ),
        failure_count=len(failures),
        figures=[
            _build_figure(result, threshold, format_name) for result in failures[:MAX_THUMBNAILS]
        ],
        max_boxes=MAX_BOXES_PER_OUTCOME,
    )


def _build_figure(
    result: ImageResult, threshold: float, format_name: Callable[[str], str]
) -> dict[str, Any]:
    frame = to_frame(result.image)
    thumbnail = render_frame(frame)
    thumbnail.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    detections = result.select_detections(threshold)
    return {
        "thumbnail": encode_data_url(thumbnail, "jpeg"),
        "shape": frame.shape,
        "name": format_name(frame.name),
        "true_positives": [d for d in detections if d.match_index is not None],
        "false_positives": [d for d in detections if d.match_index is None],
        "misses": result.find_misses(threshold),
    }
