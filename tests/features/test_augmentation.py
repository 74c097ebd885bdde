from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import elmsight as es
from elmsight.features.augmentation import AffineAugmenter
from elmsight.pictures.synthetic import render

IDENTITY = AffineAugmenter(1, rotation=0, zoom=0, stretch=0, shift=0)
STRONG = AffineAugmenter(1, rotation=30, zoom=0.3, stretch=0.1, shift=0.1, mirror=0.5)
FRAME = render(0, 0, 30, 45).crop((0, 10, 88, 70))


def augment_frame(augmenter, frame, count=6):
    return list(replace(augmenter, count=count).augment_frame(frame, np.random.default_rng(0)))


def test_zero_ranges_give_the_image_or_its_mirror_image():
    for mirror, order in ((0, 1), (1, -1)):
        (copy,) = augment_frame(replace(IDENTITY, mirror=mirror), FRAME, 1)
        assert_array_equal(copy.rgb, FRAME.rgb[:, ::order])
        assert_array_equal(copy.mask, FRAME.mask[:, ::order])
        assert_allclose(copy.depth, FRAME.depth[:, ::order], atol=1e-6)


def test_color_depth_and_mask_move_together_and_the_object_keeps_its_size():
    disc = np.hypot(*(np.indices((300, 400)) - np.array([150, 200])[:, None, None])) < 60
    frame = es.Frame(
        disc * np.uint8(255), np.where(disc, 0.7, 0), disc, intrinsics=(500, 500, 0, 0)
    )
    for copy in augment_frame(STRONG, frame):
        assert np.mean((copy.grey > 127) != copy.mask) < 0.005
        assert_allclose(copy.depth, 0.7 * copy.mask, atol=1e-6)  # and no hole is blended
        area = copy.mask.sum() / copy.camera.fx / copy.camera.fy
        assert_allclose(area, disc.sum() / 500**2, rtol=0.03)


def test_a_rotation_is_rigid_in_an_oblong_image():
    bar = np.zeros((60, 120), np.uint8)
    bar[26:34, 35:85] = 255
    rotated = [np.array(Image.fromarray(bar).rotate(angle)) > 127 for angle in range(-30, 31)]
    for copy in augment_frame(replace(IDENTITY, rotation=30), es.Frame(bar)):
        assert min(np.sum((copy.grey > 127) != one) for one in rotated) < 25


def test_a_few_variants_span_the_exposures():
    flat = es.Frame(np.full((9, 9), 100, np.uint8))
    gains = np.sort(
        [
            np.log(c.grey.mean() / 100)
            for c in augment_frame(replace(IDENTITY, exposure=0.4), flat, 4)
        ]
    )
    assert_allclose(gains, [-0.3, -0.1, 0.1, 0.3], atol=0.11)
