import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from elmsight.core.frame import Frame
from elmsight.features.lbp.face_features import FaceFeatures


def make_texture(seed, shape=(88, 72)):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return np.interp(smooth, (smooth.min(), smooth.max()), (30, 250)).astype(np.uint8)


def apply_shading(image):
    return (image * np.linspace(0.25, 1, image.shape[1])).astype(np.uint8)


def shift_image(image):
    return ndimage.shift(image, (2, -2), order=0, mode="nearest")


def upsample_image(image):
    return np.asarray(Image.fromarray(image).resize((900, 1000)))


def test_a_window_equals_a_crop():
    image = np.random.default_rng(0).integers(0, 256, (80, 40), np.uint8)
    actual = FaceFeatures(window=(0.25, 0.5, 0.75, 1)).transform([image])
    np.testing.assert_array_equal(actual, FaceFeatures().transform([image[40:, 10:30]]))


def test_features_are_flip_invariant():
    image = make_texture(0)
    assert_allclose(*FaceFeatures().transform([image, image[:, ::-1]]), atol=1e-6)


@pytest.mark.parametrize("transform", [apply_shading, shift_image, upsample_image])
def test_a_transformed_image_is_nearest_to_its_original(transform):
    query, *gallery = FaceFeatures().transform(
        [transform(make_texture(0)), *map(make_texture, range(6))]
    )
    same_distance, *other_distances = np.square(gallery - query).sum(axis=1)
    assert same_distance < 0.5 * min(other_distances)


def test_color_is_converted_to_gray():
    color = np.dstack([make_texture(seed, (100, 90)) for seed in range(3)])
    gray = np.asarray(Image.fromarray(color).convert("L"))
    assert_array_equal(*FaceFeatures().transform([color, gray]))


@pytest.mark.parametrize(("shape", "value"), [((1, 1), 0), ((3, 500), 128), ((1500, 2000), 255)])
def test_constant_images_have_equal_finite_features(shape, value):
    images = [np.full(shape, value, dtype=np.uint8), np.full((88, 72), 50, dtype=np.uint8)]
    features = FaceFeatures().transform(images)
    assert np.isfinite(features).all()
    assert_array_equal(*features)


def test_depth_only_frames_are_rejected():
    with pytest.raises(ValueError, match="depth only"):
        FaceFeatures().transform([Frame(depth=np.full((20, 20), 700, dtype=np.uint16))])
