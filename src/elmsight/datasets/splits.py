"""Recognize the training, validation and test splits by their names, and select one."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path

from elmsight.io.errors import warn_about_paths

_SPLIT_WORD = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ate|ation)?)?|dev|eval(?:uation)?)"
    r"|(?P<test>test(?:ing|s)?|holdout))(?:data|images|imgs|set|dataset)?"
)
_TRAINVAL_NAME = re.compile(r"train[-_ ]?val", re.IGNORECASE)
_STOP_WORD = re.compile(
    r"annotations|coco|data|dataset|dir|folder|images?|imgs?|json|labels|photos|sets?|split"
)


def parse_split(name: str) -> str | None:
    """Return the split that a file or directory name ends with, if any.

    >>> [parse_split(name) for name in ("obj_Train_data", "instances_val2017.json", "test_tube")]
    ['train', 'val', None]
    """
    return _parse_name(name)[1]


def can_be_split(name: str) -> bool:
    """Return whether `find_split_directories` could assign a split to this directory."""
    return _SPLIT_WORD.search(name.lower()) is not None


def find_split_directories(
    parent: Path, descendants: Mapping[str, set[str]], is_in_class: bool
) -> dict[str, str]:
    """Return the split of each subdirectory that is one, and not a class such as "toy_train".

    `descendants` has the names of all directories below each subdirectory of `parent`.
    """
    parsed = {name: _parse_name(name) for name in descendants}
    if not any(split for _, split in parsed.values()):
        heads = [name.partition("_") for name in parsed]
        has_one_suffix = len({tail for *_, tail in heads}) == 1  # train_color, test_color
        if has_one_suffix and (len(heads) > 1 or parent.name in parsed):
            parsed = {"".join(parts): _parse_name(parts[0]) for parts in heads}
    splits = {name: split for name, (_, split) in parsed.items() if split}
    if "train" not in splits.values():
        splits |= dict.fromkeys(filter(_TRAINVAL_NAME.fullmatch, parsed), "train")
    trains = [name for name in splits if splits[name] == "train"]
    pairs = list(product(trains, splits.keys() - trains))
    if any(descendants[train] & descendants[other] for train, other in pairs):
        return splits  # they have a class in common
    is_partition = any(parsed[train][0] == parsed[other][0] for train, other in pairs)
    has_classes = any(descendants[name] for name in splits)
    if len(splits) < len(descendants):  # if all have subdirectories, those are instances
        return splits if is_partition and has_classes and not all(descendants.values()) else {}
    is_unqualified = all(not parsed[name][0] or name == parent.name for name in splits)
    return splits if is_partition or (has_classes and is_unqualified and not is_in_class) else {}


def _parse_name(name: str) -> tuple[list[str], str | None]:
    """Return the words before the last one, and the split that the last one names."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=Train|Val|Test)", " ", name).lower())
    *prefix, last = [word for word in words if not _STOP_WORD.fullmatch(word)] or [""]
    match = _SPLIT_WORD.fullmatch(last)
    return prefix, match and match.lastgroup


def infer_split(path: Path, root: Path) -> str | None:
    """Return the split named by the outermost part of `path` below `root`, if any."""
    parts = path.relative_to(root).parts if path.is_relative_to(root) else ()
    return next(filter(None, map(parse_split, parts)), None)


def normalize_split(split: str | None) -> str | None:
    """Validate the parameter `split`, and return "train", "val", "test" or None."""
    if split is not None and not (isinstance(split, str) and _SPLIT_WORD.fullmatch(split)):
        raise ValueError(f"split={split!r} must be 'train', 'val', 'test', or None for all images")
    return split and parse_split(split)


def select_split(
    splits: Sequence[Collection[str]], sources: Sequence[object], split: str | None, root: Path
) -> list[int]:
    """Return the indices of the images of `split`, or all if no image is in any of its `splits`."""
    names = {name for image_splits in splits for name in image_splits}
    if split is None or not names:
        return list(range(len(splits)))
    groups = {name: [i for i, each in enumerate(splits) if name in each] for name in names}
    unassigned = [index for index, each in enumerate(splits) if not each]
    if "train" in groups:
        skipped = [sources[index] for index in unassigned]
        warn_about_paths(f"Skipped the images that are in no split of {root}", skipped, 4)
    elif unassigned:
        groups["train"] = unassigned
    if split in groups:
        return groups[split]
    # CVAT names the only subset of a YOLO export "train", whatever its purpose.
    if len(groups) == 1 or (split == "test" and "val" in groups):
        fallback = "val" if "val" in groups else next(iter(groups))
        warnings.warn(f"{root} has no {split} split; using its {fallback} split.", stacklevel=4)
        return groups[fallback]
    raise ValueError(
        f"{root} has no {split} split, only {' and '.join(sorted(groups))}; pass the directory or "
        "annotation file of one of them"
    )
