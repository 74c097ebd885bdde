"""The sample table: the features, label and group of everything that a model was taught."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from elmsight.core.frame import Frame
from elmsight.core.labels import Label, resolve_labels

MAX_SAMPLES = 65_536
MAX_CLASSES = 4096
NO_GROUP = np.iinfo(np.int64).min

_MIN_MASKED_FRACTION = 0.25  # of a class's rows; it is 0.5 if every sample has a mask


@dataclass(frozen=True)
class Sample:
    """One image that a model was taught.

    Attributes
    ----------
    id : str
        16 hexadecimal digits: a hash of the image's color, depth and mask pixels.
    label : str, int, or None for a background sample or an empty scene
    group : int or None
        The group that it was taught with: an integer as given, or a code for a name.
    """

    id: str
    label: Label | None
    group: int | None


def compute_sample_id(frame: Frame) -> int:
    """Hash the pixels of `frame` to 64 bits."""
    digest = hashlib.sha256()
    for plane in (frame.rgb, frame.depth, frame.mask):
        digest.update(b"None" if plane is None else repr(plane.shape).encode())
        digest.update(b"" if plane is None else np.ascontiguousarray(plane).data)
    return int.from_bytes(digest.digest()[:8])


def is_among(ids: np.ndarray, other_ids: np.ndarray) -> np.ndarray:
    """Return `np.isin` of sample IDs. Its default method overflows on them in NumPy 2.0."""
    return np.isin(ids, other_ids, kind="sort")


def check_limits(
    n_samples: int, n_classes: int, max_samples: int | None = None, max_classes: int = MAX_CLASSES
) -> None:
    limits = ("samples", n_samples, max_samples or MAX_SAMPLES), ("classes", n_classes, max_classes)
    for name, count, limit in limits:
        if count > limit:
            raise ValueError(
                f"The model would have {count} {name}, which exceeds the limit of {limit}; "
                "give fewer, or remove some from the model first."
            )


def resolve_sample_labels(labels: Sequence[object], classes: list[Label]) -> list[Label | None]:
    """Apply `resolve_labels` to all but None, which marks a background sample."""
    resolved = iter(resolve_labels([label for label in labels if label is not None], classes))
    return [None if label is None else next(resolved) for label in labels]


def format_sample_id(sample_id: int) -> str:
    return f"{sample_id:016x}"


@dataclass(frozen=True)
class SampleTable:
    """An immutable table with one feature row for each variant of each sample.

    A sample's variants are its image and its augmented images, each without and then with any mask.
    `normalize` sorts the rows by ID and numbers the classes by their lowest ID. So the arrays that
    the head reads depend neither on the order of teaching nor on the spelling of the labels.

    Attributes
    ----------
    labels : array of shape (n_classes,)
        Background samples have the label None. They share a table with the others only during an
        edit, from `join_background` to `split_background`.
    codes, step : array of shape (n_rows, n_features), float
        The features are ``step * codes``.
    y, ids, order, groups : arrays of shape (n_rows,)
        The sample's index into `labels`, its ID, its rank in teaching order, and its group's code.
    is_relabeled : bool array of shape (n_rows,)
        The label was corrected by `relabel_samples`, so retraining must not revert it.
    is_migrated : bool array of shape (n_rows,)
        The sample's pixels were not available, so its ID is a hash of its features.
    augmentation, is_masked : arrays of shape (n_rows,)
        0 for the image itself and from 1 for augmented ones; whether the mask was applied.
    original_rows : array of shape (n_samples,)
        Each sample's first row, which is neither augmented nor masked.
    sample_indices : array of shape (n_rows,)
        Each row's index into `original_rows`.
    class_order : array of shape (n_classes,)
        The permutation that sorts `labels`, without the background's.
    """

    labels: np.ndarray
    codes: np.ndarray
    step: float
    y: np.ndarray
    ids: np.ndarray
    order: np.ndarray
    groups: np.ndarray
    is_relabeled: np.ndarray
    is_migrated: np.ndarray
    augmentation: np.ndarray
    is_masked: np.ndarray
    original_rows: np.ndarray = field(init=False)
    sample_indices: np.ndarray = field(init=False)
    class_order: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        is_original = (self.augmentation == 0) & ~self.is_masked
        vars(self).update(
            original_rows=np.flatnonzero(is_original),
            sample_indices=np.cumsum(is_original) - 1,
            class_order=np.argsort(self.labels[self.is_labeled]),
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return self.codes.shape[1]

    @property
    def sorted_labels(self) -> np.ndarray:
        return self.labels[self.class_order]

    @property
    def class_sizes(self) -> np.ndarray:
        """The number of samples in each class."""
        return np.bincount(self.y[self.original_rows])

    @property
    def is_labeled(self) -> np.ndarray:
        """For each class, whether it is not the background."""
        return np.array([label is not None for label in self.labels.tolist()])

    @property
    def has_masks(self) -> np.ndarray:
        """For each class, whether it was taught with masks."""
        return np.bincount(self.y, self.is_masked) >= _MIN_MASKED_FRACTION * np.bincount(self.y)

    @property
    def uses_masks(self) -> bool:
        """Masks count only if every class has them, or their presence would reveal the class."""
        return bool(self.has_masks[self.is_labeled].all())

    def get_features(self, rows: np.ndarray | slice, columns: slice = slice(None)) -> np.ndarray:
        return np.multiply(self.codes[rows, columns], self.step, dtype=np.float32)

    def get_masked_rows(self, original_rows: np.ndarray) -> np.ndarray:
        """Each original row's masked variant, or the row itself if the sample has no mask."""
        following = np.minimum(original_rows + 1, len(self) - 1)
        is_variant = self.is_masked[following] & (self.augmentation[following] == 0)
        return np.where(is_variant, following, original_rows)

    def list_samples(self, background: Self | None = None) -> list[Sample]:
        """The samples, with those of `background`, in teaching order."""
        entries: list[tuple] = []
        for table in filter(None, (self, background)):
            rows = table.original_rows
            columns = (
                table.order[rows],
                table.ids[rows],
                table.labels[table.y[rows]],
                table.groups[rows],
            )
            entries += zip(*(column.tolist() for column in columns), strict=True)
        return [
            Sample(format_sample_id(sample_id), label, None if group == NO_GROUP else group)
            for _, sample_id, label, group in sorted(entries)
        ]

    def concatenate(self, other: Self) -> Self:
        """Append the rows of `other`, whose `labels` must extend this table's."""
        other = replace(other, order=other.order + self.order.max() + 1)
        columns = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _COLUMNS}
        return replace(other, **columns)  # type: ignore[arg-type]

    def join_background(self, background: Self | None) -> Self:
        """Append the rows of `background` as the class None. Needs `normalize`."""
        if background is None:
            return self
        labels, y = np.array([*self.labels.tolist(), None]), background.y + len(self.labels)
        joined = self.concatenate(replace(background, labels=labels, y=y))
        return replace(joined, order=np.r_[self.order, background.order])

    def split_background(self) -> tuple[Self, Self | None]:
        """Return the tables of the labeled samples and of the background samples, if any."""
        is_background = ~self.is_labeled[self.y]
        if is_background.all():
            raise ValueError(
                "That would leave only background samples, and a model needs one class; teach "
                "images with a label first."
            )
        if not is_background.any():
            return self, None
        return self.select_rows(~is_background), self.select_rows(is_background)

    def append_negatives(self, codes: np.ndarray) -> Self:
        """Append rows of one more class, which belong to no sample. Only a solver may see them."""
        columns = {name: np.zeros(len(codes), getattr(self, name).dtype) for name in _COLUMNS}
        columns |= {"codes": codes, "y": columns["y"] + len(self.labels)}
        columns["augmentation"] += 1
        labels = np.arange(len(self.labels) + 1)
        return self.concatenate(replace(self, labels=labels, **columns))  # type: ignore[arg-type]

    def normalize(self, is_retained: np.ndarray) -> Self:
        """Return the rows of the mask `is_retained` in canonical order, without empty classes."""
        rows = np.lexsort((self.is_masked, self.augmentation, self.ids))
        table = self.select_rows(rows[is_retained[rows]])
        return replace(table, order=np.unique(table.order, return_inverse=True)[1])

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return these rows, with their classes numbered in order of appearance."""
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        classes, first_rows, y = np.unique(columns["y"], return_index=True, return_inverse=True)
        by_lowest_id = np.argsort(first_rows)
        columns["y"] = np.argsort(by_lowest_id)[y]
        # Through a list, so that the string width is not that of a removed label.
        labels = np.array(self.labels[classes[by_lowest_id]].tolist())
        return replace(self, labels=labels, **columns)

    def relabel_rows(self, is_selected: np.ndarray, label: Label | None) -> Self:
        """Move the selected rows to the class `label`, which may be new. Needs `normalize`."""
        classes = [each for each in self.labels.tolist() if each is not None]
        (label,) = resolve_sample_labels([label], classes)
        labels = list(dict.fromkeys([*self.labels.tolist(), label]))
        y = np.where(is_selected, labels.index(label), self.y)
        is_relabeled = self.is_relabeled | (y != self.y)
        return replace(self, labels=np.array(labels), y=y, is_relabeled=is_relabeled)


_COLUMNS = [f.name for f in fields(SampleTable) if f.init and f.name not in ("labels", "step")]
