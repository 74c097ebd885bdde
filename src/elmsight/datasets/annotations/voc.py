"""Pascal VOC: one XML file per image, with optional split lists in ImageSets/Main."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from elmsight.datasets.annotations.records import RawAnnotations, RawBox, Record, make_missing_image
from elmsight.datasets.annotations.tree import (
    MAX_SNIFFED_FILES,
    FileTree,
    fold_name,
    read_head,
    read_lines,
    select_image,
)
from elmsight.datasets.splits import parse_split
from elmsight.io.errors import wrap_decode_errors
from elmsight.io.images.filenames import get_stem
from elmsight.io.images.frame_files import FrameFiles

_ROOT_TAG = re.compile(rb"<annotation[\s>/]")
_REMEDY = "correct it, or export it again as Pascal VOC"


class _TreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        """Reject a DTD, which is the only way to declare external or expanding entities."""
        raise ValueError("a DOCTYPE declaration is not allowed")


def find_files(tree: FileTree, directory: Path) -> list[Path]:
    """List the XML files of `directory`, if it contains Pascal VOC annotations."""
    files = tree.list_files(directory, "xml")
    return files if any(map(_is_annotation_file, files[:MAX_SNIFFED_FILES])) else []


def list_records(tree: FileTree, files: list[Path]) -> list[Record]:
    """List the records of `files`, which are all in one directory."""
    directory = files[0].parent
    image_directory = tree.find_image_directory(directory, files)
    image_directory = image_directory or tree.get_default_image_directory(directory)
    stems = {fold_name(file.stem) for file in tree.list_files(directory, "xml")}
    splits, records = _read_image_sets(tree, directory), []
    for file in files:
        # The file's own name takes precedence, because <filename> is stale after a rename.
        matches, name = tree.find_images(image_directory, file.stem), ""
        if not matches and not _is_annotation_file(file):
            continue
        if len(matches) != 1:
            name = _read_image_name(file)
        if not matches and fold_name(get_stem(name)) not in stems:
            matches = tree.find_images(image_directory, get_stem(name))
        image: FrameFiles = (
            select_image(matches, file, name)
            if matches
            else make_missing_image(file, f"{file.stem}.*", image_directory)
        )
        parse = partial(_parse_file, file)
        records.append(Record(str(file), image, parse, frozenset(splits[fold_name(file.stem)])))
    return records


def _is_annotation_file(path: Path) -> bool:
    return _ROOT_TAG.search(read_head(path)) is not None


def _read_image_sets(tree: FileTree, directory: Path) -> defaultdict[str, set[str]]:
    """Map the folded stem of each file in `directory` to the splits that list it."""
    splits = defaultdict[str, set[str]](set)
    for ancestor in (directory, *directory.parents):
        main = ancestor.parent / "ImageSets" / "Main"
        if ancestor.parent.is_relative_to(tree.root) and main.is_dir():
            lists = {file.stem.lower(): file for file in tree.list_files(main, "txt")}
            if "trainval" in lists:
                lists.setdefault("train", lists["trainval"])
            for name, file in lists.items():
                # A name such as "cat_train" is a list for classification.
                if name.isalpha() and (split := parse_split(name)):
                    for path in (ancestor / line for line in read_lines(file) if line):
                        if path.parent == directory:
                            splits[fold_name(path.name)].add(split)
    return splits


def _parse_xml(path: Path) -> ElementTree.Element:
    root = ElementTree.parse(path, ElementTree.XMLParser(target=_TreeBuilder())).getroot()
    if root.tag != "annotation":
        raise ValueError(f"the root element is <{root.tag}>, expected <annotation>")
    return root


def _read_image_name(path: Path) -> str:
    with suppress(ValueError, ElementTree.ParseError):  # reported when the file is parsed
        return PureWindowsPath(_parse_xml(path).findtext("filename", "").strip()).name
    return ""


def _parse_file(path: Path) -> RawAnnotations:
    with wrap_decode_errors(str(path), _REMEDY):
        root = _parse_xml(path)
        # LabelImg and CVAT write 0-based coordinates. Roboflow adds 1 to all four, and the VOC
        # challenge's are 1-based and inclusive.
        database = root.findtext("source/database", "").lower()
        min_offset, max_offset = "roboflow" in database or "voc" in database, "roboflow" in database
        width, height = (_parse_number(root, f"size/{tag}", 0) for tag in ("width", "height"))
        boxes = [_parse_object(item, min_offset, max_offset) for item in root.findall("object")]
        return RawAnnotations(boxes, (width, height))


def _parse_object(element: ElementTree.Element, min_offset: int, max_offset: int) -> RawBox:
    left, top = (_parse_number(element, f"bndbox/{tag}") - min_offset for tag in ("xmin", "ymin"))
    right, bottom = (_parse_number(element, f"bndbox/{t}") - max_offset for t in ("xmax", "ymax"))
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    rotation = _parse_number(element, "attributes/attribute[name='rotation']/value", 0)
    return RawBox(element.findtext("name", ""), (left, top, right, bottom), is_difficult, rotation)


def _parse_number(element: ElementTree.Element, path: str, default: float | None = None) -> float:
    text = element.findtext(path, "").strip()
    try:
        return float(text) if text or default is None else default
    except ValueError:
        raise ValueError(f"<{path}> is {text!r}, expected a number") from None
