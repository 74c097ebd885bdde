import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

from elmsight.core.frame import Frame
from elmsight.features.lbp.extractor import ALL_BINS, LBPFeatures, count_patterns


def make_noise(*shape, high=256):
    return np.random.default_rng(0).integers(0, high, shape, dtype=np.uint8)


def compute_reference_codes(image, radius, margin=0):
    angles = np.radians(np.arange(-135, 225, 45))  # clockwise from the top left; y points dy
    steps = [(round(radius * np.sin(angle)), round(radius * np.cos(angle))) for angle in angles]
    codes = np.zeros(image.shape, dtype=int)
    for y, x in itertools.product(*(range(radius, side - radius) for side in image.shape)):
        for bit, (dy, dx) in enumerate(steps):
            codes[y, x] += 2**bit * (int(image[y + dy, x + dx]) >= int(image[y, x]) + margin)
    return codes[radius:-radius, radius:-radius]


def is_uniform(code):
    bits = f"{code:08b}"
    return sum(bits[i] != bits[i - 1] for i in range(8)) <= 2


def compute_reference_features(image, windows, radii, uniform):
    uniform_codes = [code for code in range(256) if is_uniform(code)]
    features = []
    for radius, row, column in itertools.product(radii, range(windows), range(windows)):
        codes = compute_reference_codes(image, radius)
        ys, xs = ((np.arange(side) + 0.5) * windows // side for side in codes.shape)
        window = codes[ys == row][:, xs == column]
        counts = np.bincount(window.ravel(), minlength=256)
        if uniform:
            counts = np.append(counts[uniform_codes], window.size - counts[uniform_codes].sum())
        features.append(np.sqrt(counts / window.size))
    return np.concatenate(features)


@pytest.mark.parametrize("radius", [1, 2, 3, 5])
@pytest.mark.parametrize(("high", "margin"), [(256, 0), (3, 0), (256, 20), (256, -20)])
def test_codes_match_a_per_pixel_reference(radius, high, margin):
    image = make_noise(17, 23, high=high)
    expected = compute_reference_codes(image, radius, margin)
    counts = np.zeros((*expected.shape, 256), np.int32)  # one cell per pixel
    count_patterns(image.astype(np.int16), radius, margin, ALL_BINS, counts)
    assert_array_equal(counts, np.eye(256)[expected])


@pytest.mark.parametrize(
    ("windows", "radii", "uniform"), [(5, (1,), False), (1, [2], False), (3, (1, 3), True)]
)
def test_histograms_match_the_reference(windows, radii, uniform):
    image = make_noise(21, 18)
    model = LBPFeatures(windows=windows, radii=radii, uniform=uniform)
    features = model.transform([image])
    assert features.dtype == np.float32
    assert features.shape == (1, len(radii) * windows**2 * (59 if uniform else 256))
    assert_allclose(
        features[0], compute_reference_features(image, windows, radii, uniform), rtol=1e-6
    )


def test_features_are_invariant_to_a_brightness_offset():
    image = make_noise(30, 30, high=100)
    darker, brighter = LBPFeatures(radii=(1, 2, 3)).transform([image, image + 156])
    assert_array_equal(darker, brighter)


def test_color_is_converted_to_gray():
    color = make_noise(30, 30, 3)
    gray = np.asarray(Image.fromarray(color).convert("L"))
    assert_array_equal(*LBPFeatures().transform([color, gray]))


def test_memory_layout_does_not_matter():
    view = make_noise(40, 60)[::-1, ::2].T
    view.flags.writeable = False
    assert_array_equal(*LBPFeatures().transform([view, view.copy()]))


def test_every_window_has_unit_norm_at_any_size():
    features = LBPFeatures().transform([make_noise(7, 7), make_noise(8, 300), make_noise(480, 640)])
    assert_allclose(np.linalg.norm(features.reshape(3, 25, 256), axis=2), 1, rtol=1e-5)


def test_a_clone_keeps_the_parameters_and_fit_is_stateless():
    model, images = LBPFeatures(windows=2, radii=(2,), uniform=True), [make_noise(20, 20)]
    assert clone(model).get_params() == {"windows": 2, "radii": (2,), "uniform": True}
    assert_array_equal(clone(model).fit_transform(images), model.transform(images))


@pytest.mark.parametrize(
    ("name", "value"),
    [("windows", value) for value in (0, 2.5, "5", True)]
    + [("radii", value) for value in (1, (), (1, 0), (1.5,), "1", None)]
    + [("uniform", "yes")],
)
def test_the_error_names_an_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        LBPFeatures(**{name: value}).transform([make_noise(20, 20)])


def test_the_error_names_an_undersized_image(tmp_path):
    Image.fromarray(make_noise(6, 20)).save(tmp_path / "tiny.png")
    with pytest.raises(ValueError, match=r"tiny\.png is 20 x 6 pixels.*needs 7 x 7"):
        LBPFeatures().transform([tmp_path / "tiny.png"])


def test_the_kernel_rejects_an_oversized_radius():
    image, counts = np.zeros((6, 20), np.int16), np.zeros((1, 1, 256), np.int32)
    with pytest.raises(ValueError, match="radius must be"):
        count_patterns(image, 3, 0, ALL_BINS, counts)


def test_depth_only_frames_are_rejected():
    with pytest.raises(ValueError, match="depth only"):
        LBPFeatures().transform([Frame(depth=np.full((20, 20), 700, dtype=np.uint16))])
