"""Illumination normalization of gray images, in fixed point.

It follows Tan and Triggs (gamma correction, difference of Gaussians, contrast equalization), with
a logarithm for the gamma correction and triangular filters for the Gaussians.
"""

import numpy as np

from elmsight.compute.jit import kernel

LOG_SCALE = 1024  # the fixed-point step for a factor of e in brightness
# The offset of 2 keeps sensor noise in the darkest pixels from becoming strong texture.
_LOG_TABLE = np.rint(LOG_SCALE * np.log(np.arange(256) + 2.0)).astype(np.int16)


@kernel
def compute_log_brightness(images: np.ndarray) -> np.ndarray:
    """Return the smoothed int16 logarithm of uint8 `images`, of shape (n_images, height, width).

    Illumination multiplies reflectance, so here it is an offset that cancels in differences.
    """
    out = np.empty(images.shape, np.int16)
    for i in range(len(images)):
        pixels, logarithms = images[i].reshape(-1), out[i].reshape(-1)
        for j in range(len(pixels)):
            logarithms[j] = _LOG_TABLE[pixels[j]]
        _blur_image(out[i], 2, out[i])
    return out


@kernel
def compute_local_contrast(brightness: np.ndarray) -> np.ndarray:
    """Subtract the local mean from each pixel of one log `brightness` image."""
    contrast = np.empty(brightness.shape, np.int16)
    _blur_image(brightness, 4, contrast)
    pixels, values = brightness.reshape(-1), contrast.reshape(-1)
    for i in range(len(pixels)):
        values[i] = pixels[i] - values[i]
    return contrast


@kernel
def compute_robust_scale(contrast: np.ndarray) -> float:
    """Return ``mean(sqrt(|contrast|)) ** 2``, which is insensitive to a few hard shadow edges."""
    total, values = np.float32(0), contrast.reshape(-1)
    for i in range(len(values)):
        total += np.sqrt(abs(np.float32(values[i])))
    return float(total / len(values)) ** 2


@kernel
def _blur_image(image: np.ndarray, box_size: int, out: np.ndarray) -> None:
    """Filter both axes with taps 1, 2, ..., `box_size`, ..., 2, 1. `out` may be `image`."""
    (height, width), padding = image.shape, box_size - 1
    stride = width + 2 * padding
    padded = np.empty((height + 2 * padding, stride), np.int32)  # replicates the border pixels
    for y in range(len(padded)):
        source, row = image[min(max(y - padding, 0), height - 1)], padded[y, padding:]
        for x in range(width):
            row[x] = source[x]
        for x in range(padding):
            padded[y, x], row[width + x] = source[0], source[width - 1]
    # The image is processed as one flat row, since short loops barely vectorize.
    sums, buffer, length = padded.reshape(-1), np.empty(padded.size, np.int32), padded.size
    for step in (stride, stride, 1, 1):  # two box filters compose to a triangular filter
        span = 1
        while span < box_size:  # `box_size` is a power of two
            length -= span * step
            shifted = sums[span * step :]
            for i in range(length):
                buffer[i] = sums[i] + shifted[i]
            sums, buffer, span = buffer, sums, 2 * span
    scale = np.float32(1 / box_size**4)  # multiplication vectorizes, integer division does not
    for y in range(height):
        totals = sums[y * stride :]
        for x in range(width):
            out[y, x] = np.int32(np.float32(totals[x]) * scale)
