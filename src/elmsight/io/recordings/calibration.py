"""Derive the intrinsics of a bag's images from its sensor_msgs CameraInfo messages."""

import re

from elmsight.core.camera import Intrinsics
from elmsight.io.recordings.messages import Message
from elmsight.io.recordings.topics import Topic

_RECTIFIED = re.compile(r"(?<![a-z])rect(ified)?(?![a-z])")


def find_calibration(
    infos: dict[str, Message], topics: list[Topic]
) -> tuple[Message, Topic] | None:
    """Find the calibration in the namespace of one of `topics`, or else with its frame_id."""
    infos = {name: info for name, info in infos.items() if _get_matrix(info, "k")[0] > 0}
    for topic in topics:
        namespace = topic.raw_name.rpartition("/")[0]
        siblings = [info for name, info in infos.items() if name.rpartition("/")[0] == namespace]
        same_frame = [info for info in infos.values() if info.header.frame_id == topic.frame_id]
        if siblings or len(same_frame) == 1:
            return (siblings or same_frame)[0], topics[0]
    return None


def compute_intrinsics(info: Message, topic: Topic, shape: tuple[int, int]) -> Intrinsics:
    """Apply the region of interest, and the binning or scaling that gives images of `shape`."""
    fx, _, cx, _, _, fy, cy, *_ = _get_matrix(info, "p")
    if not (fx > 0 and _RECTIFIED.search(topic.name)):
        fx, _, cx, _, fy, cy, *_ = _get_matrix(info, "k")
    roi = info.roi
    x_scale = shape[1] / (roi.width or info.width or shape[1] * max(info.binning_x, 1))
    y_scale = shape[0] / (roi.height or info.height or shape[0] * max(info.binning_y, 1))
    return fx * x_scale, fy * y_scale, (cx - roi.x_offset) * x_scale, (cy - roi.y_offset) * y_scale


def _get_matrix(info: Message, name: str) -> list[float]:
    """Return a row-major matrix, whose name is uppercase in ROS 1. It is zero if uncalibrated."""
    return list(map(float, getattr(info, name if hasattr(info, name) else name.upper())))
