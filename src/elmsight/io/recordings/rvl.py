"""Decode RVL, the run-length and variable-length depth codec of ROS's compressedDepth."""

import struct

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.core.raster import check_size


def decode_rvl(data: bytes) -> np.ndarray:
    """Decode a width, a height and 32-bit words of 4-bit codes to a uint16 image."""
    width, height = struct.unpack_from("<II", data)
    check_size(height, width, "the RVL image")
    words = np.frombuffer(data, "<u4", (len(data) - 8) // 4, 8).astype(np.int64)
    pixels = np.zeros(height * width, np.uint16)
    if _decode_words(words, pixels) != len(pixels):
        raise ValueError(f"its RVL data does not match its size, {width} x {height}")
    return pixels.reshape(height, width)


@kernel
def _decode_words(words: np.ndarray, pixels: np.ndarray) -> int:
    """Fill `pixels` and return how many there were.

    Each run is a count of zeros, a count of other pixels, and their zigzag-coded differences.
    """
    index = value = number = shift = 0
    remaining = -2  # the differences left in the run; -2 and -1 stand for its two counts
    for position in range(8 * len(words)):
        if index >= len(pixels):
            break
        code = words[position >> 3] >> (28 - 4 * (position & 7))
        number |= (code & 7) << min(shift, 30)
        shift += 3
        if code & 8:  # the number continues
            continue
        if remaining == -2:
            index, remaining = index + number, -1
        elif remaining == -1:
            remaining = number or -2
        else:
            value += (number >> 1) ^ -(number & 1)
            pixels[index] = value
            index, remaining = index + 1, remaining - 1 or -2
        number = shift = 0
    return index
