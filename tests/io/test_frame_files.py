import pickle
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from elmsight.io.images.frame_files import FrameFiles
from elmsight.io.reading import read_frame, to_frame

DEPTH = np.resize(np.uint16([700, 750, 0]), (6, 8))
METERS = np.resize(np.float32([0.7, 0.75, 0]), (6, 8))
RGB = np.random.default_rng(0).integers(1, 256, (6, 8, 3), dtype=np.uint8)


def save_image(path, array, **options):
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        Image.fromarray(array).save(path, **options)
    return path


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [(suffix, DEPTH) for suffix in ("png", "pgm", "TIF", "npy")]
    + [(suffix, np.where(DEPTH, METERS, np.nan)) for suffix in ("tiff", "npy")],
)
def test_depth_formats(tmp_path, suffix, stored):
    frame = read_frame(save_image(tmp_path / f"x_depth.{suffix}", stored))
    assert_array_equal(frame.depth, METERS, strict=True)
    assert frame.rgb is None


def test_16_bit_gray_is_depth_only_if_declared(tmp_path):
    path = save_image(tmp_path / "x.png", DEPTH)
    assert_array_equal(read_frame(path).grey, np.rint(DEPTH / 1023 * 255))
    assert_array_equal(read_frame(path, depth_unit=0.001).depth, METERS)
    assert_array_equal(read_frame(save_image(tmp_path / "y.npy", METERS)).depth, METERS)


def test_exif_orientation_is_applied(tmp_path):
    upright = np.kron(RGB[:2, :3, 0], np.ones((8, 8), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save_image(tmp_path / "x.JPG", np.rot90(upright), exif=exif, quality=100)
    assert_array_equal(read_frame(path).grey, upright)
    with Image.open(path) as image:
        assert_array_equal(to_frame(image).grey, upright)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("x_depth.png", RGB[..., 0], "8-bit"),
        ("x_depth.png", DEPTH[:3], "same size"),
        ("x_depth.tif", DEPTH.astype(np.float32), "depth_unit"),
        ("x_depth.npy", np.array([{}]), "Python objects"),
        ("x_mask.png", DEPTH[:3] > 0, "same size"),
    ],
)
def test_error_names_the_invalid_depth_or_mask_file(tmp_path, name, array, message):
    save_image(tmp_path / name, array)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_frame(save_image(tmp_path / "x.png", RGB))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "gif", "bmp", "ppm", "webp", "npy"])
def test_error_names_the_truncated_file(tmp_path, suffix):
    path = save_image(tmp_path / f"x.{suffix}", np.tile(RGB, (4, 4, 1)))
    content = path.read_bytes()
    for byte_count in (0, 9, len(content) // 2):
        path.write_bytes(content[:byte_count])
        with pytest.raises(ValueError, match=f"cannot decode .*x.{suffix}: "):
            read_frame(path)


def test_error_names_the_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing.x\.png"):
        read_frame(tmp_path / "missing" / "x.png")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_000, 10_000, 100_000])
def test_pixel_limit_is_checked_from_the_header(tmp_path, side):
    content = save_image(tmp_path / "x.png", RGB).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    forged = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    (tmp_path / "x.png").write_bytes(forged)
    with pytest.raises(ValueError, match=r"x\.png: its size is above the limit"):
        read_frame(tmp_path / "x.png")


def test_pickle_round_trip(tmp_path):
    files = FrameFiles(str(save_image(tmp_path / "x.png", RGB)))
    assert {pickle.loads(pickle.dumps(files))} == {files}
    assert files.path == tmp_path / "x.png"
    assert_array_equal(to_frame(files).rgb, RGB)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("x.png", b"", "the file is empty"),
        ("x.exr", b"v/1\x01", "unsupported format '.exr'"),
        ("x.zip", b"PK\x03\x04", "unknown image header, starting b'PK"),
        ("x.bmp", b"BM" + bytes(12) + b"\x07" + bytes(40), "Unsupported BMP header type"),
    ],
)
def test_decode_error_states_the_reason_and_a_remedy(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"cannot decode .*{name}: .*{reason}.*; save it as PNG"):
        read_frame(tmp_path / name)
