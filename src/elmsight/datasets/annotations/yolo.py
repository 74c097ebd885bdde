"""YOLO: one text file per image, with a class index and normalized coordinates on each line."""

import re
from functools import partial
from itertools import islice
from pathlib import Path

from elmsight.core.labels import Label
from elmsight.datasets.annotations.records import RawAnnotations, RawBox, Record, make_missing_image
from elmsight.datasets.annotations.tree import (
    ANNOTATION_DIRECTORY,
    MAX_SNIFFED_FILES,
    FileTree,
    read_head,
    read_lines,
    select_image,
)
from elmsight.datasets.annotations.yolo_config import (
    YoloConfig,
    find_config,
    list_name_files,
    read_splits,
)
from elmsight.datasets.splits import parse_split

_NORMALIZED_LINE = re.compile(rb"\d+([ \t]+(0?\.\d+|[01](\.0*)?)){4,}[ \t]*([\r\n]|$)")
_NUMERIC_LINE_OR_EMPTY = re.compile(rb"\d[\d.]*([ \t,;]+[-+\d.eE]+){3,}|$")
_CVAT_DIRECTORY = re.compile(r"obj_.+_data")


def find_files(tree: FileTree, directory: Path) -> list[Path]:
    """List the text files of `directory`, if it contains YOLO labels."""
    if not (files := tree.list_files(directory, "txt")):
        return []
    name_files = list_name_files(tree, directory)
    files = [file for file in files if file not in name_files]
    is_label_directory = any(
        ANNOTATION_DIRECTORY.fullmatch(name) or _CVAT_DIRECTORY.fullmatch(name)
        for name in directory.parts[-2:]
    )
    # Text files beside images may be captions or poses, so more evidence is required of those.
    pattern = _NUMERIC_LINE_OR_EMPTY if is_label_directory or name_files else _NORMALIZED_LINE
    nonempty = (file for file in files if file.stat().st_size)
    sample = list(islice(nonempty, MAX_SNIFFED_FILES)) or files[:1]
    if not any(pattern.match(read_head(file)) for file in sample):
        return []
    return files if is_label_directory or tree.find_image_directory(directory, files) else []


def list_records(tree: FileTree, files: list[Path]) -> list[Record]:
    """List the records of `files`, which are all in one directory, and of unlabeled images."""
    directory = files[0].parent
    image_directory = tree.find_image_directory(directory, files)
    config, splits = find_config(tree, directory), read_splits(tree, directory)
    search_directory = image_directory or tree.get_default_image_directory(directory)
    records = []
    for file in files:
        if matches := tree.find_images(search_directory, file.stem):
            image = select_image(matches, file)
        elif _is_label_file(file):
            image = make_missing_image(file, f"{file.stem}.*", search_directory)
        else:
            continue
        records.append(Record(str(file), image, partial(_parse_file, file, config)))
    if image_directory is not None:  # the format defines an image without a file as background
        labeled = {record.image for record in records}
        records += [
            Record(str(directory / f"{image.path.stem}.txt"), image, partial(RawAnnotations, []))
            for image in tree.list_color_images(image_directory)
            if image not in labeled
        ]
    ancestors = search_directory, *search_directory.parents
    inherited = frozenset(split for path in ancestors for split in splits.get(path, ()))
    return [r._replace(splits=inherited.union(splits.get(r.image.path, ()))) for r in records]


def _is_label_file(path: Path) -> bool:
    """Tell a label file from notes, and from an image list such as an empty test.txt."""
    is_list = path.stem.isalpha() and parse_split(path.stem)
    return not is_list and _NUMERIC_LINE_OR_EMPTY.match(read_head(path)) is not None


def _parse_file(path: Path, config: YoloConfig) -> RawAnnotations:
    boxes = []
    for number, line in enumerate(read_lines(path), 1):
        try:
            boxes += [_parse_line(line, config)] if line else []
        except ValueError as error:
            raise ValueError(f"line {number} of {path}: {error}") from None
    return RawAnnotations(boxes, is_normalized=True)


def _parse_line(line: str, config: YoloConfig) -> RawBox:
    try:
        index, *values = map(float, line.split())
    except ValueError:
        index, values = 0, []
    # A fifth value is a track ID or a confidence.
    if len(values) in (4, 5) or (config.has_keypoints and len(values) > 4):
        x, y, width, height = values[:4]
        edges = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:  # a polygon or an oriented box
        edges = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise ValueError(
            f"cannot parse {line[:60]!r}; expected 'class_index x_center y_center width height', "
            "or a class index and a polygon's points"
        )
    if not all(-1 <= edge <= 2 for edge in edges):
        raise ValueError(f"{line[:60]!r} is not normalized; divide pixels by the image's size")
    return RawBox(_get_label(index, config), edges)


def _get_label(index: float, config: YoloConfig) -> Label:
    if index < 0 or not index.is_integer():
        raise ValueError(f"the class index is {index:g}; expected an integer from 0")
    if config.names is None:
        return int(index)
    if not config.names.get(int(index)):
        raise ValueError(f"the class index {index:g} has no name in {config.path}; add it there")
    return config.names[int(index)]
