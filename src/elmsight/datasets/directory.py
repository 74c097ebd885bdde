"""Read a labeled data set from a directory tree."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from elmsight.datasets.splits import (
    can_be_split,
    find_split_directories,
    normalize_split,
    parse_split,
    select_split,
)
from elmsight.io.errors import warn_about_paths, wrap_decode_errors, wrap_open_errors
from elmsight.io.images import archives
from elmsight.io.images.filenames import (
    IMAGE_SUFFIXES,
    get_suffix,
    normalize_unicode,
    parse_washington,
)
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.listing import ListingCache
from elmsight.io.pairing import FilePairer
from elmsight.io.reading import PathLike, apply_camera_parameters
from elmsight.io.recordings.keyframes import Sampler, sample_recordings, select_keyframes
from elmsight.io.recordings.recording import Recording

Dataset = tuple[np.ndarray, np.ndarray, np.ndarray]  # images, labels, groups
_Hierarchy = tuple[str, ...]  # class, instance, recording: as many levels as are known

LABEL_FILE = ".label"  # in a class directory: the label, where it cannot be the directory's name
_ANNOTATED_NAME = re.compile(r".+-located(-\d+)?\.png")  # the output of --annotate


def read_folder(
    path: PathLike,
    depth_unit: float | None = None,
    intrinsics: Sequence[float] | None = None,
    by_instance: bool = False,
    *,
    topics: Sequence[str] = (),
    split: str | None = "train",
) -> Dataset:
    """List a directory of labeled images, without decoding them.

    Each video or bag is decoded to at most 48 keyframes, stored in an anonymous temporary file.

    Parameters
    ----------
    path : path
        Contains one directory per class, optionally with one subdirectory per instance; or only
        files with names such as ``subject01.happy``; or it is an export of Teachable Machine.
    depth_unit, intrinsics, topics
        See `read_frames`.
    by_instance : bool
        Label by instance directory instead of class directory.
    split : "train", "val", "test" or None
        The part to read, if there are splits. "test" falls back to "val". None reads all.

    Returns
    -------
    images : object array of `FrameFiles`, shape (n,)
        In natural order: frame 6 precedes frame 11.
    labels : str array, shape (n,)
    groups : str array, shape (n,)
        Cross-validation groups: the instance, or with `by_instance` its recording, or else the
        label. Each video or bag is a separate group, named by its path.
    """
    dataset = list_dataset(path, depth_unit, intrinsics, by_instance, split)
    return expand_recordings(dataset, select_keyframes, topics)


def expand_recordings(
    dataset: Dataset, sampler: Sampler, topics: Sequence[str], max_side: int | None = None
) -> Dataset:
    """Replace each recording by the frames that `sampler` selects, which form one group."""
    files, labels, groups = (column.tolist() for column in dataset)
    groups = [str(f) if isinstance(f, Recording) else g for f, g in zip(files, groups, strict=True)]
    frames, indices = sample_recordings(files, sampler, topics, max_side)
    return make_dataset(frames, [labels[i] for i in indices], [groups[i] for i in indices])


def list_dataset(
    path: PathLike,
    depth_unit: float | None,
    intrinsics: Sequence[float] | None,
    by_instance: bool,
    split: str | None = "train",
) -> Dataset:
    """Like `read_folder`, except that a video or a bag is one entry and is not opened."""
    with wrap_open_errors():
        hierarchies = _scan_dataset(root := Path(path), normalize_split(split))
    level = 2 if by_instance else 1
    has_color = any(files.rgb and not isinstance(files, Recording) for files in hierarchies)
    for files, hierarchy in hierarchies.items():
        if has_color and files.rgb is None:
            raise ValueError(
                f"{files} is named as depth but, unlike other frames, has no color file; "
                "add one, or rename or move the depth file"
            )
        if len(hierarchy) < level:
            raise ValueError(
                f"{files} is not in an instance directory; arrange {root} as "
                "class/instance/image, or omit by_instance (--by-instance)"
            )
    labels = _format_names([hierarchy[:level] for hierarchy in hierarchies.values()])
    groups = _format_names([hierarchy[: level + 1] for hierarchy in hierarchies.values()])
    entries = apply_camera_parameters(list(hierarchies), depth_unit, intrinsics)
    return make_dataset(entries, labels, groups)


def make_dataset(entries: Sequence[FrameFiles], labels: list[str], groups: list[str]) -> Dataset:
    """Make three arrays, so that one index array or boolean mask can split them all."""
    return np.fromiter(entries, object, len(entries)), np.array(labels), np.array(groups)


def _scan_dataset(root: Path, split: str | None) -> dict[FrameFiles, _Hierarchy]:
    """Map each frame of one split of `root` to its class, instance and recording."""
    if get_suffix(root.name) in archives.ARCHIVE_SUFFIXES and not root.is_dir():
        return {files: _infer_hierarchy(files, (), True) for files in archives.list_archive(root)}
    pairer = FilePairer()
    levels, splits = _parse_directories(root, pairer.listings)
    frames = [(f, directory) for directory in levels for f in pairer.list_frames(directory)]
    listed_classes = {(splits[directory], levels[directory][:1]) for _, directory in frames}
    annotated = {files for files, _ in frames if _ANNOTATED_NAME.fullmatch(files.name)}
    warn_about_paths("Skipped the output of --annotate", sorted(map(str, annotated)), 4)
    frames = [pair for pair in frames if pair[0] not in annotated]
    if not frames:
        raise ValueError(f"{root} contains no images; expected one image directory per class")
    frame_splits = [splits[directory] for _, directory in frames]
    frames = [frames[i] for i in select_split(frame_splits, [f for f, _ in frames], split, root)]
    is_flat = not any(levels[directory] for _, directory in frames)
    # A rare class may be absent from a validation or test split.
    checked_splits = {splits[directory] for _, directory in frames} & {(), ("train",)}
    for directory, hierarchy in levels.items():
        is_empty = (splits[directory], hierarchy) not in listed_classes
        is_class = len(hierarchy) == 1 and pairer.listings.get_modality(directory) is None
        if is_empty and is_class and not is_flat and splits[directory] in checked_splits:
            raise ValueError(f"{directory} contains no images; add some, or move the directory")
    return {f: _infer_hierarchy(f, levels[directory], is_flat) for f, directory in frames}


def _parse_directories(
    root: Path, listings: ListingCache
) -> tuple[dict[Path, _Hierarchy], dict[Path, tuple[str, ...]]]:
    """Map each directory to its hierarchy, and to its split if any. Neither includes modalities."""
    levels: dict[Path, _Hierarchy] = {root: ()}
    splits: dict[Path, tuple[str, ...]] = {root: ()}
    for parent in (directories := list(listings.walk_tree(root))):
        listing, hierarchy = listings[parent], levels[parent]
        split_names = _find_splits(parent, listings, is_in_class=bool(hierarchy))
        # Among class directories, one that is named "mask" or "depth" is also a class.
        has_modalities = hierarchy or len(listing.modalities) == len(listing.subdirectories)
        for name in listing.subdirectories:
            path = parent / name
            splits[path] = splits[parent] or ((split_names[name],) if name in split_names else ())
            is_modality = has_modalities and name in listing.modalities
            is_file = hierarchy and listings[path].is_bag
            is_wrapper = (
                not hierarchy and listing.subdirectories == [name] and _has_splits(path, listings)
            )
            is_level = not (name in split_names or is_modality or is_file or is_wrapper)
            levels[path] = (*hierarchy, _read_label(path)) if is_level else hierarchy
    if any(splits.values()) and not any(splits[root / n] for n in listings[root].subdirectories):
        for path in directories:  # splits are within classes, of which some may have only one
            split = parse_split(path.name) if len(levels[path]) == 2 else None
            splits[path] = splits[path] or splits.get(path.parent) or ((split,) if split else ())
    return {path: levels[path] for path in directories}, splits


def _find_splits(directory: Path, listings: ListingCache, is_in_class: bool) -> dict[str, str]:
    """Return the subdirectories that are splits, and not classes such as "train" or "valid"."""
    paths = [directory / name for name in listings[directory].subdirectories]
    candidates = [path for path in paths if can_be_split(path.name)]
    if not candidates or any((path / LABEL_FILE).exists() for path in candidates):
        return {}
    trees = {path.name: list(listings.walk_tree(path))[1:] for path in paths}
    descendants = {
        name: {path.name for path in tree if listings.get_modality(path) is None}
        for name, tree in trees.items()
    }
    return find_split_directories(directory, descendants, is_in_class)


def _has_splits(directory: Path, listings: ListingCache) -> bool:
    """Return whether `directory` is a whole data set, as unzipping one creates, and no class."""
    names = _find_splits(directory, listings, is_in_class=True)
    return any(listings[directory / name].subdirectories for name in names)


def _read_label(directory: Path) -> str:
    if not (path := directory / LABEL_FILE).is_file():
        return normalize_unicode(directory.name)
    with wrap_decode_errors(str(path), "save it as UTF-8 text"):
        return normalize_unicode(path.read_text("utf-8-sig").strip("\n")) or directory.name


def _infer_hierarchy(files: FrameFiles, hierarchy: _Hierarchy, is_flat: bool) -> _Hierarchy:
    """Complete the `hierarchy` given by a frame's directories from its file name."""
    if files.error:  # fail before any time is spent on training
        raise ValueError(files.error)
    name = normalize_unicode(files.name)
    washington = parse_washington(name)
    if not hierarchy and (label := archives.parse_label(files)):
        return (normalize_unicode(label),)
    if not hierarchy:
        subject, _, suffix = name.partition(".")
        has_label = washington or (suffix and suffix.lower() not in IMAGE_SUFFIXES)
        if not is_flat or isinstance(files, Recording) or not has_label:
            raise ValueError(f"{files} has no class; move it into a class directory")
        hierarchy = (washington[0] if washington else subject,)
    if washington is None:
        return hierarchy
    category, instance_number, video, _ = washington
    instance = hierarchy[1] if len(hierarchy) > 1 else f"{category}_{instance_number}"
    return hierarchy[0], instance, f"{instance}_{video}"


def _format_names(hierarchies: list[_Hierarchy]) -> list[str]:
    """Return the last level of each, or full paths if names collide, as in cup/1 and can/1."""
    distinct = set(hierarchies)
    is_unique = len({hierarchy[-1] for hierarchy in distinct}) == len(distinct)
    return [(each[-1] if is_unique else "/".join(each)).strip() for each in hierarchies]
