import numpy as np
import pytest
import references
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from scipy.ndimage import distance_transform_edt
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import elmsight as es
from elmsight.compute.device import CPU
from elmsight.elm.estimators.autoencoder import draw_orthogonal_layer, fit_decoder
from elmsight.elm.network import Network
from elmsight.features.fused import FusedFeatures
from elmsight.features.ldelm.channels import Sampling
from elmsight.features.ldelm.maps import MAPS
from elmsight.features.ldelm.relative_depth import fill_holes
from elmsight.pictures.synthetic import render


def get_filled_depth(depth):
    fill_holes(depth := depth.astype(np.float32))
    return depth


def make_arrays(i):
    """Return odd-sized make_arrays in which maps depth hole has a unique nearest valid pixel."""
    frame = render(i, 0, 50 * i, 45, size=36).crop((0, 0, 36 - i, 33))
    millimeters = np.rint(1000 * get_filled_depth(frame.depth)).astype(np.uint16)
    millimeters[:2] = 0
    return frame.rgb, millimeters, frame.mask


FRAMES = [es.Frame(*make_arrays(i)) for i in range(8)]


@pytest.fixture(scope="module")
def paper_features():
    return es.LDELMFeatures("paper", 0, n_patches=3000).fit(FRAMES)


def test_the_forward_pass_matches_the_reference(paper_features):
    blocks = np.split(paper_features.transform(FRAMES), 9, axis=1)
    planes = [references.compute_ldelm_maps(*make_arrays(i)) for i in range(8)]
    for block, (name, stream) in zip(blocks, paper_features.streams_.items(), strict=True):
        weights = [layer.weights for layer in stream.network.layers]
        assert [W.shape for W in weights] == [(81, 100), (100, 1000), (1000, 200)]
        expected = np.array(
            [references.compute_ldelm_features(maps[name], weights) for maps in planes]
        )
        assert abs(block - expected).max() < 1e-3 * np.sqrt(expected.var(0).mean()), name


def test_training_matches_the_papers_reconstruction_error():
    planes = (references.compute_ldelm_maps(*make_arrays(i))["red"] for i in range(8))
    X = np.vstack([sliding_window_view(plane, (9, 9)).reshape(-1, 81) for plane in planes])
    rng = np.random.default_rng(0)
    for size in (100, 1000, 200):
        layer, X = draw_orthogonal_layer(X.shape[1], size, "sigmoid", rng), X.astype(np.float32)
        B = fit_decoder(layer, Network(()), X, 0, CPU)
        _, min_error = references.fit_autoencoder(X.astype(float), layer.weights, layer.bias)
        error = np.mean((expit(X @ layer.weights + layer.bias) @ B - X) ** 2)
        assert error == pytest.approx(min_error, abs=1e-6 * float(X.var(0).mean()))
        X = expit(X @ B.T)


def test_pruning_preserves_the_features():
    depths = [es.Frame(depth=frame.depth) for frame in FRAMES]
    full, fast = (
        es.LDELMFeatures(p, 0, n_patches=5000).fit(depths) for p in ("paper", "paper-fast")
    )
    assert list(fast.blocks_) == ["depth", "depth gradient", "depth direction"]
    assert all(len(stream.network.layers[1].bias) <= 192 for stream in fast.streams_.values())
    exact = full.transform(depths)
    assert np.mean((fast.transform(depths) - exact) ** 2) < 1e-3 * exact.var(0).mean()


def test_the_default_forward_pass_matches_numpy():
    model, expected = es.LDELMFeatures(random_state=0).fit(FRAMES), []
    channels = model.sampling_(FRAMES[:1], True, True)
    for stream in model.streams_.values():
        layout, (layer,) = stream.layout, stream.network.layers
        maps, patch_weights = layout.compute_maps(channels)
        plane = maps[0].transpose(1, 2, 0).astype(float)
        P = sliding_window_view(plane, (layout.patch_size,) * 2 + plane.shape[2:])
        P = P.reshape(*P.shape[:2], -1)
        if layout.contrast_epsilon:
            P = P / np.sqrt(np.mean(P**2, 2, keepdims=True) + layout.contrast_epsilon)
        H = (P @ layer.weights + layer.bias).clip(0)
        weight = np.ones(H.shape[:2]) if patch_weights is None else patch_weights[0, 0]
        positions = (np.arange(len(H)) + 0.5) / len(H) * layout.grid_size
        axis_weights = np.exp(-2 * (positions - np.arange(layout.grid_size)[:, None] - 0.5) ** 2)
        axis_weights *= np.exp(-layout.center_bias * np.linspace(-1, 1, len(H)) ** 2)
        axis_weights /= axis_weights.sum(1, keepdims=True)
        cells = np.einsum("iy,jx,yx->ijyx", axis_weights, axis_weights, weight)
        if layout.pooling == "cells":
            block = np.sqrt(np.einsum("ijyx,yxk->ijk", cells, H).ravel())
        else:
            M = np.einsum("yx,yxk,yxl->kl", cells[0, 0], H, H)
            root = sqrtm(sqrtm(M + 1e-6 * M.trace() * np.eye(len(M))))
            block = (root * np.where(np.eye(len(M)), 0.5**0.5, 1))[np.triu_indices(len(M))]
        expected.append(block / np.linalg.norm(block))
    # A fourth root amplifies the BLAS-dependent rounding error of the smallest eigenvalues.
    error = model.transform(FRAMES[0])[0] - np.concatenate(expected)
    assert np.abs(error).max() < 3e-3
    assert np.linalg.norm(error) < 0.01 * np.sqrt(len(expected))


def test_oriented_edges_are_the_pooled_gradients():
    channels = Sampling(64, 64)(FRAMES[:1], True, False)
    dy, dx = (
        derivative[1:-1, 1:-1] for derivative in np.gradient(2 * channels.color[0].mean(0, float))
    )
    angles = np.arctan2(dy, dx)[..., None] - np.arange(6) * np.pi / 6
    energy = np.hypot(dy, dx)[..., None] * np.cos(angles) ** 8
    cells = sliding_window_view(energy, (4, 4), (0, 1))[::3, ::3].mean((3, 4))
    assert_allclose(MAPS["oriented edges"](channels)[0].transpose(1, 2, 0) ** 2, cells, atol=2e-5)


def test_the_default_filters_are_independent_of_the_training_images():
    gray = [es.Frame(frame.grey, frame.depth) for frame in FRAMES[:3]]
    first, second = (es.LDELMFeatures(random_state=0).fit(frames) for frames in (FRAMES, gray))
    assert_array_equal(first.transform(FRAMES), second.transform(FRAMES))


def test_a_mask_suppresses_background_clutter():
    frame = render(0, 0, 30, 45)
    clutter = (
        np.random.default_rng(0).integers(0, 255, (11, 11, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    cluttered = np.where(frame.mask[..., None], frame.rgb, clutter)
    model = es.LDELMFeatures(random_state=0).fit([frame.rgb])

    def measure_distance(mask):
        features = model.transform([es.Frame(rgb, mask=mask) for rgb in (frame.rgb, cluttered)])
        return np.square(features[0] - features[1]).sum()

    assert measure_distance(frame.mask) < measure_distance(None) / 4


def test_a_missing_modality_is_an_error():
    color_only = es.Frame(FRAMES[0].rgb)
    with pytest.raises(ValueError, match="has no depth, which the training images have"):
        es.LDELMFeatures().fit([*FRAMES, color_only])
    with pytest.raises(ValueError, match="has no color, which the training images have"):
        es.LDELMFeatures().fit([color_only]).transform([es.Frame(depth=FRAMES[0].depth)])


def test_only_extractors_with_state_require_fit():
    check_is_fitted(es.LBPFeatures())
    with pytest.raises(NotFittedError):
        es.LDELMFeatures().transform(FRAMES)


@pytest.mark.parametrize("model", [es.LDELMFeatures(), es.LBPFeatures(2, (1, 2), True)])
def test_the_columns_have_names(model):
    table = clone(model).set_output(transform="pandas").fit_transform(FRAMES)
    assert table.columns.is_unique
    assert table.columns[1] == f"{next(iter(model.fit(FRAMES).blocks_))}_1"


def test_tiny_huge_and_empty_frames_give_finite_features(paper_features):
    default = es.LDELMFeatures().fit(FRAMES)
    for shape in ((1, 1), (3, 900)):
        frame = es.Frame(np.zeros(shape, np.uint8), np.zeros(shape, np.uint16), np.zeros(shape))
        assert np.isfinite(paper_features.transform(frame)).all()
        assert np.isfinite(default.transform(frame)).all()


def test_upsampling_does_not_interpolate_across_depth_holes():
    frame = es.Frame(depth=np.array([[0, 1000]], np.uint16))
    assert_allclose(Sampling(10, 10)([frame], False, True).depth, 0, atol=1e-7)


def test_pixel_size_is_zero_without_depth():
    for _ in range(9):
        np.full((1, 2), 1e308)  # freed at once, so that an uninitialized array would hold this
        assert_array_equal(Sampling(64, 64)(FRAMES[:1], True, False).pixel_size, 0)


def test_unsigned_depth_does_not_wrap():
    frame = es.Frame(depth=np.array([[701, 700]] * 2, np.uint16))
    gradient = MAPS["depth gradient"](Sampling(2, 2)([frame], False, True))
    assert_allclose(gradient * 0.3, 0.001, rtol=1e-3)


def test_millimeters_and_meters_with_nan_give_the_same_features():
    rgb, millimeters, mask = make_arrays(0)
    meters = np.where(millimeters, millimeters / 1000, np.nan)
    model = es.LDELMFeatures(random_state=0).fit(FRAMES)
    assert_array_equal(*model.transform([FRAMES[0], es.Frame(rgb, meters, mask)]))


def test_omitted_depth_is_ignored():
    model = es.LDELMFeatures(random_state=0).fit([frame.rgb for frame in FRAMES])
    assert_array_equal(*model.transform([FRAMES[0].rgb, es.Frame(FRAMES[0].rgb, FRAMES[0].depth)]))


@pytest.mark.parametrize("preset", ["default", "paper-fast"])
def test_omitted_modalities_are_those_absent_from_the_training_frames(preset, monkeypatch):
    monkeypatch.setattr("elmsight.features.ldelm.paper_filters.LAYERS", (10, 60, 10))
    rgb, depth, _ = make_arrays(0)
    for frame, expected in (
        (es.Frame(rgb, depth), set()),
        (es.Frame(rgb), {"depth"}),
        (es.Frame(depth=depth), {"color"}),
    ):
        model = es.LDELMFeatures(preset, 0, n_patches=200).fit([frame])
        assert model.omitted_modalities == expected
        assert FusedFeatures(model).omitted_modalities == expected - {"color"}
    assert es.LBPFeatures().omitted_modalities == frozenset()


@pytest.mark.parametrize("valid_fraction", [0.003, 0.3, 0.9])
def test_holes_are_filled_from_the_nearest_valid_pixel(valid_fraction):
    valid = np.random.default_rng(0).random((23, 41)) < valid_fraction
    pixel_ids = np.arange(1, valid.size + 1, dtype=np.float32).reshape(valid.shape)
    source = np.unravel_index(get_filled_depth(pixel_ids * valid).astype(int) - 1, valid.shape)
    assert valid[source].all()
    assert_allclose(np.hypot(*(source - np.indices(valid.shape))), distance_transform_edt(~valid))
