"""The edits that the page and the API make to a model file. Each is saved immediately."""

import copy
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from fastapi import HTTPException
from sklearn.base import clone

from elmsight.core.labels import Label, parse_label
from elmsight.persistence import atomic
from elmsight.persistence.image_directory import get_sample_labels
from elmsight.persistence.model_store import ModelStore
from elmsight.persistence.sample_image import SampleImage
from elmsight.recognition.recognizer import Recognizer
from elmsight.recognition.results import check_threshold
from elmsight.server.training_batch import TrainingBatch, is_dense, list_class_ids

MAX_UNDO_STEPS = 5  # each step holds a whole model in memory

Direction = Literal["undo", "redo"]
_Images = Mapping[str, SampleImage]


class _Step(NamedTuple):
    """The model on the other side of an edit, and the images that only that model has."""

    description: str
    model: Recognizer
    images: _Images


def count_views(model: Recognizer) -> dict[Label, int]:
    """Return the number of stored views per class; empty if `model` is not fitted."""
    if not model.__sklearn_is_fitted__():
        return {}
    return dict(zip(model.classes_.tolist(), model.n_stored_.tolist(), strict=True))


class Editor:
    """Edits a copy of the model, so that inference can use the saved model concurrently.

    An edit that is given a `revision` is refused unless that is the current one. A removed sample's
    image is deleted at once, and only the history in memory can restore it.
    """

    def __init__(
        self, path: Path, device: str, new_model: Recognizer, keeps_images: bool = True
    ) -> None:
        if not atomic.has_content(path):  # an existing model may be served read-only
            atomic.check_writable(path)
        self.file_name, self.keeps_images = path.name, keeps_images
        self.is_preparing = False  # the server is still loading the compiled kernels
        self._store = ModelStore(path, device, new_model)
        self.images = self._store.images
        self.image_notice: str | None = None  # about the images of an earlier model
        self._history = {name: deque[_Step]((), MAX_UNDO_STEPS) for name in ("undo", "redo")}
        self._last_written = self.model  # the history is valid only for this model
        self._reconciled_model: Recognizer | None = None
        self._revision, self._revision_state, self._revision_lock = 0, None, threading.Lock()
        self.reconcile_images()

    @property
    def model(self) -> Recognizer:
        return self._store.get_model()

    def get_snapshot(self) -> tuple[Recognizer, int]:
        """Return the model and its revision, which rises whenever its samples may have changed."""
        with self._revision_lock:
            model = self.model
            if (state := vars(model).get("_state")) is not self._revision_state:
                self._revision, self._revision_state = self._revision + 1, state
            return model, self._revision

    def describe_step(self, direction: Direction) -> str | None:
        """Name the edit that `restore_step` affects. An external change invalidates the history."""
        steps = list(self._history[direction])
        return steps[-1].description if steps and self.model is self._last_written else None

    def reconcile_images(self) -> None:
        """Apply a crash's or another program's changes to the images, if the model is writable."""
        if self.model is not self._reconciled_model and self.images.path.exists():
            self._reconciled_model = self.model
            with suppress(PermissionError), self._store.lock_file() as model:  # which does it
                self.image_notice = self.images.describe_unused_images(model)

    def teach(self, batch: TrainingBatch, revision: int | None = None) -> None:
        with self._lock_model(revision) as model:
            label, batch = batch.resolve_label(model), batch.search_scenes(model)
            images = batch.encode_images(model) if self.keeps_images else {}
            description = "marking background" if label is None else f"teaching {label}"
            self._save_edit(description, batch.teach_model(copy.copy(model), label), images)

    def forget(self, label: str, revision: int | None = None) -> None:
        with self._lock_model(revision) as model:
            ids = list_class_ids(model, _find_class(model, label))
            self._save_edit(f"forgetting {label}", _remove_samples(model, ids))

    def rename(self, label: str, new_label: str, merge: bool, revision: int | None = None) -> None:
        with self._lock_model(revision) as model:
            old_label, classes = _find_class(model, label), count_views(model)
            target = parse_label(new_label, classes, replaced=old_label)
            if target == old_label or target not in classes:
                self._save_edit(f"renaming {label}", copy.copy(model).rename(old_label, target))
            elif merge:
                merged = copy.copy(model).relabel_samples(list_class_ids(model, old_label), target)
                self._save_edit(f"merging {label} into {target}", merged)
            else:
                raise ValueError(
                    f"The model already has a class {target!r}; merge the two instead."
                )

    def remove_samples(self, ids: Sequence[str], revision: int | None = None) -> None:
        with self._lock_model(revision) as model:
            self._save_edit(
                f"deleting {_describe_samples(model, ids)}", _remove_samples(model, ids)
            )

    def relabel_samples(
        self, ids: Sequence[str], label: str | None, revision: int | None = None
    ) -> None:
        with self._lock_model(revision) as model:
            target = None if label is None else parse_label(label, count_views(model))
            description = f"moving {_describe_samples(model, ids)} to {label or 'background'}"
            self._save_edit(description, copy.copy(model).relabel_samples(ids, target))

    def set_threshold(self, threshold: float, revision: int | None = None) -> None:
        """Not recorded in the history, since the slider can simply be moved back."""
        with self._lock_model(revision) as model:
            self._save_model(copy.copy(model).set_params(threshold=check_threshold(threshold)), {})

    def restore_step(self, direction: Direction, revision: int | None = None) -> None:
        """Undo the last edit, or redo the last one that was undone."""
        with self._lock_model(revision) as model:
            if not (steps := self._history[direction]):
                raise ValueError(
                    f"There is nothing to {direction}, or another program changed the model."
                )
            step = steps[-1]
            restored = copy.copy(step.model).set_params(threshold=model.threshold)
            inverse = _Step(step.description, model, self._save_model(restored, step.images))
            steps.pop()
            self._history["redo" if direction == "undo" else "undo"].append(inverse)

    @contextmanager
    def _lock_model(self, revision: int | None) -> Iterator[Recognizer]:
        """Yield the current model. Afterward, the images match whichever model is saved."""
        with self._store.lock_file() as model:
            if revision not in (None, self.get_snapshot()[1]):
                raise HTTPException(
                    409,
                    "The model changed just before this edit, so it was not applied. Check the "
                    "model as it is now, and repeat the edit if you still need it.",
                )
            if model is not self._last_written:
                for steps in self._history.values():
                    steps.clear()
            try:
                yield model
            finally:
                self._reconciled_model = self.get_snapshot()[0]
                self.images.reconcile_images(self._reconciled_model)
                self.image_notice = self.images.describe_unused_images(self._reconciled_model)

    def _save_edit(
        self, description: str, model: Recognizer, images: _Images | None = None
    ) -> None:
        step = _Step(description, self.model, self._save_model(model, images or {}))
        self._history["undo"].append(step)
        self._history["redo"].clear()

    def _save_model(self, model: Recognizer, images: _Images) -> _Images:
        """Save `model` with its new `images`; return the images that are to be deleted."""
        removed_images = self._store.save_model(model, images)
        self._last_written = model
        return removed_images


def _find_class(model: Recognizer, label: str) -> Label:
    classes = count_views(model)
    if (parsed_label := parse_label(label, classes)) not in classes:
        raise ValueError(f"The model has no class {parsed_label!r}.")
    return parsed_label


def _describe_samples(model: Recognizer, ids: Sequence[str]) -> str:
    """Check that the samples exist, and count them in words."""
    if missing := set(ids) - get_sample_labels(model).keys():
        raise ValueError(f"The model has no sample with the ID {min(missing)!r}.")
    return f"{len(set(ids))} samples" if len(set(ids)) > 1 else "1 sample"


def _remove_samples(model: Recognizer, ids: Sequence[str]) -> Recognizer:
    """Return a copy without these samples, which is not fitted if no class is left."""
    labels = get_sample_labels(model)
    if any(labels[sample_id] is not None for sample_id in labels.keys() - ids):
        return copy.copy(model).remove_samples(ids)
    return clone(model).set_params(detector="auto") if is_dense(model) else clone(model)
