"""The service under the command and the server: lock, edit and save a recognizer's file."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from sklearn.base import clone

from elmsight.compute.device import get_device
from elmsight.core.labels import Label, fold_label
from elmsight.io.reading import ImageLike
from elmsight.persistence import atomic, container
from elmsight.persistence.atomic import PathLike
from elmsight.persistence.image_directory import ImageDirectory, get_sample_labels
from elmsight.persistence.model_file import Model, load, read_model, write_model
from elmsight.persistence.sample_image import SampleImage
from elmsight.recognition.objects import ObjectRecognizer
from elmsight.recognition.recognizer import Recognizer

_REPLACE_HINT = "choose another name, or replace it with --force"


def save(model: Model, path: PathLike, resumable: bool = False) -> None:
    """Write a fitted estimator to a file, atomically.

    If the live page recorded images for the file, those of samples that `forget` or
    `remove_samples` removed are deleted, and those of relabeled samples are moved.

    Parameters
    ----------
    model : fitted estimator of elmsight's
        A recognizer's `features` are saved with it, unless they are a transformer of the user's.
    path : path
        A new or a regular file, or a link to one.
    resumable : bool
        Also store the training rows and the statistics that `partial_fit` needs. A recognizer's
        `teach` does not need them.

    Examples
    --------
    >>> import tempfile
    >>> import elmsight as es
    >>> model = es.ELMRegressor(random_state=0).fit([[0], [1], [2]], [0, 1, 4])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(model, f"{directory}/square.elm")
    ...     load(f"{directory}/square.elm").predict([[1.5]]) == model.predict([[1.5]])
    array([ True])
    """
    directory = ImageDirectory(path) if isinstance(model, Recognizer) else None
    if directory is None or not directory.get_sample_ids():
        write_model(model, path, resumable)
        return
    with _make_file_lock(path):
        directory.prepare_save(model, {}, model._removed_ids)
        write_model(model, path, resumable)
        directory.reconcile_images(model)


def load_recognizer(path: PathLike, device: str = "cpu") -> Recognizer:
    """Load a model that must be a recognizer, to run on `device`."""
    get_device(device)
    if not isinstance(model := load(path), Recognizer):
        raise ValueError(
            f"{path} is a model of tables or features; give one from `elmsight train`."
        )
    return model.set_params(device=device)


class ModelStore:
    """A model file that other threads, processes and users may edit too, cached in memory.

    The unfitted recognizer `new` is the model while there is no file.
    """

    def __init__(self, path: PathLike, device: str, new: Recognizer) -> None:
        self.path, self._device, self._model = path, device, new
        self.images = ImageDirectory(path)
        self._saved_ids: set[str] = set()  # of the file's samples, while it is locked
        self._version: tuple[int, ...] | None = None  # of the file that `_model` came from
        self._cache_lock = threading.Lock()
        self._holds_file_lock = False

    def get_model(self) -> Recognizer:
        """Return the recognizer as last saved by anybody. This never waits for an edit."""
        with self._cache_lock:
            if not self._holds_file_lock and (version := self._read_version()) != self._version:
                model = load_recognizer(self.path, self._device) if version else clone(self._model)
                self._model, self._version = model, version
            return self._model

    @contextmanager
    def lock_file(self) -> Iterator[Recognizer]:
        """Lock the file, so that the block may save a model, and yield the current one."""
        with _make_file_lock(self.path):
            model = self.get_model()
            self.images.reconcile_images(model)  # an edit may have been interrupted
            self._saved_ids, self._holds_file_lock = set(get_sample_labels(model)), True
            try:
                yield model
            finally:
                self._holds_file_lock = False

    def save_model(
        self, model: Recognizer, images: Mapping[str, SampleImage]
    ) -> dict[str, SampleImage]:
        """Save `model` and its new `images` once the file is locked; return those to be deleted.

        A model that is not fitted removes the file. Call `images.reconcile_images` afterward.
        """
        deleted = self.images.read_images(self._saved_ids - get_sample_labels(model).keys())
        self.images.prepare_save(model, images, self._saved_ids)
        if model.__sklearn_is_fitted__():
            write_model(model, self.path)
        else:
            atomic.resolve_path(self.path).unlink(missing_ok=True)
        with self._cache_lock:
            self._model, self._version = model, self._read_version()
        return deleted

    def _read_version(self) -> tuple[int, ...] | None:
        if not atomic.has_content(self.path):
            return None
        status = Path(self.path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def edit_model(
    path: PathLike, device: str = "cpu", new: Recognizer | None = None
) -> Iterator[Recognizer]:
    """Lock a file, yield its recognizer or else `new`, and save that unless the block raises."""
    if (new is None or atomic.has_content(path)) and not container.is_model(path):
        raise container.make_invalid_model_error(path)
    store = ModelStore(path, device, new or ObjectRecognizer())
    with store.lock_file() as model:
        yield model
        store.save_model(model, {})
        store.images.reconcile_images(model)


def replace_model(
    path: PathLike, model: Recognizer, images: Sequence[ImageLike], force: bool = False
) -> None:
    """Save `model`, newly trained on `images`, with the threshold of any model that it replaces.

    Unless `force` is set, a model that has other samples too is not replaced.
    """
    with _make_file_lock(path):
        if (old := check_replaceable(path, model.classes_.tolist(), force)) is not None:
            model.threshold = old.threshold
            if not force and old.detector_ == "dense" != model.detector_:
                raise ValueError(
                    f"{path} has a dense detector, and the new model has none; add --detector "
                    f"dense, {_REPLACE_HINT}."
                )
            if not force and (lost := old._state.find_missing_labels(model._state, images)):
                example = "an empty scene" if lost[0] is None else f"one of {lost[0]!r}"
                raise ValueError(
                    f"{path} has samples that were not found in the new data ({len(lost)}, such as "
                    f"{example}); {_REPLACE_HINT}."
                )
        write_model(model, path)
        ImageDirectory(path).reconcile_images(model)


def check_replaceable(
    path: PathLike, classes: Iterable[Label | None], force: bool = False
) -> Recognizer | None:
    """Raise if replacing `path` would lose a class; return the recognizer there, if any.

    `force` allows any model to be lost. A file that is not a model is never replaced.
    """
    atomic.check_writable(path)
    if not atomic.has_content(path):
        return None
    if not container.is_model(path):
        raise ValueError(f"{path} exists and is not a model; choose another name, or remove it.")
    try:
        old, problem = read_model(path)[0], "is a model of tables or features"
    except ValueError:
        old, problem = None, "is a corrupt model, or one that this release cannot read"
    if isinstance(old, Recognizer):
        keys = {fold_label(str(label)) for label in classes}
        lost = [label for label in old.classes_.tolist() if fold_label(str(label)) not in keys]
        if force or not lost:
            return old
        others = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
        problem = f"knows {lost[0]!r}{others}, which the new data lacks"
    if not force:
        raise ValueError(f"{path} {problem}; {_REPLACE_HINT}.")
    return None


def _make_file_lock(path: PathLike) -> FileLock:
    atomic.check_writable(path)
    target = atomic.resolve_path(path)
    # World-writable, since every user who may replace the model needs it.
    return FileLock(target.with_name(f".{target.name}.turn.lock"), mode=0o666)
