import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from colors import (
    CHART,
    PATCHES,
    decode_srgb,
    encode_color,
    get_patch_error,
    make_cmyk_profile,
    make_profile,
    quantize_signal,
)
from file_trees import save_image
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageCms

import elmsight as es

NOISE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
TRANSFER_CODES = {"srgb": 13, "pq": 16, "hlg": 18, 1: 8}
PRIMARIES_CODES = {"srgb": 1, "bt2020": 9, "p3": 12}


def write_png(path, values, name, content):
    """Write a PNG of any bit depth, with the chunk `name` after its header."""
    data, chunk = imagecodecs.png_encode(values), name + content
    chunk = struct.pack(">I", len(content)) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(data[:33] + chunk + data[33:])
    return path


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "heic", "avif"])
@pytest.mark.parametrize("space", [("adobe", 563 / 256), ("p3", "srgb"), ("bt2020", 1.8)])
def test_icc_profile_is_converted(tmp_path, suffix, space):
    stored = quantize_signal(encode_color(CHART, *space))
    options = {} if suffix == "tif" else {"quality": 100, "lossless": True}
    path = save_image(tmp_path / f"x.{suffix}", stored, icc_profile=make_profile(*space), **options)
    assert get_patch_error(stored) > 25
    assert get_patch_error(es.read_frame(path).rgb) <= (3 if suffix in ("png", "tif") else 7)
    with Image.open(path) as image:
        assert_array_equal(es.Frame(image).rgb, es.read_frame(path).rgb)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_srgb_and_mismatched_profiles_change_no_pixel(tmp_path, suffix):
    builtin = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    cases = [(NOISE, builtin), (NOISE, make_profile("srgb", "srgb")), (NOISE, make_cmyk_profile())]
    cases += [(NOISE[..., 0], make_profile(*space)) for space in ((None, "srgb"), ("p3", 1.8))]
    for stored, profile in cases:
        tagged = save_image(tmp_path / f"tagged.{suffix}", stored, icc_profile=profile)
        plain = save_image(tmp_path / f"plain.{suffix}", stored)
        assert_array_equal(es.read_frame(tagged).rgb, es.read_frame(plain).rgb)


def test_invalid_profile_is_reported_and_ignored(tmp_path):
    path = save_image(tmp_path / "x.png", NOISE, icc_profile=make_profile("p3", 2)[:200])
    with pytest.warns(UserWarning, match="invalid ICC profile"):
        assert_array_equal(es.read_frame(path).rgb, NOISE)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_gray_profile_is_converted(tmp_path, suffix):
    stored = quantize_signal(decode_srgb(CHART[..., 1] / 255) ** (1 / 1.6))
    path = save_image(tmp_path / f"x.{suffix}", stored, icc_profile=make_profile(None, 1.6))
    assert get_patch_error(es.read_frame(path).grey, PATCHES[..., 1]) <= 2


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_profile_is_converted(tmp_path, suffix):
    inks = np.dstack(
        [quantize_signal(1 - decode_srgb(CHART / 255) ** (1 / 3.5)), CHART[..., 0] & 0]
    )
    image = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
    path = save_image(tmp_path / f"x.{suffix}", image, icc_profile=make_cmyk_profile())
    assert get_patch_error(np.asarray(image.convert("RGB"))) > 40
    assert get_patch_error(es.read_frame(path).rgb) <= 4


@pytest.mark.parametrize("is_gray", [False, True])
def test_dark_16_bit_image_with_a_profile_is_full_range(tmp_path, is_gray):
    dark = CHART[..., [1, 1, 1] if is_gray else [0, 1, 2]] // 2
    stored = quantize_signal(encode_color(dark, "bt2020", 1), np.uint16)
    stored = stored[..., 0].copy() if is_gray else stored
    profile = make_profile(None if is_gray else "bt2020", 1)
    tifffile.imwrite(tmp_path / "x.tif", stored, iccprofile=profile)
    write_png(tmp_path / "y.png", stored, b"iCCP", b"linear\0\0" + zlib.compress(profile))
    for name in ("x.tif", "y.png"):
        assert get_patch_error(es.read_frame(tmp_path / name).rgb, dark[16::32, 16::32]) <= 1


def test_profile_applies_to_palette_and_visible_pixels_but_not_to_depth_or_mask(tmp_path):
    stored = quantize_signal(encode_color(CHART, "p3", "srgb"))
    profile, gray_profile = make_profile("p3", "srgb"), make_profile(None, 1.6)
    palette = save_image(
        tmp_path / "y.png", Image.fromarray(stored).quantize(), icc_profile=profile
    )
    assert get_patch_error(es.read_frame(palette).rgb) <= 3
    columns = np.indices(CHART.shape[:2], np.uint8)[1]
    save_image(tmp_path / "x_depth.png", np.uint16(columns) + 700, icc_profile=gray_profile)
    save_image(tmp_path / "x_mask.png", np.uint8(columns < 90), icc_profile=gray_profile)
    rgba = np.dstack([stored, (columns > 4) * np.uint8(255)])
    frame = es.read_frame(save_image(tmp_path / "x.png", rgba, icc_profile=profile))
    assert get_patch_error(frame.rgb) <= 3
    assert set(frame.rgb[:, :5].flat) == {128}
    assert_array_equal(np.rint(1000 * frame.depth) - 700, columns)
    assert_array_equal(frame.mask, (columns > 4) & (columns < 90))


@pytest.mark.parametrize(("index", "space"), [("R03", ("adobe", 2.2)), ("R98", ("srgb", "srgb"))])
def test_camera_jpeg_declares_its_color_space_in_exif(tmp_path, index, space):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.ColorSpace: 1 if index == "R98" else 0xFFFF,
        ExifTags.IFD.Interop: {1: index},
    }
    stored = quantize_signal(encode_color(CHART, *space))
    path = save_image(tmp_path / "x.jpg", stored, exif=exif, quality=100)
    assert get_patch_error(es.read_frame(path).rgb) <= 4


def test_invalid_exif_directory_is_ignored(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, 0xA405: "wide"}  # no interop data
    path = save_image(tmp_path / "x.png", NOISE, exif=exif)
    assert_array_equal(es.read_frame(path).rgb, NOISE)


@pytest.mark.parametrize("suffix", ["png", "heic", "avif"])
@pytest.mark.parametrize(
    "space", [("srgb", "srgb"), ("p3", "srgb"), ("bt2020", "pq"), ("bt2020", "hlg"), ("srgb", "pq")]
)
def test_code_points_are_converted(tmp_path, suffix, space):
    signal, path = encode_color(CHART, *space), tmp_path / f"x.{suffix}"
    primaries, transfer = PRIMARIES_CODES[space[0]], TRANSFER_CODES[space[1]]
    if suffix == "png":
        write_png(
            path, quantize_signal(signal, np.uint16), b"cICP", bytes([primaries, transfer, 0, 1])
        )
    elif suffix == "heic":
        tags = {"color_primaries": primaries, "transfer_characteristics": transfer}
        save_image(path, quantize_signal(signal), quality=100, matrix_coefficients=6, **tags)
    else:
        stored = np.rint(1023 * signal).astype(np.uint16)
        tags = {"primaries": primaries, "transfer": transfer}
        path.write_bytes(imagecodecs.avif_encode(stored, bitspersample=10, speed=10, **tags))
    # HEIC and AVIF are decoded to 8 bits, of which PQ uses 149 levels up to white.
    tolerance = 3 if suffix == "png" or space[1] == "srgb" else 16
    assert get_patch_error(es.read_frame(path).rgb) <= tolerance
    assert np.abs(es.read_frame(path).rgb - CHART.astype(int)).mean() < 4


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
def test_hdr_highlights_keep_their_order(tmp_path, transfer):
    signal = encode_color(np.full((1, 3, 3), 255), "srgb", transfer, np.c_[[1, 1.3, 4]])
    tags = bytes([1, TRANSFER_CODES[transfer], 0, 1])
    path = write_png(tmp_path / "x.png", quantize_signal(signal, np.uint16), b"cICP", tags)
    white, brighter, brightest = es.read_frame(path).grey[0]
    assert 245 <= white < brighter < brightest
