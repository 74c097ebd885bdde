"""`teach --at`: follow one object through each recording, and select distinct views of it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from typer import BadParameter

from elmsight.cli.options import ReadOptions
from elmsight.cli.output import format_count, print_message
from elmsight.core.frame import Box, Frame
from elmsight.core.region import Detections, Region, crop_region
from elmsight.detection.selection import find_region_at
from elmsight.io.images.filenames import RECORDING_SUFFIXES, get_suffix
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.reading import find_images
from elmsight.io.recordings.decoded_frames import DecodedFrame
from elmsight.io.recordings.frame_store import FrameStore
from elmsight.io.recordings.keyframes import KeyframeSelector
from elmsight.io.recordings.recording import Recording
from elmsight.recognition.cropping import RegionChoice
from elmsight.recognition.faces import FaceRecognizer
from elmsight.recognition.recognizer import Recognizer
from elmsight.tracking.follower import Follower, find_overlapping_region
from elmsight.tracking.segmentation import grow_box

Target = tuple[int, int] | Box  # a pixel or a box


class View(NamedTuple):
    """The object's region of a whole frame, which `file.read()` returns."""

    file: FrameFiles
    region: Region
    group: str  # the recording or directory; empty for image files that were listed separately
    is_detected: bool  # the region is one of the model's detections, not only a followed box


def parse_target(text: str) -> Target:
    if not re.fullmatch(r"\d+,\d+(,\d+,\d+)?", re.sub(r"\s*,\s*", ",", text.strip())):
        expected = "X,Y such as 320,240, or LEFT,TOP,RIGHT,BOTTOM"
        raise BadParameter(f"expected {expected}, got {text!r}", param_hint="--at")
    x, y, *corner = map(int, text.split(","))
    return (x, y, corner[0], corner[1]) if corner else (x, y)


def is_sequence(path: Path) -> bool:
    """Return whether `path` is a directory, a video or a bag."""
    return os.path.isdir(path) or get_suffix(path.name) in RECORDING_SUFFIXES  # noqa: PTH112


def select_views(
    model: Recognizer, paths: list[Path], read_options: ReadOptions, target: Target
) -> Iterator[View]:
    """Yield keyframes of the object at `target` of each sequence's first frame.

    A video or a bag is one sequence, and so are the images of a directory. An image file that is
    listed separately is a sequence of one frame.
    """
    for path in dict.fromkeys(paths):
        entries = find_images(path, read_options.depth_unit, read_options.intrinsics)
        for entry in entries:
            if isinstance(entry, Recording):
                frames = entry.iter_frames(read_options.topics or ())
                yield from _follow_object(model, frames, target, str(entry))
        if files := [entry for entry in entries if not isinstance(entry, Recording)]:
            frames = (file.read() for file in files)
            yield from _follow_object(model, frames, target, str(path) if is_sequence(path) else "")


def annotate_views(views: list[View], label: str, directory: Path) -> None:
    """Write each view's frame to `directory`, with its region drawn."""
    from elmsight.evaluation.drawing import annotate_choice, write_annotated_image

    for file, region, *_ in views:
        choice = RegionChoice(file.read(), Detections([region]), region)
        write_annotated_image(directory, file, annotate_choice(choice, label))
    print_message(f"Wrote {format_count(len(views), 'annotated image')} to {directory}.")


def _follow_object(
    model: Recognizer, frames: Iterator[Frame], target: Target, group: str
) -> list[View]:
    """Return the distinct views up to the frame where the object is lost, and report that frame."""

    def store_view(_: Frame) -> View:
        assert region
        path = frame.name if frame.time is None else group
        file = DecodedFrame(path, time=frame.time, source=store.write_frame(frame))
        return View(file, region, group, is_detected)

    frame = next(frames)
    region: Region | None
    region, is_detected = _find_first_region(model, frame, target)
    follower, store, selector = Follower(frame, region), FrameStore(), KeyframeSelector(store_view)
    selector.add_frame(region.frame, selector.compute_thumbnail(region.frame))
    frame_count = 1
    for frame in frames:
        region = follower.update(frame, model.find(frame) if is_detected else None)
        if follower.lost_reason:
            print_message(
                f"The object was lost in {frame.name}, after {format_count(frame_count, 'frame')}: "
                f"{follower.lost_reason}. The later frames are not used."
            )
            return selector.keyframes
        frame_count += 1
        if region:
            selector.add_frame(region.frame, selector.compute_thumbnail(region.frame))
    if group:
        print_message(
            f"Followed the object through {format_count(frame_count, 'frame')} of {group}."
        )
    return selector.keyframes


def _find_first_region(model: Recognizer, frame: Frame, target: Target) -> tuple[Region, bool]:
    """Return the region at `target`, and whether it is a detection."""
    is_face, (height, width) = isinstance(model, FaceRecognizer), frame.shape
    has_detector = is_face or frame.depth is not None
    regions = model.find(frame) if has_detector else []
    option = f"--at {','.join(map(str, target))}"
    if len(target) == 2:
        region, box = find_region_at(regions, frame, *target), None
        if target[0] >= width or target[1] >= height:
            raise ValueError(f"{option} is outside {frame.name}, which is {width} x {height}.")
        if not has_detector and frame.rgb is not None:
            box = grow_box(frame.rgb, *target)
    else:
        box = crop_region(frame, target).box
        region = find_overlapping_region(regions, box)
    if region:
        return region, True
    if is_face:
        raise ValueError(f"No face matches {option} in {frame.name}; `elmsight find` lists them.")
    if box is None:
        problem = "is on no detected object" if has_detector else "has no clear outline"
        raise ValueError(
            f"{option} {problem} in {frame.name}; give the object's box in that frame, as "
            "--at LEFT,TOP,RIGHT,BOTTOM."
        )
    if box != target:
        print_message(f"The object of {option} has the box {','.join(map(str, box))}.")
    return crop_region(frame, box), False
