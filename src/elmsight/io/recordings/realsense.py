"""Read a RealSense camera or its recordings with pyrealsense2."""

import ctypes
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from elmsight.core.frame import Frame, format_frame_name
from elmsight.io.errors import wrap_decode_errors
from elmsight.io.recordings.messages import unpack_rows
from elmsight.io.recordings.synchronization import pair_by_time

if TYPE_CHECKING:
    from pyrealsense2 import composite_frame, video_frame

_FRAME_TIMEOUT_MS = 5000  # for a live camera
_LIVE_MODE = 640, 480, 30  # width, height and frame rate; the default may be 1080p
_WARM_UP_FRAMES = 30  # of a live camera, while its auto-exposure settles
_POLL_INTERVAL_MS = 100  # between checks for the end of a recording
_ROS_ENCODINGS = {"y8": "mono8", "y16": "mono16"}  # where RealSense's names differ


def read_realsense(
    path: str | None, depth_unit: float | None, intrinsics: Sequence[float] | None
) -> Iterator[Frame]:
    """Yield aligned frames from the recording at `path`, or from the camera if `path` is None."""
    name, start_ms = path or "the RealSense", None
    try:
        rs = _import_pyrealsense(name)
        frame_sets = _iter_recorded_frames(rs, path) if path else _iter_camera_frames(rs)
        for frames in islice(frame_sets, 0 if path else _WARM_UP_FRAMES, None):
            color, depth = frames.get_color_frame(), frames.get_depth_frame()  # falsy if absent
            primary = color or depth
            start_ms = primary.timestamp if start_ms is None else start_ms
            time = (primary.timestamp - start_ms) / 1000
            camera = primary.profile.as_video_stream_profile().intrinsics
            yield Frame(
                _decode_color(color, name) if color else None,
                np.asarray(depth.get_data()) if depth else None,
                depth_unit=depth_unit or (depth.get_units() if depth else None),
                intrinsics=intrinsics or (camera.fx, camera.fy, camera.ppx, camera.ppy),
                name=format_frame_name(name, time),
                time=time,
            )
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"cannot read {name}: {reason}; try it in RealSense Viewer") from error


def _iter_camera_frames(rs: ModuleType) -> Iterator["composite_frame"]:
    """Yield the aligned frame sets of the connected camera."""
    context, config = rs.context(), rs.config()
    if not len(context.query_devices()):
        raise ValueError(
            "No RealSense camera was found; connect one, or pass a recording. An L515 is not "
            "detected by librealsense 2.55 or later"
        )
    pipeline, aligner = rs.pipeline(context), rs.align(rs.stream.color)
    for width, height, frame_rate in (_LIVE_MODE, (0, 0, 0)):  # zero accepts any value
        config.enable_stream(rs.stream.color, width, height, rs.format.rgb8, frame_rate)
        config.enable_stream(rs.stream.depth, width, height, rs.format.z16, frame_rate)
        if config.can_resolve(pipeline):
            break
    pipeline.start(config)
    try:
        last_stamps: set[tuple[int, float]] = set()
        while True:
            frames = pipeline.wait_for_frames(_FRAME_TIMEOUT_MS)
            # The pipeline fills a gap in one stream by repeating that stream's last frame.
            stamps = {
                *enumerate((frames.get_color_frame().timestamp, frames.get_depth_frame().timestamp))
            }
            if stamps.isdisjoint(last_stamps):
                last_stamps = stamps
                yield aligner.process(frames)
    finally:
        pipeline.stop()


def _iter_recorded_frames(rs: ModuleType, path: str) -> Iterator["composite_frame"]:
    """Yield the aligned frame sets of a recording, or the frames of its only stream.

    Each stream has its own playback. In a shared one, a stream runs while the other is still
    starting, and frames are lost.
    """
    device = rs.context().load_device(path)
    profiles = {p.stream_type(): p for sensor in device.sensors for p in sensor.profiles}
    kinds = [kind for kind in (rs.stream.color, rs.stream.depth) if kind in profiles]
    if not kinds:
        raise ValueError(f"{path} has neither color nor depth; record at least one")
    streams = [_iter_stream_frames(rs, path, kind) for kind in kinds]
    if len(streams) == 1:
        yield from streams[0]
        return
    extrinsics = profiles[rs.stream.depth].get_extrinsics_to(profiles[rs.stream.color])
    pair: list = []
    combiner = rs.processing_block(
        lambda _, out: out.frame_ready(out.allocate_composite_frame(pair))
    )
    aligner, queue = rs.align(rs.stream.color), rs.frame_queue(1)
    combiner.start(queue)
    interval_ms = 1000 / min(profiles[kind].fps() for kind in kinds)
    for index, (_, colors, depths) in enumerate(pair_by_time(*_add_times(streams), interval_ms)):
        pair[:] = color, depth = colors.get_color_frame(), depths.get_depth_frame()
        if not index:
            depth.profile.register_extrinsics_to(color.profile, extrinsics)
        combiner.invoke(color)
        yield aligner.process(queue.wait_for_frame().as_frameset())


def _iter_stream_frames(rs: ModuleType, path: str, kind: object) -> Iterator["composite_frame"]:
    """Yield every frame of one stream of a recording."""
    pipeline, config = rs.pipeline(rs.context()), rs.config()
    config.enable_device_from_file(path, repeat_playback=False)
    config.enable_stream(kind)
    playback = config.resolve(pipeline).get_device().as_playback()
    playback.set_real_time(False)  # must precede the start, or frames are dropped
    pipeline.start(config)
    try:
        while True:
            has_ended = playback.current_status() == rs.playback_status.stopped
            has_frames, frames = pipeline.try_wait_for_frames(_POLL_INTERVAL_MS)
            if has_frames:
                yield frames
            elif has_ended:
                return
    finally:
        pipeline.stop()


def _add_times(streams: list[Iterator["composite_frame"]]) -> tuple[Iterable, Iterable]:
    """Add a time in ms to the frames of two streams. Different clocks start together."""
    if not (color := next(streams[0], None)) or not (depth := next(streams[1], None)):
        return (), ()
    is_one_clock = color.frame_timestamp_domain == depth.frame_timestamp_domain
    offset = 0 if is_one_clock else color.timestamp - depth.timestamp
    colors = ((frames.timestamp, frames) for frames in chain([color], streams[0]))
    return colors, ((frames.timestamp + offset, frames) for frames in chain([depth], streams[1]))


def _decode_color(color: "video_frame", name: str) -> np.ndarray:
    encoding = color.profile.format().name
    with wrap_decode_errors(name, "record its color as RGB8"):
        data, shape = np.asarray(color.get_data()), (color.height, color.width)
        return unpack_rows(data, shape, _ROS_ENCODINGS.get(encoding, encoding))


def _import_pyrealsense(name: str) -> ModuleType:
    try:
        if sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64"):
            import libusb_package  # the wheel links to libusb, which minimal systems lack

            ctypes.CDLL(str(libusb_package.get_library_path()))
        import pyrealsense2
    except ImportError as error:
        raise ValueError(
            f'Reading {name} needs pyrealsense2 ({error}); run pip install ".[video]" in the '
            "elmsight checkout or, where that has no wheel for it, build it from librealsense."
        ) from error
    return pyrealsense2
