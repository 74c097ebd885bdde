"""Render frames as RGB images, with annotated regions."""

from collections.abc import Iterable, Iterator
from itertools import count, cycle
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import binary_erosion

from elmsight.core.frame import Frame
from elmsight.core.labels import format_label
from elmsight.core.region import Region
from elmsight.io.images.frame_files import FrameFiles
from elmsight.persistence import atomic
from elmsight.recognition.cropping import RegionChoice
from elmsight.recognition.results import Sighting

# Every color is dark enough for white text.
_GREEN, _ORANGE, _GRAY = "#00754a", "#b3541e", "#666666"
_PALETTE = (_GREEN, "#c2185b", "#1565c0", _ORANGE, "#6a1b9a", "#00838f", "#827717")
_MASK_ALPHA = 70  # of 255, inside the outline of a mask

Overlay = tuple[Region | Sighting, str, str]  # the region, its caption and its color


def render_frame(frame: Frame) -> Image.Image:
    """Return the color image, or else the depth map in grayscale with near pixels brighter."""
    if frame.rgb is not None:
        return Image.fromarray(frame.rgb)
    assert frame.depth is not None
    is_valid = frame.depth > 0
    near, far = np.percentile(frame.depth[is_valid], [2, 98]) if is_valid.any() else (0, 1)
    levels = np.interp(frame.depth, [near, far + 1e-6], [255, 40]) * is_valid
    return Image.fromarray(levels.astype(np.uint8)).convert("RGB")


def annotate_detections(detections: Iterable[Region | Sighting]) -> Iterator[Overlay]:
    """Caption each `Sighting` with its prediction, and each `Region` with its number from 1."""
    for number, detection, color in zip(count(1), detections, cycle(_PALETTE)):
        if isinstance(detection, Region):
            yield detection, str(number), color
        elif detection.label is None:
            yield detection, format_label(None), _ORANGE
        else:
            yield detection, f"{format_label(detection.label)} {detection.confidence:.2f}", _GREEN


def annotate_choice(choice: RegionChoice, label: str) -> Iterator[Overlay]:
    """Number the other regions in gray, then caption the selected one with `label` in green."""
    for number, region in enumerate(choice.regions, 1):
        if region is not choice.taken:
            yield region, str(number), _GRAY
    if choice.taken:
        yield choice.taken, label, _GREEN


def write_annotated_image(
    directory: Path, file: FrameFiles, annotations: Iterable[Overlay]
) -> Path:
    """Draw `annotations` on the frame, and write it to an unused file name in `directory`."""
    image, annotations = render_frame(file.read()), list(annotations)
    canvas, stroke = ImageDraw.Draw(image), max(max(image.size) // 320, 2)
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 4 + 4 * stroke)
    for region, _, color in annotations:
        left, top, right, bottom = region.box
        if region.mask is not None:
            mask = region.mask[top:bottom, left:right]
            alpha = np.where(binary_erosion(mask, iterations=stroke), _MASK_ALPHA, 255) * mask
            image.paste(color, region.box, Image.fromarray(alpha.astype(np.uint8)))
        line_width = stroke if region.mask is None else 1
        canvas.rectangle((left, top, right - 1, bottom - 1), outline=color, width=line_width)
    for region, caption, color in annotations:  # last, so that no box covers a caption
        origin = region.box[0], max(region.box[1] - 5 - 5 * stroke, 0)
        canvas.rectangle(canvas.textbbox(origin, caption, font), color, color)
        canvas.text(origin, caption, "white", font)

    directory.mkdir(parents=True, exist_ok=True)
    stem = file.path.stem if file.time is None else f"{file.path.stem}-{file.time:08.3f}s"
    paths = (directory / f"{stem}-located{f'-{n}' if n > 1 else ''}.png" for n in count(1))
    path = next(path for path in paths if not path.exists())
    with atomic.replace_atomically(path) as stream:
        image.save(stream, "PNG", compress_level=1)
    return path
