"""Read ROS 1 bags, ROS 2 bags and MCAP files with rosbags."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from elmsight.core.frame import Frame, format_frame_name
from elmsight.core.pixels import infer_value_range
from elmsight.core.raster import Raster
from elmsight.extras import require_extra
from elmsight.io.errors import wrap_decode_errors
from elmsight.io.recordings.calibration import compute_intrinsics, find_calibration
from elmsight.io.recordings.messages import ZSTD_SIGNATURE, Message, decode_message, get_encoding
from elmsight.io.recordings.realsense import read_realsense
from elmsight.io.recordings.synchronization import pair_by_time
from elmsight.io.recordings.topics import Topic, select_topics

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_REALSENSE_TOPIC = re.compile(r"/device_\d+/sensor_\d+/")
_MAX_SKEW_NANOSECONDS = 50_000_000  # between color and its depth: half a frame at 10 Hz
_MAX_UNPAIRED_FRACTION = 0.1  # of the color frames; cameras normally drop fewer
_WHITE_LEVEL_FRAMES = 8  # sampled evenly, since exposure may still be settling in the first
_wrap_errors = partial(
    wrap_decode_errors, remedy="if it is truncated, repair it with rosbag reindex or mcap recover"
)


def read_bag(
    path: str, depth_unit: float | None, intrinsics: Sequence[float] | None, topics: Sequence[str]
) -> Iterator[Frame]:
    """Yield each color image with its depth. RealSense recordings are read with pyrealsense2."""
    with ExitStack() as stack:
        bag = _open_bag(path, stack)
        if any(map(_REALSENSE_TOPIC.match, bag.topics)):
            stack.close()
            yield from read_realsense(path, depth_unit, intrinsics)
            return
        images = _read_first_messages(bag, path, _IMAGE_TYPES).items()
        with _wrap_errors(path):  # a transport that cannot encode its topic publishes no data
            available = [
                Topic(n, get_encoding(m), m.header.frame_id) for n, m in images if len(m.data)
            ]
        color, depth = select_topics(path, available, topics)
        selected = [topic for topic in (color, depth) if topic]
        messages = _iter_messages(bag, path, selected[0].name)
        if color and depth:  # one reader each, so that neither topic is buffered in memory
            depths = _iter_messages(_open_bag(path, stack), path, depth.name)
            pairs = pair_by_time(messages, depths, _MAX_SKEW_NANOSECONDS)
        else:
            pairs = ((stamp, message, message) for stamp, message in messages)
        camera_infos = _read_first_messages(bag, path, ["sensor_msgs/msg/CameraInfo"])
        calibration = None if intrinsics else find_calibration(camera_infos, selected)
        start_stamp, frame_count, value_range = None, 0, None
        for stamp, color_message, depth_message in pairs:
            start_stamp = stamp if start_stamp is None else start_stamp
            time = (stamp - start_stamp) / 1e9
            with _wrap_errors(name := format_frame_name(path, time)):
                values = decode_message(color_message) if color else None
                distances = decode_message(depth_message) if depth else None
            if color and values is not None and values.itemsize > 1 and value_range is None:
                value_range = _infer_value_range(bag, path, color.name)
            rgb = None if values is None else Raster(values, value_range=value_range)
            frame = Frame(rgb, distances, None, depth_unit, intrinsics, name=name, time=time)
            if calibration:
                frame.intrinsics = compute_intrinsics(*calibration, frame.shape)
            yield frame
            frame_count += 1
        if not frame_count:
            raise ValueError(
                f"{path} has no depth within {_MAX_SKEW_NANOSECONDS / 1e9} s of any color frame; "
                "record both with one clock, or select only one with topics (--topic)"
            )
        total = bag.topics[selected[0].name].msgcount
        if color and depth and total - frame_count > _MAX_UNPAIRED_FRACTION * total:
            warnings.warn(
                f"{total - frame_count} of the {total} color frames of {path} have no depth and "
                f"were skipped; to read them all, select only {color.name} with topics (--topic).",
                stacklevel=2,
            )


def _open_bag(path: str, stack: ExitStack) -> "AnyReader":
    with require_extra("video", f"Reading {path}"):
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

    with _wrap_errors(path):
        typestore = get_typestore(Stores.ROS2_HUMBLE)  # older ROS 2 bags have no type definitions
        return stack.enter_context(AnyReader([Path(path)], default_typestore=typestore))


def _iter_messages(
    bag: "AnyReader", path: str, topic: str, start: int | None = None
) -> Iterator[tuple[int, Message]]:
    """Yield the messages of `topic` with their capture time, or else their log time, in ns."""
    from imagecodecs import zstd_decode

    with _wrap_errors(path):
        for connection, log_time, data in bag.messages(bag.topics[topic].connections, start):
            if data[:4] == ZSTD_SIGNATURE:  # only a bag directory's metadata declares this
                data = bytes(zstd_decode(data))
            message: Message = bag.deserialize(data, connection.msgtype)
            stamp = message.header.stamp
            yield stamp.sec * 10**9 + stamp.nanosec or log_time, message


def _read_first_messages(bag: "AnyReader", path: str, types: Sequence[str]) -> dict[str, Message]:
    """Read the first message of each non-empty topic that has one of the message `types`."""
    names = [name for name, topic in bag.topics.items() if topic.msgtype in types]
    return {n: first[1] for n in names if (first := next(_iter_messages(bag, path, n), None))}


def _infer_value_range(bag: "AnyReader", path: str, topic: str) -> tuple[float, float]:
    """Infer one black level and one white level for all frames, so that brightness never jumps."""
    starts = range(bag.start_time, bag.end_time, bag.duration // _WHITE_LEVEL_FRAMES + 1)
    firsts = [next(_iter_messages(bag, path, topic, start), None) for start in starts]
    with _wrap_errors(path):
        frames = [decode_message(first[1]) for first in firsts if first]
        return infer_value_range(np.concatenate(frames))
