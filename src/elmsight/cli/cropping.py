"""Crop one region from each uncropped image, and report the images that are skipped."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from elmsight.cli.output import format_count, print_message

if TYPE_CHECKING:
    import numpy as np

    from elmsight.io.images.frame_files import FrameFiles
    from elmsight.recognition.cropping import Crops, RegionChoice, RegionSelector
    from elmsight.recognition.recognizer import Recognizer


def crop_or_skip(
    model: "Recognizer",
    files: "Sequence[FrameFiles] | np.ndarray",
    labels: "np.ndarray",
    selector: "RegionSelector",
    annotation_directory: Path | None = None,
) -> "Crops":
    """List each image that gives no crop. Training needs a crop per class; evaluation needs one."""

    def annotate_image(index: int, choice: "RegionChoice") -> None:
        if annotation_directory:
            from elmsight.evaluation.drawing import annotate_choice, write_annotated_image

            annotations = annotate_choice(choice, str(labels[index]))
            write_annotated_image(annotation_directory, files[index], annotations)

    crops = model.cut_out(files, selector, annotate_image)
    for message in crops.empty + crops.unclear:
        print_message(message)
    if skipped_count := len(files) - len(crops.kept):
        print_message(f"Skipped {skipped_count} of {format_count(len(files), 'image')}.")
    if annotation_directory:
        written = format_count(len(files), "annotated image")
        print_message(f"Wrote {written} to {annotation_directory}.")
    if selector != "most central" or not crops.kept:
        crops.check_classes(labels)
    if crops.unclear and selector == "clearly central":
        print_message("To select one of several regions, use `elmsight teach --at X,Y`.")
    return crops
