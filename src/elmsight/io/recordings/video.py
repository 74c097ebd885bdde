"""Read video files with PyAV, and animated images with Pillow."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from elmsight.core.color import parse_code_points
from elmsight.core.frame import Frame, format_frame_name
from elmsight.core.raster import FULL_RANGE, Raster, apply_orientation, check_size
from elmsight.extras import require_extra
from elmsight.io.images.decoding import decode_animation
from elmsight.io.recordings.truncation import is_truncated

if TYPE_CHECKING:
    from av import VideoCodecContext, VideoFrame, VideoStream
    from av.container import InputContainer

_PIXEL_FORMATS = ("rgb24", "rgba"), ("rgb48le", "rgba64le")  # by HDR, then by alpha
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own drop WebM's alpha
_MAX_DECODER_THREADS = 6  # each buffers its own frames, and six are faster than any consumer
# The EXIF orientation for the signs of the 2 x 2 part of a display matrix.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def read_animation(path: str, intrinsics: Sequence[float] | None) -> Iterator[Frame]:
    """Yield the frames of an animated image."""
    for raster, time in decode_animation(path):
        if _is_visible(raster.values):
            name = format_frame_name(path, time)
            yield Frame(raster, intrinsics=intrinsics, name=name, time=time)


def read_video(
    path: str, intrinsics: Sequence[float] | None, max_side: int | None
) -> Iterator[Frame]:
    """Yield upright sRGB frames with square pixels, downscaled to at most `max_side` a side."""
    with require_extra("video", f"Reading {path}"):
        import av
        from av.video.reformatter import VideoReformatter

    frame_count, reason = 0, None
    try:
        # The path is absolute, or FFmpeg would parse "12:30.mp4" as a URL.
        with av.open(str(Path(path).absolute())) as container:
            if not isinstance(stream := container.streams.best("video"), av.VideoStream):
                raise ValueError(f"{path} has no video stream; pass a video file")
            pixel_aspect, reformatter = float(stream.sample_aspect_ratio or 1), VideoReformatter()
            for index, decoded in enumerate(_decode_stream(container, stream, path)):
                if not index:
                    start_time, orientation = decoded.time or 0.0, _get_orientation(decoded)
                    space = parse_code_points(decoded.color_primaries, decoded.color_trc)
                    has_alpha = any(component.is_alpha for component in decoded.format.components)
                    is_hdr = space is not None and space.transfer is not None
                    pixel_format = _PIXEL_FORMATS[is_hdr][has_alpha]
                if decoded.time is None:  # an elementary stream has no timestamps
                    time = index / float(stream.guessed_rate or 25)
                else:
                    time = decoded.time - start_time
                width, height = round(decoded.width * pixel_aspect), decoded.height
                check_size(height, width, path)
                scale = min(1.0, max_side / max(width, height)) if max_side else 1.0
                width, height = max(round(width * scale), 1), max(round(height * scale), 1)
                scales = (scale * pixel_aspect, scale)[:: -1 if orientation > 4 else 1]
                camera = intrinsics and np.multiply(intrinsics, scales * 2).tolist()
                source = _extract_field(decoded) if decoded.interlaced_frame else decoded
                # Downscaling before the conversion to RGB saves most of the conversion's cost.
                resized = reformatter.reformat(
                    source, width, height, pixel_format, interpolation="AREA", threads=1
                )
                if _is_visible(values := apply_orientation(resized.to_ndarray(), orientation)):
                    rgb = Raster(values, color_space=space, value_range=FULL_RANGE)
                    name = format_frame_name(path, time)
                    yield Frame(rgb if space else values, intrinsics=camera, name=name, time=time)
                    frame_count += 1
    except av.FFmpegError as error:
        reason = error.strerror
    name = f"{path} after {frame_count} frames" if frame_count else path
    if is_truncated(path):
        raise ValueError(f"cannot decode {name}: the file is truncated; copy or record it again")
    if reason:
        raise ValueError(f"cannot decode {name}: {reason}; re-encode it as H.264")


def _is_visible(values: np.ndarray) -> bool:
    """Return False for a fully transparent frame, as at the start of a fade."""
    return values.shape[2:] not in ((2,), (4,)) or bool(values[..., -1].any())


def _open_decoder(stream: "VideoStream", path: str) -> "VideoCodecContext":
    from av import CodecContext

    if (decoder := stream.codec_context) is None:
        raise ValueError(f"cannot decode {path}: its codec is unsupported; re-encode it as H.264")
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in _ALPHA_DECODERS:
        declared = decoder.color_primaries, decoder.color_trc
        decoder = cast("VideoCodecContext", CodecContext.create(_ALPHA_DECODERS[decoder.name], "r"))
        decoder.color_primaries, decoder.color_trc = declared
    decoder.thread_type = "AUTO"
    decoder.thread_count = min((os.cpu_count() or 1) + 1, _MAX_DECODER_THREADS)
    return decoder


def _decode_stream(
    container: "InputContainer", stream: "VideoStream", path: str
) -> Iterator["VideoFrame"]:
    """Yield intact frames. Others cause a warning if decoding recovers, and an error if not."""
    from av import FFmpegError, InvalidDataError

    decoder, skipped_count, is_failing, is_cut = _open_decoder(stream, path), 0, False, False
    is_y4m = container.format.name == "yuv4mpegpipe"
    for packet in container.demux(stream):
        if packet.size:  # the empty packet flushes; Y4M's demuxer drops a partial frame
            is_cut = packet.is_corrupt or (
                is_y4m and (packet.pos or 0) + packet.size < (container.size or 0)
            )
        frames: Sequence[VideoFrame | None] = [None]
        if not packet.is_corrupt:
            with suppress(FFmpegError):
                frames = decoder.decode(packet)
        for frame in frames:
            is_failing = frame is None or frame.is_corrupt
            skipped_count += is_failing
            if frame is not None and not is_failing:
                frame.time_base = stream.time_base
                yield frame
    if is_failing or is_cut:
        raise InvalidDataError(0, "its last frame is corrupt or truncated")
    if skipped_count:
        warnings.warn(f"Skipped {skipped_count} corrupt frames of {path}.", stacklevel=2)


def _extract_field(frame: "VideoFrame") -> "VideoFrame":
    """Keep the even rows of an interlaced `frame`: the odd ones show another instant."""
    from av.filter import Graph

    graph = Graph()
    graph.threads = 1
    nodes = graph.add_buffer(frame), graph.add("field", "top"), graph.add("buffersink")
    graph.link_nodes(*nodes).vpush(frame)
    return graph.vpull()


def _get_orientation(frame: "VideoFrame") -> int:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    linear = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    a, b, c, d = np.rint(linear / max(np.abs(linear).max(), 1)).astype(int).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)
