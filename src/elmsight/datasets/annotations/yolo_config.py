"""The class names and splits of a YOLO data set, from Ultralytics and Darknet files."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from elmsight.datasets.annotations.tree import (
    ANNOTATION_DIRECTORY,
    FileTree,
    iter_path_suffixes,
    read_lines,
)
from elmsight.datasets.splits import parse_split
from elmsight.io.errors import wrap_decode_errors

YAML_SUFFIXES = ("yaml", "yml")


class YoloConfig(NamedTuple):
    """The settings that apply to one directory of label files."""

    path: Path | None = None
    names: dict[int, str] | None = None  # by class index
    has_keypoints: bool = False


def list_name_files(tree: FileTree, directory: Path) -> list[Path]:
    """List the files with one class name per line: LabelImg's, CVAT's and Roboflow's."""
    files = tree.list_files(directory, "txt", "names", "labels")
    return [f for f in files if f.suffix.lower() != ".txt" or f.stem.lower() == "classes"]


def find_config(tree: FileTree, directory: Path) -> YoloConfig:
    """Read the file with class names that is nearest to the label `directory`, if there is one."""
    for ancestor in _list_ancestors(tree, directory):
        configs = [
            _parse_config(file, settings) for file, settings in _load_settings(tree, ancestor)
        ] or [
            YoloConfig(file, dict(enumerate(read_lines(file))))
            for file in list_name_files(tree, ancestor)
        ]
        for other in configs[1:]:
            if _get_names(other) != _get_names(configs[0]):
                raise ValueError(
                    f"{configs[0].path} and {other.path} list different classes; remove one"
                )
        if configs:
            return configs[0]
    return YoloConfig()


def read_splits(tree: FileTree, directory: Path) -> dict[Path, set[str]]:
    """Map each image or directory that a YAML file or a list such as train.txt names to splits."""
    splits = defaultdict(set)
    for base in _list_ancestors(tree, directory):
        if not base.is_relative_to(tree.root):
            break
        lists = [file for file in tree.list_files(base, "txt") if file.stem.isalpha()]
        entries = {file.stem: file.name for file in lists}
        for _, settings in _load_settings(tree, base)[:1]:
            entries = settings
        for key, value in entries.items():
            if split := parse_split(key):
                for text in value if isinstance(value, list) else [value]:
                    for path in _expand_entry(base, str(text)):
                        splits[path].add(split)
    return dict(splits)


def load_yaml(path: Path) -> dict[str, Any]:
    """Load a YAML mapping whose scalars all stay strings, so that a class may be named "no"."""
    with wrap_decode_errors(str(path), "correct its YAML syntax"):
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader)  # constructs no objects
    return settings if isinstance(settings, dict) else {}


def _list_ancestors(tree: FileTree, directory: Path) -> list[Path]:
    """List `directory` and its ancestors in the data set, of which the root may be one split."""
    top = tree.root
    while parse_split(top.name) or ANNOTATION_DIRECTORY.fullmatch(top.name):
        top = top.parent
    return [path for path in (directory, *directory.parents) if path.is_relative_to(top)]


def _load_settings(tree: FileTree, directory: Path) -> list[tuple[Path, dict[str, Any]]]:
    """Load the YAML files with class names: the one that was passed, else data.yaml, else all."""
    files = tree.list_files(directory, *YAML_SUFFIXES)
    if tree.config_path is not None:
        files = [tree.config_path] if directory == tree.root else []
    files = [file for file in files if file.stem.lower() == "data"] or files
    return [(file, settings) for file in files if "names" in (settings := load_yaml(file))]


def _parse_config(path: Path, settings: dict[str, Any]) -> YoloConfig:
    names = settings["names"]
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(map(str.isdecimal, names)):
        raise ValueError(f"{path} has names: {names!r}; expected a list, or a mapping from indices")
    return YoloConfig(
        path, {int(key): name for key, name in names.items()}, "kpt_shape" in settings
    )


def _get_names(config: YoloConfig) -> dict[int, str]:
    return {index: name for index, name in (config.names or {}).items() if name}


def _expand_entry(base: Path, text: str) -> list[Path]:
    """Return the directory that `text` names, or the images in the list file that it names."""
    path = _resolve_path(base, text)
    if path is None or path.is_dir():  # Roboflow names all three splits, even if one is absent
        return [path] if path else []
    images = []
    for line in filter(None, read_lines(path)):
        if (image := _resolve_path(path.parent, line) or _resolve_path(base, line)) is None:
            raise ValueError(
                f"{path} lists the image {line}, which is missing; restore it, or remove the line"
            )
        images.append(image)
    return images


def _resolve_path(base: Path, text: str) -> Path | None:
    """Resolve a path below `base`. Roboflow prefixes "../", and CVAT "data/"."""
    return next((base / path for path in iter_path_suffixes(text) if (base / path).exists()), None)
