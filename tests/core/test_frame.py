import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from elmsight.core.frame import Frame
from elmsight.io.reading import to_frame

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
DEPTH = np.arange(700, 748, dtype=np.uint16).reshape(6, 8)


@pytest.mark.parametrize(
    "image",
    [
        np.broadcast_to(RGB, RGB.shape),  # read-only
        np.asfortranarray(RGB),
        np.repeat(RGB, 2, axis=1)[:, ::2],
        np.dstack([RGB, np.full_like(RGB[..., 0], 255)]),
        RGB / 255,
        (RGB / 255).astype(np.float16),
        RGB.astype(np.float32),
        RGB.astype(np.int64),
        RGB.astype(np.uint16) * 257,
        (RGB.astype(np.uint16) * 257).astype(">u2"),
        RGB.tolist(),
        Image.fromarray(RGB),
    ],
    ids=lambda image: str(getattr(image, "dtype", type(image).__name__)),
)
def test_color_input_types(image):
    rgb = to_frame(image).rgb
    assert_array_equal(rgb, RGB, strict=True)
    assert rgb.flags.c_contiguous
    assert rgb.flags.writeable


def test_inputs_are_copied():
    depth, mask = np.full((6, 8), np.nan, np.float32, order="F"), np.ones((6, 8), bool)
    frame = Frame(RGB, depth, mask)
    assert np.isnan(depth).all()
    for actual, expected in ((frame.rgb, RGB), (frame.depth, depth), (frame.mask, mask)):
        assert not np.shares_memory(actual, expected)
        assert actual.flags.c_contiguous


def test_gray_is_rec_601_luma_and_gray_input_is_unchanged():
    assert np.abs(Frame(RGB).grey - RGB @ [0.299, 0.587, 0.114]).max() < 0.51
    gray = Frame(RGB[..., :1])
    assert_array_equal(gray.grey, RGB[..., 0])
    assert_array_equal(gray.rgb, RGB[..., [0, 0, 0]])
    assert_array_equal(Frame(gray.rgb).grey, gray.grey)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "neither color nor depth"),
        ({"depth": DEPTH * 1.1}, "depth_unit"),
        ({"depth": RGB[..., 0]}, "8-bit"),
        ({"depth": np.ones((6, 8, 3))}, "3 channels"),
        ({"rgb": RGB, "depth": DEPTH.T}, "is 6 x 8 but its color is 8 x 6"),
        ({"depth": DEPTH, "mask": DEPTH.T}, "mask .* but its depth"),
        ({"rgb": RGB.T}, "channels last"),
        ({"rgb": RGB[:0]}, "empty"),
        ({"rgb": RGB.ravel()}, "shape"),
        ({"rgb": "photo.jpg"}, "read_frame"),
        ({"rgb": np.full((2, 2), np.nan)}, "NaN"),
        ({"rgb": np.broadcast_to(np.uint8(0), (10_000, 10_000))}, "limit"),
        ({"depth": DEPTH, "depth_unit": 0}, "depth_unit"),
        ({"depth": DEPTH, "depth_unit": "mm"}, "depth_unit"),
        ({"depth": DEPTH, "intrinsics": np.eye(3)}, "fx, fy, cx, cy"),
        ({"depth": DEPTH, "intrinsics": (0, 1, 1, 1)}, "fx, fy, cx, cy"),
    ],
)
def test_invalid_input_raises_a_one_line_error(arguments, message):
    with pytest.raises(ValueError, match=message) as raised:
        Frame(**arguments)
    assert "\n" not in str(raised.value)


def test_crop_slices_every_modality_and_shifts_the_principal_point():
    frame = Frame(RGB, DEPTH, DEPTH % 2, intrinsics=(500, 510, 4, 3))
    crop = frame.crop((2, -1, 99, 4))
    for modality in ("rgb", "grey", "depth", "mask"):
        assert_array_equal(getattr(crop, modality), getattr(frame, modality)[:4, 2:])
    assert crop.intrinsics == (500, 510, 2, 3)
    for mask in (~frame.mask, ~crop.mask):
        assert_array_equal(frame.crop((2, 0, 8, 4), mask).mask, ~crop.mask)


def test_assigned_values_are_converted_like_arguments():
    frame = Frame(np.zeros((2, 2, 3), np.uint8))
    assert not frame.grey.any()
    frame.rgb[:] = 200
    frame.mask, frame.depth = 255 * np.eye(2, dtype=np.uint8), np.full((2, 2), 750, np.uint16)
    assert (frame.grey[0, 0], frame.mask.dtype, frame.depth[0, 0]) == (200, bool, 0.75)
    with pytest.raises(ValueError, match="align them"):
        frame.mask = np.ones((3, 3), bool)
