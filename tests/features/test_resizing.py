"""Resizing against a float64 implementation of the filters' definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from elmsight.features.resizing import (
    BILINEAR,
    HAMMING,
    resize_float_planes,
    resize_image,
    resize_into_planes,
)

INPUT_SHAPES = [(1, 1), (2, 90), (64, 64), (65, 63), (480, 640), (1033, 1545), (1300, 7), (5, 999)]
OUTPUT_SHAPES = [(64, 64), (17, 24), (88, 72)]
FILTERS = {
    HAMMING: lambda x: np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)),
    BILINEAR: lambda x: 1 - abs(x),
}
REDUCING_GAPS = {HAMMING: 4, BILINEAR: 3}
# In 8-bit levels. Each of two passes rounds by 0.5, and the fixed-point weights add a little.
FILTER_TOLERANCE = 1.01
BOX_TOLERANCE = 2 / 3  # the truncated reciprocal can round a box's mean of k - 1/3 down to k - 1


def build_reference_matrix(length, new_length, method, box_size=1):
    """Return the matrix that averages boxes of pixels, and then applies the filter."""
    boxes = np.arange(length) // box_size == np.arange(-(-length // box_size))[:, None]
    scale = length / box_size / new_length
    centers = (np.arange(new_length)[:, None] + 0.5) * scale
    x = (np.arange(len(boxes)) + 0.5 - centers) / max(scale, 1)
    weights = np.where(abs(x) < 1, FILTERS[method](x), 0)
    return weights / weights.sum(1, keepdims=True) @ (boxes / boxes.sum(1, keepdims=True))


def make_image(shape, n_channels):
    """Noise at several scales, so that the output has contrast at any reduction factor."""
    rng = np.random.default_rng(0)
    y, x = np.indices(shape)
    layers = [rng.random((*shape, n_channels))[y // size, x // size] for size in (1, 7, 50)]
    return (np.mean(layers, axis=0) * 512 - 128).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("method", "n_channels"), [(HAMMING, 3), (BILINEAR, 3), (BILINEAR, 1)])
@pytest.mark.parametrize("shape", INPUT_SHAPES)
def test_uint8_images_match_the_reference_up_to_rounding(shape, method, n_channels):
    image = make_image(shape, n_channels)
    for new_shape in OUTPUT_SHAPES:
        box_sizes = np.maximum(np.array(shape) // np.multiply(new_shape, REDUCING_GAPS[method]), 1)
        vertical, horizontal = map(
            build_reference_matrix, shape, new_shape, [method] * 2, box_sizes
        )
        expected = vertical @ image.transpose(2, 0, 1) @ horizontal.T
        actual = np.empty(expected.shape, np.uint8)
        resize_into_planes(image.reshape(len(image), -1), actual, method)
        tolerance = FILTER_TOLERANCE + (BOX_TOLERANCE if box_sizes.max() > 1 else 0)
        assert_allclose(actual, expected, rtol=0, atol=tolerance)
        assert abs(np.mean(actual - expected)) < 0.4  # truncation would give 0.5 per pass


@pytest.mark.parametrize("shape", INPUT_SHAPES)
def test_float_planes_match_the_reference_and_pillow(shape):
    planes = np.random.default_rng(0).random((2, *shape), np.float32)
    resize_float_planes(planes, actual := np.empty((2, 48, 10), np.float32))
    vertical, horizontal = map(build_reference_matrix, shape, (48, 10), [HAMMING] * 2)
    assert_allclose(actual, vertical @ planes @ horizontal.T, rtol=0, atol=1e-6)
    expected = Image.fromarray(planes[0]).resize((10, 48), Image.Resampling.HAMMING)
    assert_allclose(actual[0], expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", INPUT_SHAPES)
def test_gray_and_color_images_are_within_two_levels_of_pillow(shape):
    color = make_image(shape, 3)
    for image in (color, color[..., 0]):
        expected = Image.fromarray(image).resize((24, 17), Image.Resampling.HAMMING, reducing_gap=4)
        assert_allclose(resize_image(image, (17, 24)), np.asarray(expected, int), rtol=0, atol=2)


@pytest.mark.parametrize("value", [0, 1, 128, 255])
def test_a_constant_image_stays_constant(value):
    for shape in INPUT_SHAPES:
        assert_array_equal(resize_image(np.full(shape, value, np.uint8), (17, 24)), value)
