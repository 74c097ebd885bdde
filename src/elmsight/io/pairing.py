"""Group color, depth and mask files into frames.

Single paths and whole data sets use the same code, so both are paired identically.
"""

import os
from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path

from elmsight.io.images import filenames
from elmsight.io.images.archives import list_archive
from elmsight.io.images.decoding import is_high_bit_depth_gray, is_lossy_photo
from elmsight.io.images.filenames import COLOR, DEPTH, MASK, get_stem, get_suffix, parse_filename
from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.listing import ListingCache
from elmsight.io.recordings.recording import Recording

_Source = tuple[Path, int | None]  # a directory, and the modality that it imposes on its files
_PathsByKey = dict[str, tuple[list[str], ...]]  # the paths of each frame, indexed by modality
_FrameByPath = dict[str, FrameFiles]  # in natural order, with an entry for each file of a frame
# Files with these suffixes are never depth maps, even if their names contain "depth".
_NON_DEPTH_SUFFIXES = {"json", "md", "bak", "xmp", "log", *filenames.RECORDING_SUFFIXES}
_MAX_LOOKUPS = 16  # per directory; beyond this, pairing all files is cheaper than one search each


class FilePairer:
    """Pairs each directory once. Use one pairer per API call, so that later calls see changes."""

    def __init__(self) -> None:
        self.listings = ListingCache()
        self._find_sources = cache(partial(_find_sources, listings=self.listings))
        self._frames: dict[tuple[_Source, ...], _FrameByPath] = {}
        self._lookup_counts: Counter[Path] = Counter()

    def list_frames(self, directory: Path) -> list[FrameFiles]:
        """List the frames whose primary file is in `directory`, followed by its recordings."""
        listing, prefix = self.listings[directory], _get_prefix(directory)
        if listing.is_bag:
            return [Recording(str(directory))]
        frames = self._pair_directory(directory).items()
        images = [files for path, files in frames if path == str(files) == prefix + files.name]
        # An animated PNG is rare, and finding it would mean opening every PNG of a data set.
        images = [
            Recording.from_animation(f) if get_suffix(str(f)) in filenames.ANIMATION_SUFFIXES else f
            for f in images
        ]
        images += [files for name in listing.archives for files in list_archive(directory / name)]
        return images + [Recording.from_path(directory / name) for name in listing.recordings]

    def find_frame(self, path: Path) -> FrameFiles | None:
        """Find the frame that `path` belongs to, or None if its directory has no such image."""
        self._lookup_counts[directory := path.parent] += 1
        is_search = self._lookup_counts[directory] <= _MAX_LOOKUPS
        try:
            key = parse_filename(path.name)[1] if is_search else None
            return self._pair_directory(directory, key).get(str(path))
        except OSError:  # any error is reported when the file is read
            return None

    def _pair_directory(self, directory: Path, key: str | None = None) -> _FrameByPath:
        """Pair the files of `directory`. With `key`, only that frame is guaranteed complete."""
        sources = self._find_sources(directory)
        if sources not in self._frames:
            if key is not None:
                return _pair_files(sources, self.listings, key)
            self._frames[sources] = _pair_files(sources, self.listings, None)
        return self._frames[sources]


def _get_prefix(directory: Path) -> str:
    """Return the path prefix of files in `directory`. Joining strings is 10x faster than Paths."""
    return str(directory / "_")[:-1]


def _find_sources(directory: Path, listings: ListingCache) -> tuple[_Source, ...]:
    """Find the directories whose files can pair with those of `directory`, including itself."""
    # A directory with modality subdirectories is a class or an instance, whatever its name.
    absolute = Path(os.path.abspath(directory))  # noqa: PTH100 - resolve() would follow symlinks
    has_modality = listings.get_modality(absolute) is not None and not listings[absolute].modalities
    base = absolute.parent if has_modality else absolute
    siblings = [(base / name, modality) for name, modality in listings[base].modalities.items()]
    sources: list[_Source] = [s for s in siblings if not listings[s[0]].modalities]
    if sources:  # cup/rgb, cup/depth
        sources.append((base, None))
    elif top := next((p for p in absolute.parents if listings.get_modality(p) is not None), None):
        modalities = listings[top.parent].modalities  # rgb/cup, depth/cup
        for name, modality in modalities.items():
            path = _find_counterpart(top.parent / name, absolute.relative_to(top), listings)
            if path.is_dir() and not listings[path].modalities:
                sources.append((path, modality))
        has_color = COLOR in map(filenames.parse_directory_name, modalities)
        if sources == [(absolute, DEPTH)] and has_color:
            return ((directory, DEPTH),)  # still depth, although its color directory is missing
    if len(sources) < 2 or all(path != absolute for path, _ in sources):
        return ((directory, None),)
    # Keep paths relative if the caller's path is relative.
    paths = {p: p if directory.is_absolute() else Path(os.path.relpath(p)) for p, _ in sources}
    paths[absolute] = directory
    return tuple((paths[path], modality) for path, modality in sources)


def _find_counterpart(top: Path, relative: Path, listings: ListingCache) -> Path:
    """Return `top / relative`, except that ROS's color/image_raw maps to depth/image_rect_raw."""
    if filenames.strip_stop_words(str(relative)) or len(names := listings[top].subdirectories) != 1:
        return top / relative
    return top / (relative if filenames.strip_stop_words(names[0]) else names[0])


def _pair_files(
    sources: tuple[_Source, ...], listings: ListingCache, search_key: str | None
) -> _FrameByPath:
    paths: _PathsByKey = defaultdict(lambda: ([], [], []))
    fallback_depths: dict[str, str] = {}  # by key: files that are not images but may be depth
    for directory, directory_modality in sources:
        listing, prefix = listings[directory], _get_prefix(directory)
        if search_key is None:
            names, images = listing.files, listing.images
        else:
            names = filenames.filter_by_key(listing.files, search_key)
            images = listing.select_images(names)
        for name in images:
            modality, key = parse_filename(name)
            index = (modality or COLOR) if directory_modality is None else directory_modality
            paths[key][index].append(prefix + name)
        for name in sorted(set(names).difference(images)):
            modality, key = parse_filename(f"{get_stem(name)}.npy")
            suffix, is_depth = get_suffix(name), DEPTH in (modality, directory_modality)
            if suffix in filenames.DEPTH_SUFFIXES or (
                is_depth and suffix not in _NON_DEPTH_SUFFIXES
            ):
                if key not in fallback_depths or suffix == "npz":
                    fallback_depths[key] = prefix + name
                if is_depth and suffix in filenames.ARRAY_SUFFIXES:
                    paths.setdefault(key, ([], [], []))  # a frame even without a color file
    for key in paths.keys() & fallback_depths.keys():
        if not paths[key][DEPTH]:
            paths[key][DEPTH].append(fallback_depths[key])
    _merge_similar_keys(paths)
    # A directory "mask" whose parent contains no images is a class with that name.
    is_mask_class = [m for _, m in sources] == [MASK, None] and not listings[sources[1][0]].images
    frames: _FrameByPath = {}
    for key in sorted(paths, key=filenames.make_natural_key):
        colors, depths, masks = map(sorted, paths[key])
        if is_mask_class:
            colors, masks = colors + masks, []
        frames |= _build_frames(colors, depths, masks)
    return frames


def _merge_similar_keys(paths: _PathsByKey) -> None:
    """Merge each key without color into the only key with color that differs in stop words."""
    if not (unpaired_keys := [key for key in paths if not paths[key][COLOR]]):
        return
    color_keys = defaultdict(list)
    for key in paths.keys() - unpaired_keys:
        color_keys[filenames.strip_stop_words(key)].append(key)
    for key in unpaired_keys:
        if len(matches := color_keys[filenames.strip_stop_words(key)]) == 1:
            for target, additions in zip(paths[matches[0]], paths.pop(key), strict=True):
                target.extend(additions)


def _build_frames(colors: list[str], depths: list[str], masks: list[str]) -> _FrameByPath:
    """Build the frames from the files that share one key."""
    if not colors and not depths:
        return {path: _build_mask_only_frame(path) for path in masks}
    photos = list(filter(is_lossy_photo, masks))
    masks = [path for path in masks if path not in photos]
    if not colors:  # "with_mask.jpg" and its depth
        colors, photos = photos, []
    if len(colors) == 2 and not depths:  # x.jpg with x.npy, or with a 16-bit x.png
        arrays = [path for path in colors if get_suffix(path) in filenames.DEPTH_SUFFIXES]
        arrays = arrays or list(filter(is_high_bit_depth_gray, colors))
        if len(arrays) == 1:
            colors, depths = [path for path in colors if path not in arrays], arrays
    if not depths and not masks:
        return {path: FrameFiles(path) for path in colors + photos}
    error = None
    for modality, paths in (("color", colors), ("depth", depths), ("mask", masks)):
        if len(paths) > 1:
            error = f"{paths[0]} and {paths[1]} are both the {modality} of one frame; move one away"
    rgb, depth, mask = (paths[0] if paths else None for paths in (colors, depths, masks))
    frames = dict.fromkeys(colors + depths + masks, FrameFiles(rgb, depth, mask, error=error))
    return frames | {path: FrameFiles(path) for path in photos}


def _build_mask_only_frame(path: str) -> FrameFiles:
    if get_suffix(path) in filenames.PHOTO_SUFFIXES or is_lossy_photo(path):  # "with_mask.jpg"
        return FrameFiles(path)
    error = f"{path} is named as a mask but has no color or depth file; add one, or rename the mask"
    return FrameFiles(mask=path, error=error)
