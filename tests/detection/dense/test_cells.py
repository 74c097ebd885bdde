import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from elmsight.detection.dense.cells import CellExtractor, _interpolate_map
from elmsight.detection.dense.channels import N_COLORS, compute_integrals
from elmsight.detection.dense.class_maps import _ALPHA, _IMAGE_STRIDE, _IMAGE_WEIGHT, CellClassifier
from elmsight.detection.dense.windows import Pyramid

NOISE = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)


def extract_cells(rgb):
    pyramid = Pyramid(image := Image.fromarray(rgb))
    X = CellExtractor().extract_features(image, pyramid, np.arange(np.prod(pyramid.grid_shape)))
    return X.reshape(*pyramid.grid_shape, -1)


@pytest.mark.parametrize(("row", "column"), [(10, 20), (0, 39)])
def test_square_equals_the_histogram_of_its_crop(row, column):
    crop = NOISE[4 * max(row - 2, 0) : 4 * row + 12, 4 * column - 8 : 4 * column + 12]
    histogram = compute_integrals(crop)[0][-1, -1] / (crop[..., 0].size / 16)
    actual = extract_cells(NOISE)[row, column, 3 + N_COLORS : 3 + 2 * N_COLORS]
    np.testing.assert_allclose(actual, 255 * np.sqrt(histogram), atol=1)


def test_features_of_extreme_colors_fit_a_byte():
    corners = 255 * np.indices((2, 2, 2), np.uint8).reshape(3, 2, 4).transpose(1, 2, 0)
    X = extract_cells(corners.repeat(48, 0).repeat(48, 1))
    assert 0 <= X.min() < X.max() < 255.5


def test_network_map_is_interpolated_bilinearly():
    values = np.random.default_rng(0).random((5, 3, 4), np.float32)
    expected = ndimage.zoom(values, (1, 4, 2), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(_interpolate_map(values, (12, 8)).T, expected.reshape(5, -1), 1e-5)


def test_maps_are_the_ridge_regression_with_the_image_as_background():
    rng, X = np.random.default_rng(0), extract_cells(NOISE).reshape(1200, -1)
    codes, y = np.rint(X).astype(np.uint8), rng.integers(2, size=1200)
    coverage = (X[:, 1] > 140).astype(float)
    classifier = CellClassifier.fit(codes, y, coverage, 2, 0)
    queries = extract_cells(NOISE[::-1].copy()).reshape(1200, -1)

    H, H_queries = (classifier.network(each).astype(float) for each in (codes, queries))
    sizes = np.bincount(y, coverage)
    weights = np.where(coverage, 1 / sizes[y], 4 / (1200 - sizes.sum()))[:, None]
    gram, S = H.T @ (weights * H), H_queries[::_IMAGE_STRIDE]
    gram += _ALPHA * gram.diagonal().mean() * np.eye(len(gram)) + _IMAGE_WEIGHT * S.T @ S / len(S)
    expected = H_queries @ np.linalg.solve(gram, H.T @ (weights * np.eye(2)[y] * coverage[:, None]))
    actual = classifier.predict_maps(queries, (30, 40))
    assert expected.max() > 0.3
    np.testing.assert_allclose(actual.reshape(2, -1).T, expected.clip(0, 1), atol=0.02)
