import io

import numpy as np
import png
import pytest
import tifffile
from file_trees import save_image
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps, PngImagePlugin

from elmsight.datasets.directory import read_folder
from elmsight.io.reading import find_images, read_frame

BLOCK = np.zeros((48, 64), bool)
BLOCK[8:28, 8:32] = True  # off center, so that every orientation is distinct
RGB = np.where(BLOCK[..., None], (200, 30, 30), (200, 200, 190)).astype(np.uint8)
ALPHA = BLOCK * np.uint8(255)
DEPTH = np.where(BLOCK, 700, 800).astype(np.uint16)
METERS = (DEPTH / 1000).astype(np.float32)


def make_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def make_palette_image(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colors).tolist())
    return image


@pytest.mark.parametrize("suffix", ["HEIC", "heif", "avif"])
def test_heif_and_avif_are_decoded(tmp_path, suffix):
    save_image(tmp_path / f"cup/x.{suffix}", RGB, quality=95)
    assert np.abs(read_folder(tmp_path)[0][0].read().rgb - RGB.astype(int)).mean() < 3


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "gif", "npy"])
def test_alpha_defines_the_mask_and_the_background(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 2, RGB.shape, np.uint8) * 255
    rgba = np.dstack([np.where(BLOCK[..., None], RGB, noise), ALPHA])
    path = tmp_path / f"x.{suffix}"
    np.save(path, rgba) if suffix == "npy" else save_image(path, rgba, lossless=True, exact=True)
    frame = read_frame(path)
    assert_array_equal(frame.mask, BLOCK)
    assert_array_equal(frame.rgb, np.where(BLOCK[..., None], RGB, 128))


@pytest.mark.parametrize(
    ("array", "key"), [(RGB, (200, 200, 190)), (RGB[..., 1], 200), (DEPTH, 800)]
)
def test_png_color_key_defines_the_mask(tmp_path, array, key):
    assert_array_equal(
        read_frame(save_image(tmp_path / "x.png", array, transparency=key)).mask, BLOCK
    )


@pytest.mark.parametrize("maximum", [800 + 1, 4095, 10_000, 65535])
@pytest.mark.parametrize("is_ascii", [False, True])
def test_pgm_depth_is_not_rescaled(tmp_path, maximum, is_ascii):
    body = " ".join(map(str, DEPTH.flat)).encode() if is_ascii else DEPTH.astype(">u2").tobytes()
    for name in ("x_depth.pgm", "y.pgm"):
        (tmp_path / name).write_bytes(b"P%d 64 48 %d\n" % (2 if is_ascii else 5, maximum) + body)
        assert_array_equal(read_frame(tmp_path / name, depth_unit=0.001).depth, METERS)


@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
def test_tiff_depth_is_not_rescaled(tmp_path, dtype, order, compression):
    stored = (METERS if dtype[0] == "f" else DEPTH).astype(dtype)
    tifffile.imwrite(tmp_path / "x_depth.tif", stored, byteorder=order, compression=compression)
    expected = stored.astype(np.float32) if dtype == "f2" else METERS
    assert_array_equal(read_frame(tmp_path / "x_depth.tif").depth, expected)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [(mode, "tiff_lzw") for mode in ("RGB", "L", "P", "CMYK")]
    + [("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", "raw")],
)
def test_color_tiff_matches_pillow(tmp_path, mode, compression):
    image = Image.fromarray(RGB).convert(mode)
    path = save_image(tmp_path / "x.tif", image, compression=compression)
    assert np.abs(read_frame(path).rgb - np.asarray(image.convert("RGB"), int)).mean() < 3


@pytest.mark.parametrize(("bits", "key"), [(2, 0), (2, 1), (2, 3), (4, 1), (4, 7), (4, 15)])
def test_color_key_of_low_bit_depth_png(tmp_path, bits, key):
    writer = png.Writer(*BLOCK.shape[::-1], greyscale=True, bitdepth=bits, transparent=key)
    with (tmp_path / "x.png").open("wb") as file:
        writer.write(file, np.where(BLOCK, 2, key).tolist())
    assert_array_equal(read_frame(tmp_path / "x.png").mask, BLOCK)


def test_transparent_depth_becomes_zero(tmp_path):
    frame = read_frame(save_image(tmp_path / "x_depth.png", DEPTH, transparency=800))
    assert_array_equal(frame.depth, METERS * BLOCK)


@pytest.mark.parametrize(
    ("suffix", "orientation"),
    [("jpg", tag) for tag in range(1, 9)] + [(suffix, 6) for suffix in ("heic", "avif", "tif")],
)
def test_depth_and_mask_inherit_the_color_orientation(tmp_path, suffix, orientation):
    path = save_image(
        tmp_path / f"x.{suffix}",
        RGB,
        exif=make_exif(orientation),
        quality=95 if suffix != "tif" else None,
    )
    with Image.open(
        save_image(tmp_path / "rotated.png", ALPHA, exif=make_exif(orientation))
    ) as image:
        block = np.asarray(ImageOps.exif_transpose(image)) > 0
    save_image(tmp_path / "x_mask.png", ALPHA)
    variants = [(DEPTH, 1), (DEPTH, orientation)]
    if orientation > 4:  # the shape shows that this depth is already upright
        variants.append((np.where(block, 700, 800).astype(np.uint16), 1))
    for depth, tag in variants:
        save_image(tmp_path / "x_depth.png", depth, exif=make_exif(tag))
        frame = read_frame(path)
        for found in (frame.grey < 140, frame.depth < 0.75, frame.mask):
            assert_array_equal(found, block)


@pytest.mark.parametrize(
    ("suffix", "mask"),
    [
        ("png", np.dstack([ALPHA | 255] * 3 + [ALPHA])),
        ("png", np.dstack([ALPHA & 0, ALPHA])),
        ("png", np.dstack([ALPHA] * 3 + [ALPHA | 255])),
        ("png", make_palette_image(BLOCK, [(68, 1, 84), (253, 231, 36)])),
        ("tif", make_palette_image(BLOCK, [(255, 255, 255), (128, 0, 0)])),
        ("png", make_palette_image(~BLOCK, [(255, 255, 255), (0, 0, 0)])),
        ("jpg", ALPHA),
        ("jpg", np.dstack([ALPHA, ALPHA & 0, ALPHA & 0])),
        ("webp", ALPHA),
    ],
)
def test_mask_encodings(tmp_path, suffix, mask):
    save_image(tmp_path / f"x_mask.{suffix}", mask)
    assert_array_equal(read_frame(save_image(tmp_path / "x.png", RGB)).mask, BLOCK)


def test_edge_case_data_set(data):
    def read_matching(pattern):
        return [files.read() for files in find_images(sorted(data.glob(f"awkward/{pattern}")))]

    (reference,) = read_matching("reference.png")
    block = reference.grey < 140
    assert [
        np.abs(f.rgb - reference.rgb.astype(int)).mean() < 3 for f in read_matching("phone/*")
    ] == [1, 1]
    assert len({frame.rgb.tobytes() for frame in read_matching("cutouts/hidden*")}) == 1
    assert [
        (f.mask == block).all() for f in read_matching("cutouts/*") + read_matching("mask-files/*")
    ] == [1] * 7
    frames = (
        read_matching("depth-files/[npt]*") + read_matching("turned/*") + read_matching("layout")
    )
    assert len(frames) == 9
    for frame in frames:
        assert_allclose(frame.depth, np.where(frame.grey < 140, 0.7, 0.8), 1e-6)
    assert [np.allclose(frame.depth, 0.7 * block) for frame in read_matching("no-reading/*")] == [
        1,
        1,
    ]
    assert_allclose(read_matching("twelve-bit.png")[0].grey, reference.grey, atol=1)
    with pytest.raises(ValueError, match=r"raw_depth\.raw"):
        read_matching("depth-files/raw.png")


def test_object_colors_on_black_are_a_mask(tmp_path):
    rgb = np.random.default_rng(0).integers(30, 256, (60, 60, 3), np.uint8)
    expected_mask = np.indices((60, 60))[1] < 40
    Image.fromarray(rgb).save(tmp_path / "cup.png")
    Image.fromarray(rgb * expected_mask[..., None]).save(tmp_path / "cup_mask.png")
    assert (read_frame(tmp_path / "cup.png").mask == expected_mask).all()


def test_pngsuite_matches_pypng(data):
    for path in (data / "formats/pngsuite").glob("*.png"):
        reader = png.Reader(file=io.BytesIO(path.read_bytes()))
        width, height, rows, header = reader.read()
        pixels = np.array(list(rows)).reshape(height, width, -1)
        if header.get("palette") and header["planes"] == 1:
            expected = np.array(header["palette"])[pixels[..., 0], :3]
        else:
            channels = [0, 0, 0] if header["greyscale"] else [0, 1, 2]
            expected = pixels[..., channels] * (255 / (2 ** header["bitdepth"] - 1))
        *_, rows, header = png.Reader(bytes=path.read_bytes()).asDirect()
        alpha = np.array(list(rows)).reshape(height, width, -1)[..., -1]
        alpha = alpha / (2 ** header["bitdepth"] - 1) if header["alpha"] else np.ones(alpha.shape)
        frame = read_frame(path)
        assert np.abs(frame.rgb - expected)[alpha == alpha.max()].max() <= 1, path.name
        assert (frame.mask is None) == (alpha.min() >= 0.5), path.name
        assert frame.mask is None or not frame.mask[alpha == 0].any(), path.name


def test_all_exif_orientations_agree(data):
    first, *others = (read_frame(path).grey for path in sorted(data.glob("formats/exif/*.jpg")))
    assert len(others) == 7
    assert all(np.abs(other - first.astype(np.int16)).mean() < 5 for other in others)


def test_encodings_of_one_image_agree(data):
    samples = data / "formats/samples"
    frames = {p.name: read_frame(p) for p in samples.iterdir() if p.name != "LICENSE"}
    assert np.ptp(frames["10ct_32bit_128.tiff"].grey) == 255  # floats from -pi to pi
    for name, frame in frames.items():
        if name.startswith("hopper") and "1bit" not in name:
            assert np.abs(frame.grey - frames["hopper.png"].grey.astype(int)).mean() < 8, name
    cmyk, rgb = frames["pil_sample_cmyk.jpg"].rgb, frames["pil_sample_rgb.jpg"].rgb
    assert np.corrcoef(cmyk.ravel(), rgb.ravel())[0, 1] > 0.8
    assert_array_equal(frames["16bit.MM.cropped.tif"].grey, frames["16bit.cropped.tif"].grey)


@pytest.mark.parametrize("orientation", [1, 6])
def test_phone_photo_with_small_depth_and_its_focal_length(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x8769] = orientation, {0xA405: 26}  # 26 mm on a full frame
    save_image(tmp_path / "x_depth.png", DEPTH[::4, ::4])
    frame = read_frame(save_image(tmp_path / "x.jpg", RGB, exif=exif, quality=95))
    assert_array_equal(frame.depth, np.rot90(METERS, -(orientation == 6)))
    assert_allclose(frame.to_scene().camera[:2], 26 * 80 / 43.267, rtol=1e-4)


def test_declared_white_level_is_not_inferred(tmp_path):
    dark = RGB[..., 1] * np.uint16(4)
    (tmp_path / "x.pgm").write_bytes(b"P5 64 48 4095\n" + dark.astype(">u2").tobytes())
    tifffile.imwrite(tmp_path / "y.tif", dark, bitspersample=12)
    for name in ("x.pgm", "y.tif"):
        assert_array_equal(read_frame(tmp_path / name).grey, np.rint(dark / 4095 * 255))


@pytest.mark.parametrize("chunk", [(b"sRGB", b"\0"), (b"gAMA", (45455).to_bytes(4))])
def test_dark_16_bit_png_with_a_transfer_function_stays_dark(tmp_path, chunk):
    dark, chunks = RGB[..., 1] // 10, PngImagePlugin.PngInfo()
    chunks.add(*chunk)
    path = save_image(tmp_path / "x.png", dark * np.uint16(257), pnginfo=chunks)
    assert_array_equal(read_frame(path).grey, dark)
