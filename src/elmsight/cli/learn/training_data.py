"""Read the argument DATA: class directories, a CSV file, or annotated scenes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from elmsight.cli.cropping import crop_or_skip
from elmsight.cli.options import ReadOptions
from elmsight.cli.output import format_count
from elmsight.core.annotation import Annotation
from elmsight.core.labels import Label
from elmsight.core.region import RegionFrame
from elmsight.datasets.annotations.reader import has_annotations, read_annotations
from elmsight.datasets.directory import expand_recordings, make_dataset
from elmsight.datasets.label_table import list_labeled_images
from elmsight.io.reading import find_images
from elmsight.io.recordings.keyframes import select_keyframes
from elmsight.recognition.batch import get_max_side
from elmsight.recognition.recognizer import Recognizer


@dataclass(frozen=True)
class TrainingData:
    """The arguments of `fit` and `teach`. Each target is a label, or a list of `Annotation`."""

    images: list[Any]
    targets: list[Any]
    groups: list[str] | None  # None for annotated scenes

    @classmethod
    def from_path(cls, path: Path, read_options: ReadOptions, by_instance: bool = False) -> Self:
        """List the training split of `path`. Recordings are not opened yet."""
        camera = read_options.depth_unit, read_options.intrinsics
        if has_annotations(path):
            images, annotation_lists = read_annotations(path, "train", *camera)
            return cls(images.tolist(), annotation_lists, None)
        columns = list_labeled_images(path, "train", *camera, by_instance)
        return cls(*(column.tolist() for column in columns))

    @property
    def labels(self) -> list[Label | None]:
        """The label of each sample."""
        if self.groups is not None:
            return self.targets
        return [box.label for boxes in self.targets for box in boxes if not box.ignore]

    def map_labels(self, convert: Callable[[Any], Label | None]) -> Self:
        """Replace each label. Where `convert` gives None, an image is dropped and a box ignored."""
        if self.groups is not None:
            rows = zip(self.images, map(convert, self.targets), self.groups, strict=True)
            retained = (row for row in rows if row[1] is not None)
            return type(self)(*map(list, zip(*retained, strict=True)))

        def convert_box(box: Annotation) -> Annotation:
            label = convert(box.label)
            return replace(box, ignore=True) if label is None else replace(box, label=label)

        return replace(self, targets=[list(map(convert_box, boxes)) for boxes in self.targets])

    def prepare_images(
        self,
        model: Recognizer,
        read_options: ReadOptions,
        locate: bool,
        annotation_directory: Path | None,
    ) -> Self:
        """Replace recordings by their keyframes and, with `locate`, images by their crops."""
        if self.groups is None:
            return self
        dataset, topics = make_dataset(self.images, self.targets, self.groups), read_options.topics
        max_side = get_max_side(model, locate)
        files, y, groups = expand_recordings(dataset, select_keyframes, topics or (), max_side)
        if not locate:
            return type(self)(files.tolist(), y.tolist(), groups.tolist())
        crops = crop_or_skip(model, files, y, "clearly central", annotation_directory)
        return type(self)(crops.frames, y[crops.kept].tolist(), groups[crops.kept].tolist())

    def add_background(self, directory: Path, read_options: ReadOptions, locate: bool) -> Self:
        """Append the crops in `directory`, if it exists, with the label None."""
        if self.groups is None or not directory.is_dir():
            return self
        files = find_images(directory, read_options.depth_unit, read_options.intrinsics)
        images = [RegionFrame.from_frame(file.read()) for file in files] if locate else files
        groups = self.groups + [file.path.parent.name for file in files]
        return type(self)([*self.images, *images], self.targets + [None] * len(files), groups)

    def describe_samples(self, model: Recognizer, old_sample_ids: set[str]) -> str:
        """Count what `model` has just learned, given the IDs of its earlier samples."""
        if self.groups is not None:
            return describe_images(len(self.images), len(model.samples_) - len(old_sample_ids))
        new = [s for s in model.samples_ if s.label is not None and s.id not in old_sample_ids]
        objects = describe_images(len(self.labels), len(new), "object")
        return f"{objects} in {format_count(len(self.images), 'scene')}"


def describe_images(given_count: int, sample_count: int, noun: str = "image") -> str:
    repeats = given_count - sample_count
    note = f" ({format_count(repeats, 'duplicate')} counted once)" if repeats else ""
    return format_count(given_count, noun) + note
