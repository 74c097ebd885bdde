"""Parse file and directory names into a modality (color, depth or mask) and a frame key."""

import re
import unicodedata

COLOR, DEPTH, MASK = range(3)

_MODALITY_BY_WORD = {
    **dict.fromkeys(("rgb", "color", "colour", "crop"), COLOR),
    **dict.fromkeys(("depth", "depths", "depthcrop"), DEPTH),
    **dict.fromkeys(("mask", "masks", "maskcrop"), MASK),
}
_CROP_NAME = re.compile(r"(.*)_((?:depth|mask)?crop)", re.IGNORECASE | re.ASCII)
# Words that capture tools and ROS topics add to a modality word.
_STOP_WORDS = (
    "images?|imgs?|frames?|maps?|raw|rect|rectified|aligned|registered|camera|cam|compressed|data"
)
_STOP_WORD = re.compile(rf"{_STOP_WORDS}|png|jpe?g|npy|to", re.IGNORECASE | re.ASCII)
# A modality word is delimited by non-letters, stop words or a camel-case boundary: "depth_3",
# "depthImage3" and "kinectDepth3" match, and "damask" and "FaceMask" do not.
_MODALITY_WORD = re.compile(
    rf"(?:(?<![^\W\d_])(?a:{_STOP_WORDS})*|(?-i:(?<=[a-z])(?=Depth|Colou?r|RGB|Rgb)))"
    rf"((?a:rgb|colou?r|depth|mask))(?a:{_STOP_WORDS})*(?![^\W\d_])",
    re.IGNORECASE,
)
_ALIGNMENT_PHRASE = re.compile(  # the modality of "depth_to_color" is depth
    r"(depth|colou?r|rgb)[-_ ]?(?:aligned|registered)?[-_ ]?(?:to|2)[-_ ]?(?:depth|colou?r|rgb)",
    re.IGNORECASE | re.ASCII,
)
_TOKEN = re.compile(r"[^\W\d_]+|\d+")
_IMAGES_NAME = re.compile(r"(jpeg)?[-_ ]?(images?|imgs?)([-_ ]raw|[-_ ]rect)?", re.IGNORECASE)
_WASHINGTON_NAME = re.compile(r"(.+)_(\d+)_(\d+)_(\d+)_(?:depth|mask)?crop\.\w+", re.IGNORECASE)
_DIGITS = re.compile(r"\d+", re.ASCII)

PHOTO_SUFFIXES = {"jpg", "jpeg", "jpe", "jfif", "mpo", "heic", "heif", "hif", "avif"}
ANIMATION_SUFFIXES = {"gif", "webp", "avif", "apng"}
# These are listed as images, so that they raise an error instead of being skipped.
_UNSUPPORTED_IMAGE_SUFFIXES = {"jxl", "jp2", "exr", "tga", "dng", "cr2", "nef", "arw"}
IMAGE_SUFFIXES = {"png", "bmp", "tif", "tiff", "npy", "pbm", "pgm", "ppm", "pnm"}
IMAGE_SUFFIXES |= {"pfm", *PHOTO_SUFFIXES, *ANIMATION_SUFFIXES, *_UNSUPPORTED_IMAGE_SUFFIXES}
DEPTH_SUFFIXES = {"npy", "npz", "pfm", "exr"}  # depth even without a modality word
# These are depth only if the name of the file or its directory has the modality word.
ARRAY_SUFFIXES = {"npz", "raw", "bin", "dat", "mat", "h5", "hdf5", "pkl", "pt", "dpt"}
_TABLE_SUFFIXES = {"csv", "txt", "xml", "yml", "yaml"}
UNSUPPORTED_SUFFIXES = _UNSUPPORTED_IMAGE_SUFFIXES | _TABLE_SUFFIXES | (ARRAY_SUFFIXES - {"npz"})
VIDEO_SUFFIXES = {"mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "mpeg", "wmv", "mjpeg", "mjpg"}
VIDEO_SUFFIXES |= {"flv", "ogv", "3gp", "ts", "mts", "m2ts", "h264", "h265", "hevc", "y4m", "mxf"}
VIDEO_SUFFIXES |= {"vob", "m2v", "dv", "asf", "3g2"}
RECORDING_SUFFIXES = VIDEO_SUFFIXES | {"bag", "mcap", "db3"}


def normalize_unicode(text: str) -> str:
    """Normalize `text` to NFC, because macOS stores file names decomposed."""
    return unicodedata.normalize("NFC", text)


def get_suffix(name: str) -> str:
    """Return the lowercase extension of `name`, without the dot."""
    return name.rpartition(".")[2].lower() if "." in name else ""


def get_stem(name: str) -> str:
    return name.rsplit(".", 1)[0]


def parse_directory_name(name: str) -> int | None:
    """Return the modality that a directory's name implies regardless of its siblings, if any.

    >>> [parse_directory_name(name) for name in ("rgb", "camera_depth_image_raw", "depth_gauge")]
    [0, 1, None]
    """
    if name.lower() in _MODALITY_BY_WORD:
        return None if name.lower().endswith("crop") else _MODALITY_BY_WORD[name.lower()]
    modality, key = _split_modality(name)
    words = _TOKEN.findall(key.lower())
    is_topic = "image" in words and ("raw" in words or "rect" in words)
    has_stop_word = any(map(_STOP_WORD.fullmatch, words))
    is_generic = all(_STOP_WORD.fullmatch(w) or (has_stop_word and w.isdigit()) for w in words)
    return modality if is_topic or is_generic else None


def can_have_modality(name: str) -> bool:
    """Return whether `infer_directory_modalities` could assign a modality to this directory."""
    has_word = name.lower() in _MODALITY_BY_WORD or _split_modality(name)[0] is not None
    return has_word or bool(_IMAGES_NAME.fullmatch(name))


def infer_directory_modalities(names: list[str]) -> dict[str, int]:
    """Infer the modalities of sibling directories, whose names disambiguate each other.

    >>> infer_directory_modalities(["images", "depth", "notes"])
    {'images': 0, 'depth': 1}
    """
    parsed = {name: _split_modality(name) for name in names if can_have_modality(name)}
    explicit = {name: parse_directory_name(name) for name in parsed}
    has_color, has_depth = COLOR in explicit.values(), DEPTH in explicit.values()
    pairs, modalities = set(parsed.values()), {}
    for name, (modality, key) in parsed.items():
        if (explicit_modality := explicit[name]) is not None:
            modalities[name] = explicit_modality
        elif modality is not None and {(COLOR, key), (DEPTH, key)} <= pairs:  # left_rgb, left_depth
            modalities[name] = modality
        elif modality == DEPTH and has_color:
            modalities[name] = DEPTH
        elif modality in (None, COLOR) and has_depth and not has_color:
            modalities[name] = COLOR
    return modalities


def parse_filename(name: str) -> tuple[int | None, str]:
    """Return the modality in a file name, if any, and the key shared by all files of its frame.

    >>> [parse_filename(name) for name in ("color_0_12.png", "0_12_depth.TIF", "0_12.jpg")]
    [(0, '0_12'), (1, '0_12'), (None, '0_12')]
    """
    has_extension = (suffix := get_suffix(name)) in IMAGE_SUFFIXES or suffix in ARRAY_SUFFIXES
    stem = normalize_unicode(get_stem(name) if has_extension else name)
    # The Washington data set stores full frames beside their crops, so "crop" stays in the key.
    if match := _CROP_NAME.fullmatch(stem):
        return _MODALITY_BY_WORD[match[2].lower()], f"{match[1]}_crop"
    return _split_modality(stem)


def _split_modality(stem: str) -> tuple[int | None, str]:
    parts = _MODALITY_WORD.split(_ALIGNMENT_PHRASE.sub(r"\1", stem))
    if len(parts) == 1:
        return None, stem
    key_parts = (part.strip("_-. ") for part in parts[::2])
    return _MODALITY_BY_WORD[parts[-2].lower()], "_".join(filter(None, key_parts))


def strip_stop_words(key: str) -> str:
    """Remove the stop words from `key`. Color and depth names often differ only in these.

    >>> strip_stop_words("camera_image_rect_raw_07"), strip_stop_words("frame07")
    ('07', '07')
    """
    return "_".join(word for word in _TOKEN.findall(key) if not _STOP_WORD.fullmatch(word))


def filter_by_key(names: list[str], key: str) -> list[str]:
    """Quickly select a superset of the `names` whose key equals `key` up to stop words."""
    for token in sorted(set(strip_stop_words(key).split("_")) - {"crop"}, key=len, reverse=True):
        names = [n for n in names if token in (n if n.isascii() else normalize_unicode(n))]
    numbers = set(_DIGITS.findall(key))
    return [name for name in names if numbers.issubset(_DIGITS.findall(name))]


def make_natural_key(name: str) -> tuple[str, str]:
    """Make a sort key that orders numbers by value, so that frame 6 precedes frame 11."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), normalize_unicode(name).casefold()), name


def parse_washington(name: str) -> tuple[str, int, int, int] | None:
    """Parse a Washington RGB-D file name into (category, instance, video, frame), or return None.

    >>> parse_washington("soda_can_4_2_116_crop.png")
    ('soda_can', 4, 2, 116)
    """
    match = _WASHINGTON_NAME.fullmatch(name)
    return None if match is None else (match[1], int(match[2]), int(match[3]), int(match[4]))
