import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from elmsight.core.frame import Frame

BLOCK = np.zeros((48, 64), bool)
BLOCK[8:28, 8:32] = True  # off center, so that every orientation is distinct
ALPHA = BLOCK * np.uint8(255)
RGB = np.where(BLOCK[..., None], (200, 30, 30), (200, 200, 190)).astype(np.uint8)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_background_contrasts_with_any_object_level(level):
    for image in (
        np.dstack([np.full_like(ALPHA, level), ALPHA]),
        np.dstack([BLOCK * level / 255] * 3 + [BLOCK]),
    ):
        frame = Frame(image)
        assert_array_equal(frame.mask, BLOCK)
        assert set(frame.grey[BLOCK]) == {level}
        assert np.abs(frame.grey[~BLOCK].astype(int) - level).min() > 100


def test_opaque_alpha_is_ignored_and_zero_alpha_is_rejected():
    frame = Frame(np.dstack([RGB, ALPHA | 255]))
    assert frame.mask is None
    assert_array_equal(frame.rgb, RGB)
    with pytest.raises(ValueError, match="fully transparent"):
        Frame(np.dstack([RGB, ALPHA & 0]))


@pytest.mark.parametrize(
    ("dtype", "sentinel"),
    [("u2", 65535), ("i4", 65535), ("i2", 32767), ("u4", 2**32 - 1), ("f2", 65504)]
    + [("f4", value) for value in (1e10, 1000, 65535, 65.535, np.finfo("f4").max, -1)],
)
def test_sentinel_depth_becomes_zero(dtype, sentinel):
    depth = np.where(BLOCK, 0.7 if dtype[0] == "f" else 700, float(sentinel)).astype(dtype)
    assert_allclose(Frame(depth=depth).depth, BLOCK * 0.7, atol=1e-3)


def test_float_millimeters_with_a_far_plane_require_depth_unit():
    with pytest.raises(ValueError, match="depth_unit"):
        Frame(depth=np.where(BLOCK, 700.0, 1e10))


@pytest.mark.parametrize(
    ("dtype", "bits"), [("u2", 8), ("u2", 10), ("u2", 12), ("i4", 14), ("u4", 24)]
)
def test_bit_depth_is_inferred(dtype, bits):
    gray = RGB[..., 1]
    assert_allclose(Frame(gray.astype(dtype) << (bits - 8)).grey, gray, atol=1)


def test_narrow_16_bit_range_is_stretched():
    assert_array_equal(Frame(BLOCK * np.uint16(300) + np.uint16(30_000)).grey, ALPHA)


def test_overshoot_is_clipped_and_other_ranges_are_stretched():
    assert Frame(np.array([[-0.02, 0.2, 1.03]])).grey.tolist() == [[0, 51, 255]]
    assert Frame(np.array([[-3.0, -1.0, 3.0]])).grey.tolist() == [[0, 85, 255]]


def test_all_depth_representations_give_identical_bits():
    millimeters = np.arange(40_000, dtype=np.uint16).reshape(200, 200)
    expected = (millimeters / 1000).astype(np.float32)
    for depth, unit in [
        (millimeters, None),
        (millimeters.astype(np.int32), None),
        (np.where(millimeters, millimeters / 1000, np.nan), None),
        (millimeters.astype(np.float32) * np.float32(0.001), None),
        (millimeters.astype(np.float32), 0.001),
        (millimeters.astype(np.uint32) * 5, 1 / 5000),
    ]:
        assert_array_equal(Frame(depth=depth, depth_unit=unit).depth, expected, strict=True)


def test_invalid_depth_is_zero_and_submillimeter_depth_is_preserved():
    depth = Frame(depth=[[np.nan, np.inf, -np.inf, -1, 0, 1e300, 0.70025]]).depth
    assert_array_equal(depth, np.float32([[0, 0, 0, 0, 0, 0, 0.70025]]))


def test_depth_differences_do_not_overflow():
    depth = Frame(depth=np.uint16([[701, 700]])).depth
    assert np.diff(depth).item() == pytest.approx(-0.001, abs=1e-6)


@pytest.mark.parametrize(
    ("gain", "dtype", "outlier"),
    [(4, "u2", 1024), (16, "u2", 65535), (1, "i8", 400), (1 / 255, "f4", 1.3), (1 / 255, "f4", -9)],
)
@pytest.mark.parametrize("image", [RGB, RGB[..., 1]], ids=["rgb", "gray"])
def test_one_outlier_changes_no_other_pixel(gain, dtype, outlier, image):
    values = (image * float(gain)).astype(dtype)
    values[0, 0] = outlier
    assert_allclose(Frame(values).grey[1:], Frame(image).grey[1:], atol=1)


@pytest.mark.parametrize("factor", [2, 4, 7.5])
def test_smaller_depth_is_enlarged_without_blending(factor):
    depth = np.random.default_rng(0).integers(0, 900, (6, 8), np.uint16)
    size = round(8 * factor), round(6 * factor)
    frame = Frame(np.zeros(size[::-1], np.uint8), depth)
    expected = depth.repeat(2 * size[1], 0)[6::12].repeat(2 * size[0], 1)[:, 8::16]
    assert_array_equal(np.rint(1000 * frame.depth), expected)
    with pytest.raises(ValueError, match="align them"):
        Frame(frame.grey, depth[:, :6])


@given(arrays(np.float32, (2, 3), elements=st.sampled_from([0, 0.75, 50, 51, 80, 700, 1e10])))
def test_far_plane_never_affects_depth_within_50_meters(depth):
    try:
        meters = Frame(depth=depth).depth
    except ValueError as error:
        assert "depth_unit" in str(error)  # noqa: PT017
        return
    assert_array_equal(meters[depth <= 50], depth[depth <= 50])
    assert ((meters == depth) | (meters == 0)).all()


def test_similar_objects_get_similar_backgrounds():
    levels = np.full((101, 100), 128, np.uint8)
    alpha = np.pad(np.full((100, 100), 255, np.uint8), [(0, 1), (0, 0)])
    backgrounds = []
    for row in levels:  # the object turns black row by row
        backgrounds.append(int(Frame(np.dstack([levels, alpha])).grey[-1, 0]))
        row[:] = 0
    assert (backgrounds[0], backgrounds[-1]) == (255, 128)
    assert np.abs(np.diff(backgrounds)).max() <= 3
