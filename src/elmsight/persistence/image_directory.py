"""The images that the live page keeps beside a model, as a data set that `train` reads.

The layout is ``MODEL.images/CLASS/GROUP/SAMPLE_ID.png``. A hidden index lists the files that were
written here, and no other file is moved or deleted. It is a write-ahead log: a location enters it
before a file is put there, and leaves it after the file is gone. An edit marks the samples that it
adds or removes as pending before the model is saved, so after a crash `reconcile_images` alone
restores agreement. Only a pending sample's image is ever deleted: a model that was moved, replaced
or restored from a backup also lacks samples, and their images cannot be recorded again.
"""

import json
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from elmsight.core.labels import Label
from elmsight.datasets.directory import LABEL_FILE
from elmsight.datasets.splits import parse_split
from elmsight.io.images.filenames import can_have_modality
from elmsight.persistence import atomic
from elmsight.persistence.sample_image import ANNOTATION_SUFFIX, IMAGE_SUFFIXES, SampleImage, Scene
from elmsight.recognition.recognizer import Recognizer

_INDEX_FILE = ".index.json"
_SUFFIXES = (*IMAGE_SUFFIXES, ANNOTATION_SUFFIX)
_PORTABLE_NAME = re.compile(r"[^\W_]([\w .,'()+&-]{0,58}[\w)])?")  # at most 240 bytes
_RESERVED_NAME = re.compile(r"background|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


class _Entry(NamedTuple):
    directories: list[str]  # the class directories that may hold its files; the last is current
    group: str
    scene: Scene | None
    is_pending: bool  # an edit adds or removes the sample, so the saved model decides on its image


class ImageDirectory:
    """The images of the model at `model_path`. Hold the model's file lock to change them."""

    def __init__(self, model_path: atomic.PathLike) -> None:
        target = atomic.resolve_path(model_path)
        self.path = target.with_name(f"{target.name}.images")

    def get_sample_ids(self) -> set[str]:
        return set(self._read_index())

    def read_images(self, sample_ids: Iterable[str]) -> dict[str, SampleImage]:
        """Return the images of those samples that have one."""
        entries, images = self._read_index(), {}
        for sample_id in entries.keys() & sample_ids:
            entry, files = entries[sample_id], {}
            for directory in entry.directories:
                for suffix in IMAGE_SUFFIXES:
                    with suppress(FileNotFoundError):
                        path = self.path / directory / entry.group / f"{sample_id}{suffix}"
                        files[suffix] = path.read_bytes()
            if files:
                images[sample_id] = SampleImage(files, entry.group, entry.scene)
        return images

    def describe_unused_images(self, model: Recognizer) -> str | None:
        """Return a message for the user if there are images of samples that `model` lacks."""
        entries = self._read_index()
        paths = (
            self.path / entries[sample_id].directories[-1] / entries[sample_id].group / sample_id
            for sample_id in entries.keys() - get_sample_labels(model).keys()
        )
        count = sum(any(Path(f"{stem}{s}").exists() for s in IMAGE_SUFFIXES) for stem in paths)
        if not count:
            return None
        return (
            f"{self.path} also has images from an earlier model, which this one lacks ({count}). "
            "They are kept until you delete them; `elmsight train` can learn them again."
        )

    def prepare_save(
        self, model: Recognizer, images: Mapping[str, SampleImage], old_ids: Iterable[str] = ()
    ) -> None:
        """Write the new `images` of `model`, which is about to be saved.

        Those of `old_ids` that it lacks are the removed samples, whose images are to be deleted.
        """
        labels, entries = get_sample_labels(model), dict(self._read_index())
        for sample_id in (entries.keys() & old_ids) - labels.keys():
            entries[sample_id] = entries[sample_id]._replace(is_pending=True)
        new_ids = (images.keys() & labels.keys()) - self.read_images(images).keys()
        for sample_id in new_ids:
            image = images[sample_id]
            directory = _format_directory(labels[sample_id], image.scene is not None)
            entries[sample_id] = _Entry([directory], image.group, image.scene, is_pending=True)
        self._write_index(entries)
        for sample_id in new_ids:
            stem = self._write_label(sample_id, entries[sample_id], labels[sample_id])
            for suffix, content in images[sample_id].files.items():
                _write_private_file(Path(f"{stem}{suffix}"), content)

    def reconcile_images(self, model: Recognizer) -> None:
        """Delete the images of pending samples that `model` lacks, and move relabeled ones."""
        if not (entries := dict(self._read_index())):
            return
        labels, moved = get_sample_labels(model), []
        removed = [key for key in entries.keys() - labels.keys() if entries[key].is_pending]
        for sample_id in entries.keys() & labels.keys():
            entry = entries[sample_id]
            target = _format_directory(labels[sample_id], entry.scene is not None)
            directories = [*(name for name in entry.directories if name != target), target]
            entries[sample_id] = entry._replace(directories=directories, is_pending=False)
            moved += [sample_id] if len(directories) > 1 else []
        if moved:
            self._write_index(entries)
        vacated = set()
        for sample_id in moved + removed:
            entry = entries.pop(sample_id)
            directories, stem = list(entry.directories), None
            if sample_id in labels:
                stem = self._write_label(sample_id, entry, labels[sample_id])
                entries[sample_id] = entry._replace(directories=[directories.pop()])
            for directory in (self.path / name / entry.group for name in directories):
                vacated.add(directory)
                _move_files(directory / sample_id, stem)
        for directory in vacated:
            _prune_directory(directory, moved + removed)
        self._write_index(entries)

    def _write_label(self, sample_id: str, entry: _Entry, label: Label | None) -> Path:
        """Create the entry's current directory and its label files; return its path stem."""
        directory = self.path / entry.directories[-1] / entry.group
        directory.mkdir(parents=True, exist_ok=True)
        label_path = directory.parent / LABEL_FILE
        if label is not None and directory.parent.name != str(label) and not label_path.exists():
            _write_private_file(label_path, str(label).encode())
        if entry.scene:
            path = directory / f"{sample_id}{ANNOTATION_SUFFIX}"
            _write_private_file(path, entry.scene.format_voc(label))
        return directory / sample_id

    def _read_index(self) -> dict[str, _Entry]:
        path = self.path / _INDEX_FILE
        try:
            return _parse_index(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, PermissionError):  # or another user's
            return {}
        except (ValueError, TypeError) as error:
            raise OSError(f"{path} is corrupt; move {self.path} elsewhere.") from error

    def _write_index(self, entries: dict[str, _Entry]) -> None:
        path = self.path / _INDEX_FILE
        if entries and entries != self._read_index():
            self.path.mkdir(0o700, exist_ok=True)
            _write_private_file(path, json.dumps(entries).encode())
        elif not entries and self._read_index():
            path.unlink()
            with suppress(OSError):  # it has other files
                self.path.rmdir()


@lru_cache(maxsize=1)  # each thumbnail reads the index
def _parse_index(content: bytes) -> dict[str, _Entry]:
    entries = {}
    for sample_id, (directories, group, scene, is_pending) in dict(json.loads(content)).items():
        if any(
            name == ".." or name != Path(name).name for name in (sample_id, group, *directories)
        ):
            raise ValueError(f"The entry {sample_id!r} has a path where a name is expected.")
        entries[sample_id] = _Entry(directories, group, scene and Scene(*scene), is_pending)
    return entries


def get_sample_labels(model: Recognizer) -> dict[str, Label | None]:
    """Return each sample's label by its ID; empty if `model` is not fitted."""
    return {each.id: each.label for each in model.samples_} if model.__sklearn_is_fitted__() else {}


@lru_cache(maxsize=4096)
def _format_directory(label: Label | None, is_scene: bool) -> str:
    """Return the label, if every file system and the data set reader take it as a class name."""
    if label is None:  # without an annotation file, a visible directory would be a class
        return "background" if is_scene else ".background"
    name = str(label)
    is_special = _RESERVED_NAME.fullmatch(name) or can_have_modality(name) or parse_split(name)
    if _PORTABLE_NAME.fullmatch(name) and not is_special:
        return name
    words = re.findall(r"[^\W_]+", name[:40])
    return "-".join([*words, "class", f"{zlib.crc32(name.encode()):08x}"])


def _write_private_file(path: Path, content: bytes) -> None:
    with atomic.replace_atomically(path) as file:
        with suppress(OSError):  # some file systems have no modes
            Path(file.name).chmod(0o600)
        file.write(content)


def _move_files(stem: Path, new_stem: Path | None) -> None:
    """Move a sample's images to `new_stem`, which has its annotations; delete them if None."""
    if new_stem and stem.parent.exists() and stem.parent.samefile(new_stem.parent):
        return  # the names differ in letter case, and the file system ignores it
    for suffix in _SUFFIXES:
        with suppress(FileNotFoundError):
            if new_stem and suffix in IMAGE_SUFFIXES:
                Path(f"{stem}{suffix}").replace(f"{new_stem}{suffix}")
            else:
                Path(f"{stem}{suffix}").unlink()


def _prune_directory(directory: Path, sample_ids: list[str]) -> None:
    """Delete the temporary files of a killed write, and a group and a class that are empty."""
    for path in directory.glob(".*.tmp"):
        if path.name[1:17] in sample_ids:
            path.unlink()
    with suppress(OSError):
        directory.rmdir()
    with suppress(OSError):
        paths = list(directory.parent.iterdir())
        if all(path.name == LABEL_FILE or path.match(f".{LABEL_FILE}.*.tmp") for path in paths):
            for path in paths:
                path.unlink()
            directory.parent.rmdir()
