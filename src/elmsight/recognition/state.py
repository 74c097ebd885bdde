"""The fitted state of a recognizer: its stored components and its sample table."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from elmsight.core.frame import Frame
from elmsight.core.labels import Label, find_class_index, resolve_labels
from elmsight.core.region import Detections, Region
from elmsight.detection.base import Detector
from elmsight.detection.dense.cells import CellExtractor
from elmsight.detection.dense.detector import DenseDetector, DenseSettings
from elmsight.features.base import FeatureExtractor
from elmsight.io.reading import ImageLike
from elmsight.recognition.dense.detection_table import DetectionTable
from elmsight.recognition.dense.scenes import SceneReader
from elmsight.recognition.head.head import Head, HeadTrainer
from elmsight.recognition.merging import match_features, merge_samples
from elmsight.recognition.pipeline import FeaturePipeline
from elmsight.recognition.samples import (
    Sample,
    SampleTable,
    check_limits,
    format_sample_id,
    is_among,
)
from elmsight.recognition.training_set import TrainingSet


@dataclass(frozen=True)
class Components:
    """What a preset builds, and no edit changes.

    Attributes
    ----------
    preset : str
        The preset's name, for information only.
    locates : bool
        Whether each image's central region is cropped before it is used.
    has_custom_features : bool
        Whether the extractor came from the recognizer's parameter `features`.
    dense : DenseSettings or None
        If set, each edit also fits a dense detector, which searches instead of `detector`.
    advice : str or None
        A note from a migration, which `elmsight info` shows.
    """

    preset: str
    locates: bool
    has_custom_features: bool
    detector: Detector
    pipeline: FeaturePipeline
    trainer: HeadTrainer
    advice: str | None = None
    dense: DenseSettings | None = None

    @property
    def extractor(self) -> FeatureExtractor:
        return self.pipeline.extractor

    def add_samples(
        self,
        state: "FittedState | None",
        data: TrainingSet,
        device: str,
        scheduler: str | None,
    ) -> "FittedState":
        """Return the state that has these images in addition to the samples of `state`."""
        existing, previous = (state.join_samples(), state.head) if state else (None, None)
        examples = state.examples if state else None
        if self.dense:
            reader = SceneReader(self.pipeline, device, self.dense.prefers_depth)
            data = data.mark_empty_scenes()
            parts, data, examples = reader.extract_scenes(data, existing, examples, scheduler)
            if existing is not None and not parts:  # only empty scenes
                return self.fit_state(existing, existing.y >= 0, examples, False, device, previous)
            new, infos = self.pipeline.build_table(parts, data, existing)
        elif data.annotations is None:
            new, infos = self.pipeline.extract_samples(data, existing, device, scheduler)
        else:
            raise ValueError(
                "This model has no dense detector, so it cannot learn from annotations; train a "
                "new one on annotated scenes, with detector='auto' or 'dense'."
            )
        samples, is_retained = merge_samples(existing, new, [info.name for info in infos])
        for modality in sorted(self.extractor.omitted_modalities):
            if any(modality in info.modalities for info in infos):
                warnings.warn(
                    f"The {modality} of these images is ignored, because the model's first images "
                    f"had none; to use {modality}, train a new model on images that all have it.",
                    stacklevel=3,
                )
        had_masks = new.is_masked.any() or (state is not None and state.samples.uses_masks)
        state = self.fit_state(samples, is_retained, examples, bool(had_masks), device, previous)
        return replace(state, sources=[(format_sample_id(info.id), info.name) for info in infos])

    def fit_state(
        self,
        samples: SampleTable,
        is_retained: np.ndarray,
        examples: DetectionTable | None,
        had_masks: bool,
        device: str,
        previous: Head | None,
    ) -> "FittedState":
        """Return the state of the retained rows. The `previous` head only saves time."""
        pipeline = self.pipeline
        samples = samples.normalize(pipeline.is_within_budget(samples, is_retained))
        samples, background = samples.split_background()
        if had_masks and (labels := sorted(samples.labels[~samples.has_masks].tolist())):
            others = f" and {len(labels) - 1} more" if len(labels) > 1 else ""
            warnings.warn(
                f"Masks are ignored for every class, because most samples of {labels[0]!r}{others} "
                "have none; to use masks, teach every class with them.",
                stacklevel=4,
            )
        arguments = samples, pipeline.blocks, pipeline.seed, device, previous
        if examples is None or self.dense is None:
            head = self.trainer.fit(*arguments, background=background)
            return FittedState(self, samples, head, background=background)
        examples = examples.remove_owners(np.empty(0, np.uint64))  # sorts, and drops repeats
        head = self.trainer.fit(*arguments, examples.negatives, background)
        detector = examples.fit_detector(samples, pipeline.seed)
        return FittedState(self, samples, head, examples, detector, background)


@dataclass(frozen=True)
class FittedState:
    """It is replaced as a whole, so a concurrent prediction never sees half an edit.

    `head`, and for a dense model `dense_detector`, are functions of `components` and of the set of
    samples, which own the rows of `samples`, of `examples` and of `background`, the samples that
    have the label None. `sources` has the sample ID and the name of each image or box that the last
    edit added; it is neither saved nor pickled.
    """

    components: Components
    samples: SampleTable
    head: Head
    examples: DetectionTable | None = None
    dense_detector: DenseDetector | None = None
    background: SampleTable | None = None
    sources: Sequence[tuple[str, str]] = field(default=(), repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"sources": ()}

    def join_samples(self) -> SampleTable:
        """Return one table of the labeled and the background samples, to edit or to search."""
        return self.samples.join_background(self.background)

    def detect_regions(self, frame: Frame) -> Detections[Region]:
        dense, settings = self.dense_detector, self.components.dense
        if not dense or not settings or (settings.prefers_depth and frame.depth is not None):
            return self.components.detector.detect_regions(frame)
        extractor = CellExtractor.from_extractor(self.components.extractor)
        return dense.detect_regions(frame, extractor, settings.min_regions)

    def list_samples(self) -> list[Sample]:
        ids = [] if self.examples is None else self.examples.background_ids.tolist()
        scenes = [Sample(format_sample_id(i), None, None) for i in ids]
        return self.samples.list_samples(self.background) + scenes

    def parse_ids(self, sample_ids: Iterable[str]) -> np.ndarray:
        """Convert IDs, all of which must exist, to the integers that the tables hold."""
        sample_ids = [sample_ids] if isinstance(sample_ids, str) else list(sample_ids)
        known = {sample.id for sample in self.list_samples()}
        if missing := [sample_id for sample_id in sample_ids if sample_id not in known]:
            raise ValueError(
                f"The model has no sample with the ID {missing[0]!r}; `samples_` lists the IDs."
            )
        return np.array([int(sample_id, 16) for sample_id in sample_ids], np.uint64)

    def remove_samples(self, ids: np.ndarray, device: str) -> "FittedState":
        """Refit from scratch: subtracting from cached sums would leave a trace of the rows."""
        samples, examples = self.join_samples(), self.examples and self.examples.remove_owners(ids)
        if not (is_retained := ~is_among(samples.ids, ids)).any():
            raise ValueError(
                "That would remove every sample, and a model needs one class; teach another first."
            )
        had_masks = self.samples.uses_masks
        return self.components.fit_state(samples, is_retained, examples, had_masks, device, None)

    def relabel_samples(self, ids: np.ndarray, label: Label | None, device: str) -> "FittedState":
        samples = self.join_samples()
        if not is_among(ids, samples.ids).all():
            raise ValueError("An empty scene has no box to label; teach it with an annotation.")
        samples = samples.relabel_rows(is_among(samples.ids, ids), label)
        check_limits(0, len(set(samples.labels[samples.y].tolist()) - {None}))
        arguments = self.examples, self.samples.uses_masks, device, self.head
        return self.components.fit_state(samples, samples.y >= 0, *arguments)

    def find_missing_labels(
        self, other: "FittedState", images: Sequence[ImageLike]
    ) -> list[Label | None]:
        """Return the label of each sample that `other`, which was fitted on `images`, lacks.

        A sample that was relabeled counts as missing if `other` has it under another label.
        """
        samples, rows = self.samples, self.samples.original_rows
        other_labels = {sample.id: sample.label for sample in other.list_samples()}
        is_matched = np.zeros(len(rows), bool)
        if samples.is_migrated.any() and self.components.extractor.get_transformer() is not None:
            data = TrainingSet(list(images), [0] * len(images), [None] * len(images))
            with suppress(ValueError):  # the images lack a modality, so none of them matches
                new, _ = self.components.pipeline.extract_samples(data, None, "cpu", None)
                is_matched = (match_features(samples, new) >= 0) & ~samples.is_relabeled[rows]
        missing: list[Label | None] = [
            None
            for each in self.list_samples()
            if each.label is None and other_labels.get(each.id, False) is not None
        ]
        for row in rows[~is_matched]:
            label = samples.labels[samples.y[row]].item()
            found = other_labels.get(format_sample_id(int(samples.ids[row])))
            if found is None or (samples.is_relabeled[row] and found != label):
                missing.append(label)
        return missing

    def rename_class(self, label: Label, new_label: Label) -> Self:
        """The head knows classes by index alone, so it is not refitted."""
        others = self.samples.labels.tolist()
        others.pop(index := find_class_index(others, label))
        (new_label,) = resolve_labels([new_label], others)
        if new_label in others:
            raise ValueError(
                f"The model already has a class {new_label!r}; choose another label, or merge the "
                "two with relabel_samples."
            )
        others.insert(index, new_label)
        return replace(self, samples=replace(self.samples, labels=np.array(others)))
