"""Decode ROS sensor_msgs Image and CompressedImage messages."""

import struct
from io import BytesIO
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from PIL import UnidentifiedImageError

from elmsight.core.raster import check_size
from elmsight.io.errors import UnsupportedInputError
from elmsight.io.images.decoding import decode_photo
from elmsight.io.recordings.rvl import decode_rvl

Message: TypeAlias = Any  # rosbags generates the message classes at run time

ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"
_BAYER_TILES = "rggb", "bggr", "gbrg", "grbg"
_ENCODINGS = {  # the dtype and the channel count of each
    **dict.fromkeys(("rgb8", "bgr8", "8UC3"), ("u1", 3)),
    **dict.fromkeys(("rgba8", "bgra8", "8UC4"), ("u1", 4)),
    **dict.fromkeys(("rgb16", "bgr16", "16UC3"), ("u2", 3)),
    **dict.fromkeys(("rgba16", "bgra16", "16UC4"), ("u2", 4)),
    **dict.fromkeys(("yuv422", "uyvy", "yuv422_yuy2", "yuyv"), ("u1", 2)),
    **dict.fromkeys(("nv12", "nv21", "nv24"), ("u1", 1)),
    **dict.fromkeys(("mono8", "8UC1", *(f"bayer_{tile}8" for tile in _BAYER_TILES)), ("u1", 1)),
    **dict.fromkeys(("mono16", "16UC1", *(f"bayer_{tile}16" for tile in _BAYER_TILES)), ("u2", 1)),
    "16SC1": ("i2", 1),
    "32SC1": ("i4", 1),
    "32FC1": ("f4", 1),
    "64FC1": ("f8", 1),
}
_FORMATS = "JPEG", "PNG", "TIFF", "WEBP", "AVIF"
_DEPTH_HEADER = struct.Struct("<4xff")  # the gain and the bias of quantized inverse depth
_ZSTD_HEADER = struct.Struct("<IIBII")  # height, width, is_bigendian, step, the encoding's length


def get_encoding(message: Message) -> str:
    """Return the pixel encoding before any compression, such as ``rgb8`` or ``16UC1``."""
    if not hasattr(message, "format"):
        return message.encoding
    if message.format == "zstd":
        return _parse_zstd_header(bytes(message.data)).encoding
    return message.format.split(";")[0].strip()


def decode_message(message: Message) -> np.ndarray:
    """Decode a message to RGB, grayscale or unscaled depth."""
    if getattr(message, "format", None) == "zstd":
        from imagecodecs import gzip_decode, zstd_decode

        message = _parse_zstd_header(bytes(message.data))
        check_size(message.height, message.width, "the image")
        # Despite its name, this transport was first released with gzip.
        decompress = zstd_decode if message.data.startswith(ZSTD_SIGNATURE) else gzip_decode
        message.data = decompress(message.data, out=3 * message.height * message.step)
    elif hasattr(message, "format"):
        return _decompress_message(message)
    byte_order = ">" if message.is_bigendian else "<"
    data = np.frombuffer(message.data, np.uint8)
    # Publishers disagree on whether NV12's height includes its chroma, and on NV24's step.
    if message.encoding in ("nv12", "nv21"):
        row_count = len(data) // message.step
    else:
        row_count = message.height * (3 if message.encoding == "nv24" else 1)
    return unpack_rows(data, (row_count, message.width), message.encoding, byte_order)


def unpack_rows(
    data: np.ndarray, shape: tuple[int, int], encoding: str, byte_order: str = "<"
) -> np.ndarray:
    """Convert bytes, whose rows may have trailing padding, to RGB, grayscale or depth."""
    if encoding not in _ENCODINGS:
        names = ", ".join(_ENCODINGS)
        raise UnsupportedInputError(f"unsupported encoding {encoding!r}; expected one of {names}")
    rows, width = data.reshape(shape[0], -1).view(np.uint8), shape[1]
    if encoding.startswith("nv"):
        return _unpack_semi_planar(rows, width, encoding)
    type_code, n_channels = _ENCODINGS[encoding]
    dtype = np.dtype(byte_order + type_code)
    row_bytes = width * n_channels * dtype.itemsize
    pixels = rows[:, :row_bytes].view(dtype).reshape(-1, width, n_channels)
    if n_channels == 2:
        yuyv = pixels[..., ::-1] if encoding in ("yuv422", "uyvy") else pixels
        return _convert_to_rgb(yuyv, "yuyv422")
    if n_channels == 1:
        return _interpolate_bayer(pixels[..., 0], encoding)
    # A camera's fourth channel is padding, not alpha.
    return pixels[..., :3] if encoding.startswith("rgb") else pixels[..., 2::-1]


def _unpack_semi_planar(rows: np.ndarray, width: int, encoding: str) -> np.ndarray:
    """Convert a luma plane that is followed by one of interleaved chroma pairs."""
    factor = 1 if encoding == "nv24" else 2  # of chroma subsampling, along both axes
    height = len(rows) * factor // 3
    chroma = rows[height:].reshape(height // factor, -1, 2)
    u, v = np.moveaxis(chroma.repeat(factor, axis=0).repeat(factor, axis=1), 2, 0)
    planes = np.stack([rows[:height], *((v, u) if encoding == "nv21" else (u, v))])
    return _convert_to_rgb(planes[..., :width], "yuv444p")


def _interpolate_bayer(pixels: np.ndarray, encoding: str) -> np.ndarray:
    """Interpolate color if `encoding` is a Bayer pattern, and else return `pixels`."""
    if not encoding.startswith("bayer"):
        return pixels
    if pixels.itemsize == 1:
        return _convert_to_rgb(pixels, f"{encoding[:10]}8")
    return _convert_to_rgb(pixels.astype(np.uint16), f"{encoding[:10]}16le", "rgb48le")


def _convert_to_rgb(pixels: np.ndarray, source: str, target: str = "rgb24") -> np.ndarray:
    from av import VideoFrame

    return VideoFrame.from_ndarray(np.ascontiguousarray(pixels), source).to_ndarray(format=target)


def _parse_zstd_header(data: bytes) -> Message:
    """Return the fields of an Image message, with its data still compressed."""
    height, width, is_bigendian, step, length = _ZSTD_HEADER.unpack_from(data)
    end = _ZSTD_HEADER.size + length
    layout = {"is_bigendian": is_bigendian, "step": step, "data": data[end:]}
    encoding = data[_ZSTD_HEADER.size : end].decode()
    return SimpleNamespace(height=height, width=width, encoding=encoding, **layout)


def _decompress_message(message: Message) -> np.ndarray:
    data, encoding = bytes(message.data), get_encoding(message)
    has_header = "compressedDepth" in message.format and not data.startswith(b"\x89PNG")
    payload = data[_DEPTH_HEADER.size :] if has_header else data
    try:
        is_rvl = message.format.endswith("rvl")
        pixels = decode_rvl(payload) if is_rvl else decode_photo(BytesIO(payload), _FORMATS).values
    except UnidentifiedImageError:
        raise UnsupportedInputError(
            f"unsupported format {message.format!r}; expected zstd, RVL, {', '.join(_FORMATS)}"
        ) from None
    if has_header and encoding == "32FC1":
        gain, bias = np.array(_DEPTH_HEADER.unpack_from(data), np.float32)
        meters = np.zeros(pixels.shape, np.float32)
        return np.divide(gain, pixels - bias, out=meters, where=pixels > 0)
    return pixels[..., :3] if pixels.ndim == 3 else _interpolate_bayer(pixels, encoding)
