"""Crop one region from each of many scenes or photos, and report those that give none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from elmsight.compute import thread_pool
from elmsight.compute.progress import track_progress
from elmsight.core.frame import Frame
from elmsight.core.region import Detections, Region, RegionFrame, find_most_central
from elmsight.detection.base import Detector
from elmsight.detection.selection import find_clearly_central, find_region_at
from elmsight.io.reading import ImageLike, to_frame

# Training needs a region that is unambiguous, while prediction uses the nearest.
RegionSelector = Literal["clearly central", "most central"] | tuple[int, int]


class RegionChoice(NamedTuple):
    """The regions of a frame, and the one that was taken."""

    frame: Frame
    regions: Detections[Region]
    taken: Region | None


@dataclass(frozen=True)
class Crops:
    """The crops of the images at the indices `kept`, and a message for each of the others."""

    frames: list[ImageLike]
    kept: list[int]
    empty: list[str]  # no region was detected
    unclear: list[str]  # regions were detected, but none was selected

    def check_classes(self, labels: np.ndarray) -> None:
        """Raise if a class of `labels`, which has one entry per image, has no crop."""
        if missing := np.setdiff1d(labels, labels[self.kept]).tolist():
            raise ValueError(
                f"No image of {', '.join(map(repr, missing))} is left; put the subject alone in "
                "the center, or give `elmsight teach --at` a point that `elmsight find` lists."
            )

    def check_detected(self) -> None:
        """Raise if any image has no region, naming all such images."""
        if self.empty:
            pronoun = "it" if len(self.empty) == 1 else "them"
            raise ValueError(" ".join([*self.empty, f"Retake or drop {pronoun}."]))


def crop_images(
    images: Sequence[ImageLike],
    detector: Detector,
    subject: str,
    where: RegionSelector,
    callback: Callable[[int, RegionChoice], None] | None = None,
) -> Crops:
    """Crop the `subject`, "object" or "face", at `where`. A region's own frame is used as it is."""

    def select_region(image: ImageLike) -> RegionChoice:
        frame = to_frame(image)
        if isinstance(frame, RegionFrame):
            whole = Region((0, 0, frame.shape[1], frame.shape[0]), frame)
            return RegionChoice(frame, Detections([whole]), whole)
        regions = detector.detect_regions(frame)
        if isinstance(where, tuple):
            return RegionChoice(frame, regions, find_region_at(regions, frame, *where))
        select = find_most_central if where == "most central" else find_clearly_central
        return RegionChoice(frame, regions, select(regions, frame))

    crops, choices = Crops([], [], [], []), thread_pool.map_ordered(select_region, images)
    for index, choice in enumerate(track_progress(choices, "Locating", len(images))):
        if callback:
            callback(index, choice)
        name, count = choice.frame.name, len(choice.regions)
        if len(images) > 1 and isinstance(images[index], Frame | np.ndarray):
            name += f" (number {index + 1})"
        if choice.taken:
            crops.frames.append(choice.taken.frame)
            crops.kept.append(index)
        elif not count:
            crops.empty.append(f"No {subject} was found in {name}: {choice.regions.reason}.")
        elif isinstance(where, tuple):
            crops.unclear.append(f"No {subject} is at {where[0]},{where[1]} in {name}.")
        else:
            crops.unclear.append(
                f"Of {count} {subject}s in {name}, none is clearly the central one."
            )
    return crops
