"""One call of `teach`: views of one class, in the form that the model and its directory take."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self
from uuid import uuid4

from PIL import Image

from elmsight.core.annotation import Annotation, compute_iou
from elmsight.core.frame import Box, Frame
from elmsight.core.labels import Label, parse_label
from elmsight.persistence.image_directory import get_sample_labels
from elmsight.persistence.sample_image import SampleImage, Scene
from elmsight.recognition.dense.scenes import compute_background_id
from elmsight.recognition.objects import ObjectRecognizer
from elmsight.recognition.recognizer import Recognizer
from elmsight.recognition.samples import compute_sample_id, format_sample_id

_SAME_OBJECT_IOU = 0.3


class View(NamedTuple):
    """An object's `crop` and, if a dense model may learn it, the `scene` with its `box`.

    `known_boxes` are of the objects that the model recognizes in the scene, which must not be
    learned as background. They are None until the scene has been searched.
    """

    crop: Frame
    scene: Frame | None = None
    box: Box | None = None
    known_boxes: Sequence[Box] | None = None


def is_same_object(box: Box, other_box: Box) -> bool:
    return compute_iou(box, other_box).item() >= _SAME_OBJECT_IOU


def list_class_ids(model: Recognizer, label: Label) -> list[str]:
    return [sample_id for sample_id, each in get_sample_labels(model).items() if each == label]


def is_dense(model: Recognizer) -> bool:
    return model.__sklearn_is_fitted__() and model.detector_ == "dense"


def takes_scenes(model: Recognizer) -> bool:
    """Whether `model` has a dense detector, or gets one if its first batch has scenes."""
    is_new = isinstance(model, ObjectRecognizer) and not model.__sklearn_is_fitted__()
    return is_dense(model) or (
        is_new and model.preset == "default" and model.detector != "tabletop"
    )


@dataclass(frozen=True)
class TrainingBatch:
    """Views of the class that the user typed as `label`, or of the background if that is None.

    Attributes
    ----------
    class_ids : sequence of str
        The samples that the class had when recording began, which identify it after a renaming.
    """

    label: str | None
    views: Sequence[View]
    empty_scene: Frame | None = None
    class_ids: Sequence[str] = ()
    is_recording: bool = False  # the views are one cross-validation group
    locate: bool = False

    def resolve_label(self, model: Recognizer) -> Label | None:
        if self.label is None:
            return None
        labels = get_sample_labels(model)
        counts = Counter(labels[sample_id] for sample_id in labels.keys() & self.class_ids)
        if counts and self.label not in map(str, counts):
            return counts.most_common(1)[0][0]
        return parse_label(self.label, {each for each in labels.values() if each is not None})

    def search_scenes(self, model: Recognizer) -> Self:
        """Return this batch with the `known_boxes` of every scene."""
        views = list(self.views)
        for index, view in enumerate(views):
            if view.scene and view.known_boxes is None and is_dense(model):
                boxes = [each.box for each in model.locate(view.scene) if each.label is not None]
                views[index] = view._replace(known_boxes=boxes)
        return replace(self, views=views)

    def teach_model(self, model: Recognizer, label: Label | None) -> Recognizer:
        """Add the views to `model`, in place."""
        labels, group = get_sample_labels(model), uuid4().hex if self.is_recording else None
        for sample_id, frame, _ in self._iter_samples(model):
            if (old_label := labels.get(sample_id, label)) != label:
                description = "background" if old_label is None else repr(old_label)
                raise ValueError(
                    f"the model already has {frame.name} as {description}; "
                    "move or delete that sample instead."
                )
        if label is None or not self._uses_scenes(model):
            return model.teach([view.crop for view in self.views], label, group, self.locate)
        scenes, annotation_lists = [], []
        for _, frame, scene in self._iter_samples(model, self.empty_scene):
            boxes = [scene.box, *scene.ignored_boxes] if scene and scene.box else []
            scenes.append(frame)
            annotation_lists.append(
                [Annotation(label, b, ignore=i > 0) for i, b in enumerate(boxes)]
            )
        return model.teach(scenes, annotation_lists, group)

    def encode_images(self, model: Recognizer) -> dict[str, SampleImage]:
        """Return the image of each sample that teaching `model` adds, by its ID."""
        group = time.strftime("%Y-%m-%d_%H%M%S")
        return {
            sample_id: SampleImage.from_frame(frame, group, scene)
            for sample_id, frame, scene in self._iter_samples(model, self.empty_scene)
        }

    def _uses_scenes(self, model: Recognizer) -> bool:
        return takes_scenes(model) and all(view.scene for view in self.views)

    def _iter_samples(
        self, model: Recognizer, empty_scene: Frame | None = None
    ) -> Iterator[tuple[str, Frame, Scene | None]]:
        """Yield the ID that `model` gives each sample, its image, and its annotations."""
        uses_scenes = self.label is not None and self._uses_scenes(model)
        for crop, frame, box, known_boxes in self.views:
            if uses_scenes and frame and box:
                other_boxes = [each for each in known_boxes or () if not is_same_object(each, box)]
                yield _describe_scene(frame, Scene(box, other_boxes))
            elif not is_dense(model):
                yield format_sample_id(compute_sample_id(crop)), crop, None
            elif self.label is None:
                yield _describe_scene(crop, Scene(None))
            else:  # a cut-out
                box = None if crop.mask is None else Image.fromarray(crop.mask).getbbox()
                yield _describe_scene(crop, Scene(box or (0, 0, crop.shape[1], crop.shape[0])))
        if uses_scenes and empty_scene:
            yield _describe_scene(empty_scene, Scene(None))


def _describe_scene(frame: Frame, scene: Scene) -> tuple[str, Frame, Scene]:
    color = Frame(frame.rgb, mask=frame.mask if scene.box else None, name=frame.name)
    if scene.box:
        sample_id = compute_sample_id(Frame(color.crop(scene.box).rgb))
    else:
        sample_id = compute_background_id(color)
    return format_sample_id(sample_id), color, scene
