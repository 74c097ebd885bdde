import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from elmsight.features.lbp import illumination


def blur_image(image, taps):
    return ndimage.convolve(image / 1.0, np.outer(taps, taps) / sum(taps) ** 2, mode="nearest")


@pytest.mark.parametrize("shape", [(30, 41), (2, 3), (1, 1)])
def test_fixed_point_matches_floating_point(shape):
    gray = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    (brightness,) = illumination.compute_log_brightness(gray[None])
    assert_allclose(
        brightness, blur_image(illumination.LOG_SCALE * np.log(gray + 2.0), [1, 2, 1]), atol=1.5
    )
    local_mean = blur_image(brightness, [1, 2, 3, 4, 3, 2, 1])
    assert_allclose(
        illumination.compute_local_contrast(brightness), brightness - local_mean, atol=1
    )


def test_local_contrast_is_invariant_to_exposure():
    dim = np.random.default_rng(0).integers(50, 128, (30, 30), dtype=np.uint8)
    brightness = illumination.compute_log_brightness(np.stack([dim, 2 * dim]))
    actual, expected = map(illumination.compute_local_contrast, brightness)
    assert np.abs(actual - expected).max() < 0.02 * np.ptp(expected)


def test_robust_scale_is_the_squared_mean_root():
    assert illumination.compute_robust_scale(np.array([[-1, 9], [25, -49]], dtype=np.int16)) == 16
