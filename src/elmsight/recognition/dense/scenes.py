"""From annotated scenes or cut-outs to samples, and to the examples of the dense detector."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, islice
from typing import NamedTuple, cast

import numpy as np
from PIL import Image

from elmsight.compute import thread_pool
from elmsight.core.annotation import Annotation
from elmsight.core.frame import Frame
from elmsight.detection.dense.backgrounds import generate_backgrounds
from elmsight.detection.dense.cells import IMAGE_SIDE, CellExtractor, get_color
from elmsight.detection.dense.compositing import CompositeAugmenter, ObjectFrame
from elmsight.detection.dense.examples import Examples, sample_background, sample_object
from elmsight.io.reading import ImageLike, to_frame
from elmsight.recognition.dense.detection_table import DetectionTable
from elmsight.recognition.dense.object_crops import crop_objects, wrap_cut_out
from elmsight.recognition.pipeline import FeaturePipeline, ImageInfo
from elmsight.recognition.samples import SampleTable, check_limits, compute_sample_id
from elmsight.recognition.training_set import TrainingSet

_Part = tuple[np.ndarray, list[ImageInfo]]  # an object's rows
_Task = tuple[ImageLike, list[Annotation] | None, list[float]]  # with its augmentation rates

_MAX_SAMPLES, _MAX_CLASSES = 8192, 256  # a sample stores about 250 KB, and every edit reads them
_WINDOWS_PER_SCENE, _WINDOWS_PER_EMPTY_SCENE, _WINDOWS_PER_MOSAIC = 128, 1024, 140
_N_MOSAICS = 16  # of six generated backgrounds each
_CUT_OUT_SCENE_SIDE = 640  # pixels; a cut-out is taken to be from an image of this size
_MIN_OBJECT_SIDE, _MIN_OBJECT_WIDTH = 8, 2  # searched pixels: mean of both sides; the shorter
_MAX_REFERENCES = 8  # empty scenes that are compared with each annotated one


class _Extracted(NamedTuple):
    parts: list[_Part]
    errors: list[str | None]  # for each object, why it has no part
    tables: list[DetectionTable]


@dataclass(frozen=True)
class SceneReader:
    """Extracts what a dense model stores of each image, reading the image once."""

    pipeline: FeaturePipeline
    device: str
    needs_boxes: bool  # the model learned from scenes, so a whole image is not one object

    @property
    def _augmenter(self) -> CompositeAugmenter:
        return cast(CompositeAugmenter, self.pipeline.augmenter)

    @property
    def _cells(self) -> CellExtractor:
        return CellExtractor.from_extractor(self.pipeline.extractor)

    def extract_scenes(
        self,
        data: TrainingSet,
        existing: SampleTable | None,
        examples: DetectionTable | None,
        scheduler: str | None,
    ) -> tuple[list[_Part], TrainingSet, DetectionTable]:
        """Return the new objects' rows and labels, and `examples` with the new ones appended."""
        tasks: list[_Task] = []
        references: list[np.ndarray] = []
        n_empty = (data.annotations or []).count([])
        n_empty += len(examples.background_ids) if examples else 0
        old_labels = [] if existing is None else existing.labels[existing.y[existing.original_rows]]
        labels = [*old_labels, *data.labels]
        check_limits(len(labels) + n_empty, len(set(labels)), _MAX_SAMPLES, _MAX_CLASSES)
        rates = iter(self.pipeline.plan_augmentation(data.labels, existing))
        for index, image in enumerate(data.images):
            annotations = None if data.annotations is None else data.annotations[index]
            count = 1 if annotations is None else sum(not each.ignore for each in annotations)
            tasks.append((image, annotations, list(islice(rates, count))))
            if annotations == [] and len(references) < _MAX_REFERENCES:
                references.append(get_color(to_frame(image)))
        extract = partial(self._extract_scenes, references)
        map_batches = self.pipeline.extractor.map_batches
        # Scenes differ much in their number of objects, so each is a batch of its own.
        batches = list(map_batches(extract, tasks, self.device, scheduler, file_batch_size=1))
        tables = [examples] if examples else self._extract_mosaics()
        parts, errors, new_tables = (list(chain(*each)) for each in zip(*batches, strict=True))
        if skipped := list(filter(None, errors)):
            message = f"{skipped[0]}; move closer, or crop the image"
            if not parts:
                raise ValueError(f"{message}.")
            warnings.warn(f"{message}. Boxes skipped as too small: {len(skipped)}.", stacklevel=4)
        is_retained = [not error for error in errors]
        labels = list(compress(data.labels, is_retained))
        retained = replace(data, labels=labels, groups=list(compress(data.groups, is_retained)))
        return parts, retained, DetectionTable.from_tables(tables + new_tables)

    def _extract_scenes(self, references: list[np.ndarray], tasks: Sequence[_Task]) -> _Extracted:
        extracted = _Extracted([], [], [])
        for image, annotations, rates in tasks:
            frame = to_frame(image)
            scene, scale = Image.fromarray(get_color(frame)), IMAGE_SIDE / max(frame.shape)
            if annotations == []:
                extracted.tables.append(self._extract_empty_scene(frame, scene))
                continue
            if annotations:
                objects = crop_objects(frame, scene, annotations, references)
            elif self.needs_boxes and frame.mask is None and not frame._is_crop:
                raise ValueError(
                    f"This model learns from scenes, and {frame.name} has no box or mask; give "
                    "an Annotation, --at LEFT,TOP,RIGHT,BOTTOM, or in the HTTP API a `box`."
                )
            else:
                objects, scale = [wrap_cut_out(frame)], min(scale, IMAGE_SIDE / _CUT_OUT_SCENE_SIDE)
            for crop, rate in zip(objects, rates, strict=True):
                extracted.errors.append(error := _check_size(crop, scale))
                if not error:
                    part = self.pipeline.extract_augmented(self.device, [(crop, rate)])
                    extracted.parts.append(part)
                    table = self._extract_object(crop, part[1][0].id, scale, len(objects))
                    extracted.tables.append(table)
        return extracted

    def _extract_object(
        self, crop: ObjectFrame, owner: int, scale: float, n_objects: int
    ) -> DetectionTable:
        rng, cells = np.random.default_rng([self.pipeline.seed, owner, 1]), self._cells
        parts = [sample_object(crop, scale * crop.side, self._augmenter, cells, rng)]
        if crop.other_boxes is not None:  # each object owns a part of its scene's background
            boxes, count = np.vstack([crop.box, crop.other_boxes]), _WINDOWS_PER_SCENE / n_objects
            parts.append(sample_background(crop.scene, boxes, math.ceil(count), cells, rng))
        return self._build_table(owner, (crop.shape[1] * scale, crop.shape[0] * scale), parts)

    def _extract_empty_scene(self, frame: Frame, scene: Image.Image) -> DetectionTable:
        owner, count = compute_background_id(frame), _WINDOWS_PER_EMPTY_SCENE
        rng = np.random.default_rng([self.pipeline.seed, owner])
        examples = sample_background(scene, np.empty((0, 4)), count, self._cells, rng)
        # The image may be the crop of a false box, so the head also learns it as a whole.
        whole = wrap_cut_out(Frame(frame.rgb))
        examples.negative_crops.extend([whole, *self._augmenter.augment_frame(whole, rng)])
        return self._build_table(owner, (0, 0), [examples])

    def _extract_mosaics(self) -> list[DetectionTable]:
        """Negatives from generated backgrounds, for a model with few or no scenes."""
        count = network.canvas_count if (network := self._cells.network) else _N_MOSAICS
        return list(thread_pool.map_ordered(self._extract_mosaic, range(count)))

    def _extract_mosaic(self, index: int) -> DetectionTable:
        tiles = list(map(np.asarray, generate_backgrounds(self.pipeline.seed)[6 * index :][:6]))
        scene = Image.fromarray(np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])]))
        rng = np.random.default_rng([self.pipeline.seed, index])
        examples = sample_background(scene, np.empty((0, 4)), _WINDOWS_PER_MOSAIC, self._cells, rng)
        return self._build_table(index, (0, 0), [examples])

    def _build_table(
        self, owner: int, size: tuple[float, float], parts: list[Examples]
    ) -> DetectionTable:
        *columns, crop_lists = zip(*parts, strict=True)
        examples = Examples._make([*map(np.concatenate, columns), list(chain(*crop_lists))])
        negatives = self.pipeline.encode_frames(examples.negative_crops, self.device)
        counts = np.array([[len(examples.cells), len(examples.windows), len(negatives)]])
        ids, sizes = np.array([owner], np.uint64), np.array([size], float)
        return DetectionTable(ids, sizes, counts, *examples[:-1], negatives)


def compute_background_id(frame: Frame) -> int:
    """Return an empty scene's sample ID, which differs from that of the same image as an object."""
    return compute_sample_id(Frame(frame.rgb)) ^ 1


def _check_size(crop: ObjectFrame, scale: float) -> str | None:
    """Return an error message if the object is too small to be found at this `scale`."""
    if scale * crop.side >= _MIN_OBJECT_SIDE and scale * min(crop.shape) >= _MIN_OBJECT_WIDTH:
        return None
    side = _MIN_OBJECT_SIDE / scale
    return f"The object of {crop.name} is too small: it needs about {side:.0f} pixels a side"
