"""Validate the images, labels and groups that are passed to `fit` and `teach`."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from elmsight.core.annotation import Annotation
from elmsight.core.labels import Label
from elmsight.io.reading import ImageLike, to_image_list
from elmsight.recognition.cropping import Crops
from elmsight.recognition.samples import SampleTable, check_limits, resolve_sample_labels

Targets: TypeAlias = ArrayLike | Sequence[Sequence[Annotation]] | Sequence[Label | None] | None


@dataclass(frozen=True)
class TrainingSet:
    """Images that are not read yet, and a normalized label and a group for each sample.

    A sample is an image or, with `annotations`, each box of an image that is not ignored. The
    label None marks a background sample.
    """

    images: list[ImageLike]
    labels: list[Label | None]
    groups: list[object]
    annotations: list[list[Annotation]] | None = None

    @classmethod
    def from_arguments(
        cls,
        images: Iterable[ImageLike],
        labels: Targets,
        groups: ArrayLike | None,
        existing: SampleTable | None,
    ) -> Self:
        """Check the arguments, and that a model with the `existing` samples can take them."""
        if not (images := to_image_list(images)):
            raise ValueError("There are no images to learn from; pass at least one.")
        classes = [] if existing is None else existing.labels.tolist()
        sample_groups = _broadcast_column("groups", groups, len(images))
        if (annotations := _parse_annotations(labels, len(images))) is None:
            column = _broadcast_column("labels", labels, len(images))
            resolved = resolve_sample_labels(column, classes)
            if not classes and set(resolved) == {None}:
                raise ValueError(
                    "Every label is None, which marks background, and a model needs one class; "
                    "teach images with a label first."
                )
        else:
            lists = [[each.label for each in boxes if not each.ignore] for boxes in annotations]
            resolved = resolve_sample_labels([label for each in lists for label in each], classes)
            sample_groups = [g for g, each in zip(sample_groups, lists, strict=True) for _ in each]
            if not classes and not resolved:
                raise ValueError("No image has an annotation; a model needs at least one object.")
        n_existing = 0 if existing is None else len(existing.original_rows)
        check_limits(n_existing + len(resolved), len({*classes, *resolved} - {None}))
        return cls(images, resolved, sample_groups, annotations)

    def select_labeled(self) -> "TrainingSet":
        """Return the images that are not background."""
        is_labeled = [label is not None for label in self.labels]
        columns: list[list] = [self.images, self.labels, self.groups]
        return TrainingSet(*(list(compress(column, is_labeled)) for column in columns))

    def mark_empty_scenes(self) -> "TrainingSet":
        """Make each background image an empty scene, which a dense model searches for negatives."""
        if None not in self.labels:
            return self
        # SceneReader takes an image whose entry is None as a cut-out.
        annotations: list[Any] = [[] if label is None else None for label in self.labels]
        return replace(self.select_labeled(), images=self.images, annotations=annotations)

    def select_crops(self, crops: Crops) -> "TrainingSet":
        """Replace the images by their crops. Ambiguous images are skipped with a warning."""
        crops.check_detected()
        if crops.unclear:
            warnings.warn(" ".join(["Some images are skipped.", *crops.unclear]), stacklevel=3)
        crops.check_classes(np.array(["None" if each is None else each for each in self.labels]))
        labels, groups = [self.labels[i] for i in crops.kept], [self.groups[i] for i in crops.kept]
        return TrainingSet(crops.frames, labels, groups)


def _parse_annotations(targets: Any, count: int) -> list[list[Annotation]] | None:
    """Return one list per image, or None if `targets` are labels."""
    if isinstance(targets, str) or not np.iterable(targets):
        return None
    if count == 1 and all(isinstance(each, Annotation) for each in targets):
        return [list(targets)]
    for boxes in targets:
        if not isinstance(boxes, list | tuple) or not all(isinstance(b, Annotation) for b in boxes):
            rows = (each if isinstance(each, list | tuple) else [each] for each in targets)
            if any(isinstance(item, Annotation | tuple) for row in rows for item in row):
                raise ValueError(
                    f"Expected a list of Annotation(label, box) for each image, or [] for an empty "
                    f"scene, got {boxes!r}."
                )
            return None
    if len(lists := list(map(list, targets))) != count:
        raise ValueError(f"There are {count} images but {len(lists)} lists; give one per image.")
    return lists


def _broadcast_column(name: str, values: Any, count: int) -> list:
    column = np.asarray(values, object)
    if column.ndim == 0:
        return [column.item()] * count
    if len(column := column_or_1d(column)) != count:
        raise ValueError(f"There are {count} images but {len(column)} {name}; give one per image.")
    return column.tolist()
