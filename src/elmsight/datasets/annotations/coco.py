"""COCO: one JSON file that lists images, categories and annotations."""

import json
import mmap
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from elmsight.datasets.annotations.records import RawAnnotations, RawBox, Record, make_missing_image
from elmsight.datasets.annotations.tree import FileTree, iter_path_suffixes, select_image
from elmsight.io.errors import wrap_decode_errors
from elmsight.io.images.filenames import IMAGE_SUFFIXES
from elmsight.io.images.frame_files import FrameFiles

_REQUIRED_KEYS = (b'"images"', b'"annotations"', b'"categories"')
_REMEDY = "correct it, or export it again as COCO"


def find_files(tree: FileTree, directory: Path) -> list[Path]:
    """List the COCO files of `directory`."""
    if files := tree.list_files(directory, "json"):
        # A file named like an image is its metadata, and there may be thousands.
        images = tree.list_files(directory, *IMAGE_SUFFIXES)
        names = {name for image in images for name in (image.name, image.stem)}
        files = [file for file in files if file.stem not in names and _has_required_keys(file)]
    # The files of keypoints and of other tasks describe the same images.
    return [file for file in files if file.name.startswith("instances_")] or files


def list_records(tree: FileTree, files: list[Path]) -> list[Record]:
    """List a record for each entry of "images" in `files`."""
    return [record for file in files for record in _list_file_records(tree, file)]


def _has_required_keys(path: Path) -> bool:
    with (
        suppress(OSError, ValueError),  # an empty file cannot be mapped
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return all(content.find(key) >= 0 for key in _REQUIRED_KEYS)
    return False


def _list_file_records(tree: FileTree, path: Path) -> list[Record]:
    with wrap_decode_errors(str(path), _REMEDY):
        try:
            entries = _parse_document(json.loads(path.read_bytes()))
        except KeyError as error:
            raise ValueError(f"the key {error} is missing") from None
    # CVAT has annotations/instances_SUBSET.json, and its images in images/SUBSET or in images.
    subset, candidates = path.stem.removeprefix("instances_"), []
    for base in (path.parent, path.parent.parent):
        candidates += [
            base / "images" / subset,
            base / subset,
            base,
            base / "images",
            base / "data",
        ]

    def count_images(directory: Path) -> int:
        return sum(_find_image(tree, path, directory, name).error is None for name, _ in entries)

    # One directory serves all images: another may have the same names, for another split.
    directory = max(filter(Path.is_dir, candidates), key=count_images)
    return [
        Record(str(path), _find_image(tree, path, directory, name), partial(RawAnnotations, *raw))
        for name, raw in entries
    ]


def _parse_document(document: Any) -> list[tuple[str, RawAnnotations]]:
    """Return each image's file name and boxes. IDs may be numbers or strings."""
    if not isinstance(document, dict):
        raise ValueError("expected an object with the keys images, annotations and categories")
    labels = {str(category["id"]): str(category["name"]) for category in document["categories"]}
    entries = {}
    for image in document["images"]:
        if str(image["id"]) in entries:
            raise ValueError(f"two images have the id {image['id']!r}")
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        entries[str(image["id"])] = str(image["file_name"]), RawAnnotations([], size)
    for annotation in document["annotations"]:
        name = f"annotation {annotation.get('id')!r}"
        for key, known_ids in (("image_id", entries), ("category_id", labels)):
            if str(annotation[key]) not in known_ids:
                raise ValueError(f"{name} has the unknown {key} {annotation[key]!r}")
        try:
            left, top, width, height = map(float, annotation.get("bbox"))
        except (TypeError, ValueError):
            bbox = annotation.get("bbox")
            raise ValueError(f"{name} has bbox={bbox!r}, expected [x, y, width, height]") from None
        ignore = any(annotation.get(key) in (1, "1") for key in ("iscrowd", "ignore"))
        attributes = annotation.get("attributes")
        rotation = float(attributes.get("rotation", 0)) if isinstance(attributes, dict) else 0
        edges = left, top, left + width, top + height
        box = RawBox(labels[str(annotation["category_id"])], edges, ignore, rotation)
        entries[str(annotation["image_id"])][1].boxes.append(box)
    return list(entries.values())


def _find_image(tree: FileTree, source: Path, directory: Path, name: str) -> FrameFiles:
    # The last candidate is the base name, for images that were moved beside the file.
    relative_paths = list(iter_path_suffixes(name))
    for relative in relative_paths + [Path(path.name) for path in relative_paths[-1:]]:
        if matches := tree.find_images(directory / relative.parent, relative.stem):
            return select_image(matches, source, relative.name)
    return make_missing_image(source, name, directory)
