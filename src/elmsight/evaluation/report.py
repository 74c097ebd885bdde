"""Write the open-set evaluation of labeled images as an HTML page."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from elmsight.core.labels import format_label
from elmsight.evaluation.drawing import render_frame
from elmsight.evaluation.page import encode_data_url, make_name_formatter, write_page
from elmsight.evaluation.scoring import MAX_FALSE_ACCEPT_RATE, Evaluation
from elmsight.features.ldelm.pooling import PatchNetwork
from elmsight.io.reading import to_frame
from elmsight.recognition.recognizer import Recognizer

_MAX_THUMBNAILS = 48


def write_report(path: Path, title: str, model: Recognizer, result: Evaluation) -> None:
    """Write the rates, the confusion matrix, per-class rates, errors and rejections."""
    labels, indices = np.unique(np.r_[result.labels, result.predictions], return_inverse=True)
    true, predicted = indices.reshape(2, -1)
    is_accepted = result.confidence >= result.threshold
    matrix = np.zeros((len(labels), len(labels) + 1), int)  # the last column counts rejections
    np.add.at(matrix, (true, np.where(is_accepted, predicted, -1)), 1)
    unknown = set(true[result.is_unknown].tolist())
    classes = [_summarize_class(matrix, row, row in unknown) for row in np.unique(true).tolist()]
    errors = np.flatnonzero(is_accepted & (true != predicted))
    errors = errors[np.argsort(-result.confidence[errors], kind="stable")]
    rejections = np.flatnonzero(~is_accepted & ~result.is_unknown)
    rejections = rejections[np.argsort(result.confidence[rejections], kind="stable")]
    format_name = make_name_formatter(result.images)
    streams = getattr(model.features_, "streams_", {})
    write_page(
        path,
        "classification.html",
        title=title,
        summary=result.compute_summary(),
        rate_table=result.compute_rate_table(),
        max_false_accept_rate=MAX_FALSE_ACCEPT_RATE,
        labels=[format_label(label) for label in labels.tolist()],
        classes=classes,
        errors=_summarize_images(result, errors, format_name),
        rejections=_summarize_images(result, rejections, format_name),
        filters={
            name: encode_data_url(_render_filters(stream)) for name, stream in streams.items()
        },
    )


def _summarize_class(matrix: np.ndarray, row: int, is_unknown: bool) -> dict[str, Any]:
    """Return the nonzero cells and the rates of one row of the confusion matrix."""
    cells = {column: matrix[row, column] for column in np.flatnonzero(matrix[row]).tolist()}
    image_count, rejection_column = matrix[row].sum(), len(matrix)
    confusions = [cell for cell in cells.items() if cell[0] not in (row, rejection_column)]
    return {
        "row": row,
        "cells": cells,
        "is_unknown": is_unknown,
        "image_count": image_count,
        "correct_rate": 1 if is_unknown else matrix[row, row] / image_count,  # 1 sorts it last
        "error_rate": sum(count for _, count in confusions) / image_count,
        "rejection_rate": matrix[row, -1] / image_count,
        "confusions": sorted(confusions, key=lambda cell: -cell[1])[:3],
    }


def _summarize_images(
    result: Evaluation, indices: np.ndarray, format_name: Callable[[str], str]
) -> dict[str, object]:
    """Return the number of `indices`, and a thumbnail and a caption for the first of them."""
    figures = []
    for index in indices[:_MAX_THUMBNAILS]:
        frame = to_frame(result.images[index])
        image = render_frame(frame)
        image.thumbnail((128, 128))
        figures.append(
            {
                "thumbnail": encode_data_url(image),
                "name": format_name(frame.name),
                "label": format_label(result.labels[index]),
                "prediction": format_label(result.predictions[index]),
                "confidence": result.confidence[index],
            }
        )
    return {"count": len(indices), "figures": figures}


def _render_filters(stream: PatchNetwork) -> Image.Image:
    """Tile up to 4 x 16 first-layer filters, each normalized to full contrast."""
    size, filters = stream.layout.patch_size, stream.network.layers[0].weights.T
    columns = min(16, len(filters))
    rows = min(4, len(filters) // columns)
    filters = filters[: rows * columns].reshape(rows, columns, size, size, -1)[..., :3]
    filters = 0.5 + filters / (2 * np.abs(filters).max((2, 3, 4), keepdims=True) + 1e-12)
    padded = np.pad(filters, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=1)
    grid = padded.transpose(0, 2, 1, 3, 4).reshape(rows * (size + 1), columns * (size + 1), -1)
    return Image.fromarray((255 * grid.squeeze()).astype(np.uint8))
