"""From images to feature rows: augmentation, masking and extraction."""

import copy
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from numbers import Integral
from typing import NamedTuple, cast

import numpy as np

from elmsight.core.frame import Frame
from elmsight.core.labels import Label
from elmsight.features.augmentation import Augmenter
from elmsight.features.base import FeatureExtractor, LazyFrames
from elmsight.io.reading import ImageLike, to_frame
from elmsight.recognition.head.subsampling import compute_class_quota
from elmsight.recognition.samples import NO_GROUP, SampleTable, compute_sample_id
from elmsight.recognition.training_set import TrainingSet

MAX_AUGMENTED_IMAGES = 8192  # in one model; bounds the time and memory that augmentation adds
_STEP = 1 / 32_767  # augmented features lie in [-1, 1], and are stored as 16-bit multiples of this


class ImageInfo(NamedTuple):
    id: int
    name: str
    modalities: set[str]
    variants: list[tuple[int, bool]]  # each row's augmentation index, and whether it is masked


@dataclass(frozen=True)
class FeaturePipeline:
    """The augmenter and the extractor of a model. `fit` builds it, and later edits keep it.

    With an augmenter that preserves masks, an image is learned both without and with its mask. So a
    class is recognized by its appearance, never by whether its images had masks.

    Attributes
    ----------
    blocks : array of shape (n_blocks, 2)
        The start and stop columns of each feature block that the head uses.
    """

    augmenter: Augmenter | None
    extractor: FeatureExtractor
    blocks: np.ndarray
    seed: int

    @property
    def _pairs_masks(self) -> bool:
        return self.augmenter is not None and self.augmenter.preserves_masks

    def compute_augmentation_rates(self, class_sizes: np.ndarray) -> np.ndarray:
        """Return the mean number of augmented images per sample in each class.

        It is the augmenter's `count`, until the largest classes must share the budget equally.
        """
        count = self.augmenter.count if self.augmenter else 0
        quota = compute_class_quota(count * class_sizes, MAX_AUGMENTED_IMAGES)
        return np.minimum(count, quota / class_sizes.clip(1))

    def is_within_budget(self, samples: SampleTable, is_retained: np.ndarray) -> np.ndarray:
        """Narrow the row mask `is_retained` to the augmented images that fit the budget."""
        originals = samples.original_rows[is_retained[samples.original_rows]]
        sizes = np.bincount(samples.y[originals], minlength=len(samples.labels))
        counts = _round_rate(self.compute_augmentation_rates(sizes)[samples.y], samples.ids)
        return is_retained & ((samples.augmentation <= counts) | samples.is_migrated)

    def extract_samples(
        self,
        data: TrainingSet,
        existing: SampleTable | None,
        device: str,
        scheduler: str | None,
    ) -> tuple[SampleTable, list[ImageInfo]]:
        """Return the rows of images that are to join `existing`, and facts about each image."""
        if self.augmenter is None:
            extract = partial(self._extract_plain, device)
            parts = self.extractor.map_batches(extract, LazyFrames(data.images), device, scheduler)
        else:
            tasks = list(
                zip(data.images, self.plan_augmentation(data.labels, existing), strict=True)
            )
            extract_augmented = partial(self.extract_augmented, device)
            parts = self.extractor.map_batches(extract_augmented, tasks, device, scheduler)
        return self.build_table(parts, data, existing)

    def plan_augmentation(
        self, labels: list[Label | None], existing: SampleTable | None
    ) -> list[float]:
        """Return the mean number of augmented images to make for each of these new samples."""
        classes, y = _index_labels(labels, existing)
        sizes = np.bincount(y, minlength=len(classes))
        if existing is not None:  # a lower bound, since the images may be known already
            sizes[: len(existing.labels)] = sizes[: len(existing.labels)].clip(existing.class_sizes)
        return self.compute_augmentation_rates(sizes)[y].tolist()

    def build_table(
        self,
        parts: Iterable[tuple[np.ndarray, list[ImageInfo]]],
        data: TrainingSet,
        existing: SampleTable | None,
    ) -> tuple[SampleTable, list[ImageInfo]]:
        """Assemble the extracted batches of `data`."""
        classes, y = _index_labels(data.labels, existing)
        codes, info_lists = zip(*parts, strict=True)
        infos = [info for info_list in info_lists for info in info_list]

        index = np.repeat(np.arange(len(infos)), [len(info.variants) for info in infos])
        variants = np.array([variant for info in infos for variant in info.variants], np.int8)
        table = SampleTable(
            labels=np.array(classes),
            codes=np.concatenate(codes),
            step=1.0 if self.augmenter is None else _STEP,
            y=y[index],
            ids=np.array([info.id for info in infos], np.uint64)[index],
            order=index,
            groups=np.array(list(map(_encode_group, data.groups, data.labels)), np.int64)[index],
            is_relabeled=np.zeros(len(index), bool),
            is_migrated=np.zeros(len(index), bool),
            augmentation=variants[:, 0],
            is_masked=variants[:, 1] > 0,
        )
        return table, infos

    def extract_queries(
        self, use_masks: bool, device: str, frames: Sequence[Frame]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the features of a batch of frames to classify, and which of them were masked."""
        if self.augmenter is None:
            return self.extractor.extract_features(frames, device), np.zeros(len(frames), bool)
        frames = list(frames if use_masks else map(_remove_mask, frames))
        is_masked = np.array(list(map(_has_mask, frames)))
        return self.extractor.extract_features(frames, device), is_masked

    def _extract_plain(
        self, device: str, frames: Sequence[Frame]
    ) -> tuple[np.ndarray, list[ImageInfo]]:
        frames = list(frames) if self.extractor.is_thread_safe else frames
        infos = [_inspect_frame(frame, [(0, False)]) for frame in frames]
        return self.extractor.extract_features(frames, device), infos

    def encode_frames(self, frames: list[Frame], device: str) -> np.ndarray:
        """Return the features of `frames`, quantized to 16 bits."""
        if not frames:
            return np.empty((0, sum(self.extractor.blocks_.values())), np.int16)
        return np.rint(self.extractor.extract_features(frames, device) / _STEP).astype(np.int16)

    def extract_augmented(
        self, device: str, tasks: Sequence[tuple[ImageLike, float]]
    ) -> tuple[np.ndarray, list[ImageInfo]]:
        """Return the rows of some images, each given with its augmentation rate."""
        augmenter = cast(Augmenter, self.augmenter)
        codes, infos = [], []
        for image, rate in tasks:
            frame, inputs = to_frame(image), []
            info = _inspect_frame(frame, [])
            # Seeded by the ID, so that a sample's rows do not depend on when it is taught.
            augmented = augmenter.augment_frame(frame, np.random.default_rng([self.seed, info.id]))
            for index, variant in enumerate(
                [frame, *islice(augmented, int(_round_rate(rate, info.id)))]
            ):
                inputs.append(_remove_mask(variant))
                info.variants.append((index, False))
                if self._pairs_masks and _has_mask(variant):
                    inputs.append(variant)
                    info.variants.append((index, True))
            codes.append(self.encode_frames(inputs, device))
            infos.append(info)
        return np.vstack(codes), infos


def _index_labels(
    labels: list[Label | None], existing: SampleTable | None
) -> tuple[list, np.ndarray]:
    """Return the existing classes followed by the new ones, and each label's index in those."""
    known = [] if existing is None else existing.labels.tolist()
    indices = {label: index for index, label in enumerate(dict.fromkeys(known + labels))}
    return list(indices), np.array([indices[label] for label in labels], int)


def _round_rate(rate: float | np.ndarray, sample_id: int | np.ndarray) -> np.ndarray:
    """Round a rate up or down, with the ID's low bits as the random number."""
    return np.int64(rate + sample_id % 2**16 / 2**16)  # type: ignore[return-value]


def _inspect_frame(frame: Frame, variants: list[tuple[int, bool]]) -> ImageInfo:
    is_present = {"color": frame.has_color, "depth": frame.depth is not None}
    modalities = set(filter(is_present.get, is_present))
    return ImageInfo(compute_sample_id(frame), frame.name, modalities, variants)


def _encode_group(group: object, label: Label | None) -> int:
    """Return a group's code: a name's checksum in the low 32 bits, and its last number above.

    The name is taken relative to the label, so the code outlives a renaming and reveals no label.
    """
    if isinstance(group, Integral) and abs(int(group)) < 2**63:
        return int(group)
    name = "" if group is None else str(group).strip()
    if isinstance(label, str) and (name == label or not label.isdecimal()):
        name = re.sub(rf"(?i)(?<![a-z]){re.escape(label)}(?![a-z])", "", name)
    number = int(("0", *re.findall(r"[0-9]{1,9}", name))[-1])
    return number << 32 | zlib.crc32(name.encode(errors="replace")) if name else NO_GROUP


def _has_mask(frame: Frame) -> bool:
    return frame.mask is not None and bool(frame.mask.any())


def _remove_mask(frame: Frame) -> Frame:
    """Return `frame` without its mask, sharing its pixels."""
    if frame.mask is None:
        return frame
    unmasked = copy.copy(frame)
    unmasked.mask = None
    return unmasked
