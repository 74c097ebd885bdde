"""Select the color and depth topics of a bag."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# These use depth encodings too. The last keyword decides, and "depth_to_ir" is depth.
_NOT_DEPTH = re.compile(
    r"(?<![a-z])(?<!to_)(ir|infra(red)?|thermal|amplitude|intensity|confidence|disparity)"
    r"(?![a-z])(?!.*depth)"
)
_AMBIGUOUS_ENCODINGS = "mono16", "16SC1", "32SC1", "png", ""  # depth only if named so
_ALIGNED = re.compile(r"aligned|registered|to_rgb|to_colou?r")
_UNALIGNED = re.compile(r"(un|non|not)_?(aligned|registered)|to_(infra|ir)")


class Topic(NamedTuple):
    """An image topic, described by its first message."""

    name: str
    encoding: str
    frame_id: str

    @property
    def raw_name(self) -> str:
        """The name of the corresponding uncompressed topic."""
        return re.sub(r"/(compressed\w*|zstd)$", "", self.name)

    @property
    def transport_rank(self) -> int:
        """The order of preference among the transports of one topic, from raw to lossy."""
        ranks = {"": 0, "/zstd": 1, "/compressedDepth": 2 if self.is_depth else 4}
        return ranks.get(self.name.removeprefix(self.raw_name), 3)

    @property
    def is_depth(self) -> bool:
        is_named_depth = "depth" in self.name.lower() and self.encoding in _AMBIGUOUS_ENCODINGS
        is_candidate = is_named_depth or self.encoding in ("16UC1", "32FC1", "64FC1")
        return is_candidate and not _NOT_DEPTH.search(self.raw_name.lower())

    @property
    def is_gray(self) -> bool:
        return self.encoding.startswith("mono") or self.encoding.endswith("C1")


def select_topics(
    path: str, topics: list[Topic], requested: Sequence[str]
) -> tuple[Topic | None, Topic | None]:
    """Return the color and depth topics among those `requested`, or else the only suitable ones."""
    if not topics:
        raise ValueError(
            f"{path} has no topic of type Image or CompressedImage; other types, such as video "
            "packets, are unsupported, so republish them with image_transport"
        )
    available = ", ".join(f"{topic.name} ({topic.encoding})" for topic in topics)
    remedy = f"from {available}, select color, its aligned depth or both with topics (--topic)"
    by_name = {topic.name.lstrip("/"): topic for topic in topics}
    if missing := [name for name in requested if name.lstrip("/") not in by_name]:
        raise ValueError(f"{path} has no image topic {missing[0]}; {remedy}")
    if requested:
        candidates = list({by_name[name.lstrip("/")] for name in requested})
    else:  # one transport of each topic
        worst_first = sorted(topics, key=lambda topic: -topic.transport_rank)
        candidates = list({topic.raw_name: topic for topic in worst_first}.values())
    depths = [topic for topic in candidates if topic.is_depth]
    colors = [topic for topic in candidates if not topic.is_depth]
    if not requested:  # prefer color to infrared
        colors = [topic for topic in colors if not topic.is_gray] or colors
    if len(colors) > 1:
        raise ValueError(f"{path} has more than one color topic; {remedy}")
    if colors and depths and not requested:
        if not (best_score := max(_score_alignment(depth, colors[0]) for depth in depths)):
            detail = "" if colors[0].frame_id else " (whose frame_id is empty)"
            raise ValueError(f"{path} has no depth aligned to its color topic{detail}; {remedy}")
        depths = [depth for depth in depths if _score_alignment(depth, colors[0]) == best_score]
    if len(depths) > 1:
        raise ValueError(f"{path} has more than one depth topic; {remedy}")
    return next(iter(colors), None), next(iter(depths), None)


def _score_alignment(depth: Topic, color: Topic) -> int:
    """Score the evidence that `depth` is aligned to `color`: an equal frame_id, and its name."""
    if _UNALIGNED.search(name := depth.name.lower()):
        return 0
    return 2 * (depth.frame_id == color.frame_id != "") + bool(_ALIGNED.search(name))
