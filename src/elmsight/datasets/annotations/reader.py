"""Read a data set of annotated images, in whichever format it has."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from elmsight.compute.progress import track_progress
from elmsight.compute.thread_pool import map_ordered
from elmsight.core.annotation import Annotation
from elmsight.datasets.annotations import coco, voc, yolo
from elmsight.datasets.annotations.geometry import load_annotations
from elmsight.datasets.annotations.records import Record
from elmsight.datasets.annotations.tree import MASK_DIRECTORIES, FileTree
from elmsight.datasets.annotations.yolo_config import YAML_SUFFIXES, load_yaml
from elmsight.datasets.splits import infer_split, normalize_split, select_split
from elmsight.io.errors import warn_about_paths, wrap_open_errors
from elmsight.io.images.filenames import get_suffix, make_natural_key
from elmsight.io.reading import PathLike, apply_camera_parameters

# In order of precedence: YOLO files are often converted from the others, and lose `ignore`.
_FORMAT_BY_SUFFIX = {"xml": voc, "json": coco, "txt": yolo}


def read_annotations(
    path: PathLike,
    split: str | None = "train",
    depth_unit: float | None = None,
    intrinsics: Sequence[float] | None = None,
) -> tuple[np.ndarray, list[list[Annotation]]]:
    """List the images of a Pascal VOC, COCO or YOLO data set, with their bounding boxes.

    Each box is checked against its image's size, but no pixels are kept. An image without an
    annotation is skipped with a warning, except in YOLO, which defines it as background.

    Parameters
    ----------
    path : path
        A directory as LabelImg, CVAT or Roboflow export it; or one annotation file, or a YOLO
        ``data.yaml``.
    split : "train", "val", "test" or None
        The part to read, if the data set has splits. "test" falls back to "val". None reads all.
    depth_unit, intrinsics
        See `read_frames`.

    Returns
    -------
    images : object array of `FrameFiles`, shape (n,)
        In natural order, with their depth and mask files.
    annotation_lists : n lists of `Annotation`
        In pixels of the upright image. An empty list is background.
    """
    split, path = normalize_split(split), _make_absolute(path)
    with wrap_open_errors():
        path.stat()
        if path.is_dir() or get_suffix(path.name) in YAML_SUFFIXES:
            records = _list_split(path, split)
        else:
            records = _list_file(path)
    if not records:
        raise ValueError(
            f"{path} contains no Pascal VOC, COCO or YOLO annotations; export the data set in one "
            'of these formats, with its images, or save a table of labels as "CSV UTF-8"'
        )
    _check_unique(records)
    records.sort(key=lambda record: make_natural_key(str(record.image)))
    loaded = map_ordered(load_annotations, records)
    results = list(track_progress(loaded, "Reading annotations", len(records)))
    pairs = list(zip(records, results, strict=True))
    resized = [record.image for record, result in pairs if result.is_resized]
    warn_about_paths("Scaled the boxes of images that were resized after labeling", resized, 2)
    degenerate = [record.source for record, result in pairs if result.has_empty_box]
    warn_about_paths("Skipped boxes with zero width or height, in this many images", degenerate, 2)
    if any(isinstance(item.label, int) for result in results for item in result.annotations):
        warnings.warn(
            f"{path} has no class names, so its labels are class indices; list the names in "
            "classes.txt or data.yaml.",
            stacklevel=2,
        )
    images = apply_camera_parameters([record.image for record in records], depth_unit, intrinsics)
    return np.fromiter(images, object, len(images)), [result.annotations for result in results]


def has_annotations(path: PathLike) -> bool:
    """Return whether `path` is input for `read_annotations`, as opposed to class directories.

    It lists the directories and samples a few files of each, and parses and validates nothing.
    """
    path = _make_absolute(path)
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file may raise PermissionError
        return get_suffix(path.name) in (*_FORMAT_BY_SUFFIX, *YAML_SUFFIXES)
    tree = FileTree(path)
    try:
        formats = _FORMAT_BY_SUFFIX.values()
        return any(f.find_files(tree, d) for d in tree.walk_directories() for f in formats)
    except OSError:  # the error is reported when the directory is read
        return False


def _make_absolute(path: PathLike) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow symlinks


def _list_file(path: Path) -> list[Record]:
    """List the images that one annotation file describes."""
    if (parser := _FORMAT_BY_SUFFIX.get(get_suffix(path.name))) is None:
        return []
    records = parser.list_records(FileTree(path.parent), [path])
    return [record for record in records if record.source == str(path)]


def _list_split(path: Path, split: str | None) -> list[Record]:
    """List one split of a directory, or of the data set that a YOLO configuration describes."""
    if path.is_dir():
        tree = FileTree(path)
        candidates = (_list_tree(tree, parser) for parser in _FORMAT_BY_SUFFIX.values())
        records = next(filter(None, candidates), [])
    elif not (records := _list_tree(tree := FileTree(path.parent, path), yolo)):
        # The key "path" is often stale, so it is only the fallback.
        root = _make_absolute(path.parent / str(load_yaml(path).get("path", "")))
        records = _list_tree(tree := FileTree(root, path), yolo)
    splits, sources = _assign_splits(records, tree.root), [record.source for record in records]
    selected = [records[index] for index in select_split(splits, sources, split, tree.root)]
    if selected and not any(record.image.error for record in selected):  # else that is raised
        annotated = {record.image for record in records}
        skipped = [
            image
            for directory in tree.walk_directories()
            if directory.name not in MASK_DIRECTORIES
            and (split is None or infer_split(directory, tree.root) in (split, None))
            for image in tree.list_color_images(directory)
            if image not in annotated
        ]
        warn_about_paths("Skipped images that have no annotation", skipped, 3)
    return selected


def _assign_splits(records: list[Record], root: Path) -> list[frozenset[str]]:
    """Return each record's splits: as declared, or else as named by its paths."""
    if any(record.splits for record in records):
        return [record.splits for record in records]
    names = []
    for record in records:
        source = Path(record.source)
        # A COCO file is named for its split, and any other annotation file for its image.
        path = source if source.suffix.lower() == ".json" else source.parent
        names.append(infer_split(path, root) or infer_split(record.image.path.parent, root))
    is_class = set(names) == {"train", None}  # as in bus/, car/ and train/
    return [frozenset([name] if name and not is_class else []) for name in names]


def _list_tree(tree: FileTree, parser: ModuleType) -> list[Record]:
    file_lists = (parser.find_files(tree, directory) for directory in tree.walk_directories())
    return [record for files in file_lists if files for record in parser.list_records(tree, files)]


def _check_unique(records: list[Record]) -> None:
    first_records: dict[str, Record] = {}
    for record in records:
        first = first_records.setdefault(str(record.image), record)
        if first is not record and not record.image.error:
            raise ValueError(
                f"{record.image} is annotated twice, in {first.source} and in {record.source}; "
                "remove one, or pass one annotation file"
            )
