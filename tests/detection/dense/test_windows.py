import numpy as np
import pytest
from PIL import Image

from elmsight.detection.dense.cells import CellExtractor
from elmsight.detection.dense.channels import N_COLORS, compute_integrals
from elmsight.detection.dense.windows import Pyramid, clip_boxes

NOISE = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)


def test_color_integral_counts_cells():
    colors, _ = compute_integrals(NOISE)
    np.testing.assert_allclose(colors.sum(2), np.outer(np.arange(31), np.arange(41)), rtol=1e-4)


@pytest.mark.parametrize(("axis", "expected_bin"), [(1, 0), (0, 4)])
def test_edge_orientation_follows_the_gradient(axis, expected_bin):
    stripes = np.repeat(np.indices((40, 40))[axis][..., None] // 4 % 2 * 200, 3, 2)
    histogram = compute_integrals(stripes.astype(np.uint8))[1][-1, -1, :8]
    assert np.flatnonzero(histogram > 1e-3).tolist() == [expected_bin]


def test_inner_region_equals_the_histogram_of_its_crop():
    X = Pyramid(Image.fromarray(NOISE)).extract_features(np.array([[40.0, 20, 88, 68]]))
    expected = compute_integrals(NOISE[36:52, 56:72])[0][-1, -1] / 16
    np.testing.assert_allclose(X[0, 4 * N_COLORS : 5 * N_COLORS], 255 * np.sqrt(expected), atol=1)


def test_features_move_with_the_image():
    box = np.array([[41.5, 30.2, 80, 77]])
    shifted = Pyramid(Image.fromarray(np.roll(NOISE, (8, 24), (0, 1))))
    expected = Pyramid(Image.fromarray(NOISE)).extract_features(box)
    actual = shifted.extract_features(np.add(box, (24, 8, 24, 8)))
    np.testing.assert_allclose(actual, expected, atol=1)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (900, 9), (480, 640)])
def test_any_box_of_any_image_has_finite_features(shape):
    image = CellExtractor().resize_scene(np.resize(NOISE, (*shape, 3)))
    boxes = clip_boxes(np.random.default_rng(0).uniform(-100, 500, (200, 4)), image.size)
    X = Pyramid(image).extract_features(boxes)
    assert X.min() >= 0
    assert X.max() < 256
