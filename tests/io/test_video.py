import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from colors import CHART, encode_color, get_patch_error
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from recordings import av, make_10_bit_frame, write_video

import elmsight as es

RGB = np.full((48, 64, 3), (200, 200, 190), np.uint8)
RGB[8:28, 8:32] = 200, 30, 30
MILLIMETERS = np.where(RGB[..., 1] < 100, 700, 800).astype(np.uint16)


def is_close(actual, expected):
    return actual.shape == expected.shape and np.abs(actual - expected.astype(int)).mean() < 4


@pytest.mark.parametrize("name", ["x.mp4", "12:30.MOV", "x.mkv", "x.ts", "x.h264"])
def test_frames_and_timestamps(tmp_path, monkeypatch, name):
    images = [np.roll(RGB, 4 * step, axis=1) for step in range(6)]
    write_video(tmp_path / name, images)
    monkeypatch.chdir(tmp_path)
    frames = list(es.read_frames(name))
    assert [is_close(f.rgb, image) for f, image in zip(frames, images, strict=True)] == [1] * 6
    assert_allclose([frame.time for frame in frames], np.arange(6) / 10, atol=1e-6)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_display_matrix_is_applied(tmp_path, rotation, mirror):
    (frame,) = es.read_frames(write_video(tmp_path / "x.mp4", [RGB], rotation, mirror))
    assert is_close(frame.rgb, np.rot90(RGB, rotation // 90)[:, :: -1 if mirror else 1])


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("x.mov", "png", "rgba"),
        ("x.mov", "prores_ks", "yuva444p10le"),
        ("x.mov", "qtrle", "argb"),
        ("x.webm", "libvpx-vp9", "yuva420p"),
        ("x.mkv", "libvpx", "yuva420p"),
    ],
)
def test_alpha_defines_the_mask_and_transparent_frames_are_skipped(
    tmp_path, name, codec, pixel_format
):
    rgba = np.dstack([RGB, (MILLIMETERS == 700) * np.uint8(255)])
    options = {"options": {"auto-alt-ref": "0"}} if codec == "libvpx" else {}
    path = write_video(tmp_path / name, [rgba & 0, rgba], 0, False, codec, pixel_format, **options)
    (frame,) = es.read_frames(path)
    assert_array_equal(frame.mask, MILLIMETERS == 700)
    assert frame.time == pytest.approx(0.1)


def test_metadata_need_not_be_utf_8(tmp_path):
    path = write_video(tmp_path / "x.mp4", [RGB] * 3)
    content = path.read_bytes()
    assert b"Lavf" in content
    assert b"VideoHandler" in content
    path.write_bytes(content.replace(b"Lavf", b"\xe9avf").replace(b"oHandler", b"\xf6Handler"))
    assert len(list(es.read_frames(path))) == 3


def test_memory_is_independent_of_video_length(tmp_path):
    path = write_video(tmp_path / "x.mp4", [RGB] * 300)
    tracemalloc.start()
    count = sum(1 for _ in es.read_frames(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < 100 * RGB.nbytes


@pytest.mark.parametrize("corrupt_indices", [[0], [3, 4, 10], [11]])
def test_corrupt_frames_are_skipped_and_counted(tmp_path, corrupt_indices):
    path = write_video(tmp_path / "x.avi", [RGB] * 12, codec="mjpeg", pixel_format="yuvj420p")
    data = bytearray(path.read_bytes())
    with av.open(path) as video:
        for index, packet in enumerate(video.demux()):
            if index in corrupt_indices:
                data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(data)
    if corrupt_indices == [11]:
        with pytest.raises(ValueError, match=r"cannot decode .* after 11 frames"):
            list(es.read_frames(path))
        return
    with pytest.warns(UserWarning, match=f"Skipped {len(corrupt_indices)} corrupt frames"):
        times = [frame.time for frame in es.read_frames(path)]
    assert len(times) == 12 - len(corrupt_indices)


@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize(
    ("space", "weights", "code_points"),
    [
        (("srgb", "srgb"), (0.299, 0.114), (2, 2, 2)),
        (("srgb", "srgb"), (0.299, 0.114), (6, 6, 6)),
        (("srgb", "srgb"), (0.2126, 0.0722), (1, 1, 1)),
        (("p3", "srgb"), (0.2126, 0.0722), (12, 1, 1)),
        (("bt2020", "srgb"), (0.2627, 0.0593), (9, 14, 9)),
        (("bt2020", "pq"), (0.2627, 0.0593), (9, 16, 9)),
        (("bt2020", "hlg"), (0.2627, 0.0593), (9, 18, 9)),
    ],
)
def test_declared_color_becomes_srgb(tmp_path, space, weights, code_points, is_full_range):
    tags = dict(zip(("color_primaries", "color_trc", "colorspace"), code_points, strict=True))
    tags["color_range"] = 1 + is_full_range
    frame = make_10_bit_frame(encode_color(CHART, *space), weights, tags)
    path = write_video(tmp_path / "x.mov", [frame], pixel_format="yuv444p10le", **tags)
    (decoded,) = es.read_frames(path)
    assert get_patch_error(decoded.rgb) <= 8


def test_interlaced_frame_shows_one_instant(tmp_path):
    image = np.zeros((64, 96, 3), np.uint8)
    image[::2, 16:32] = image[1::2, 48:64] = 255
    options = {"crf": "10", "x264-params": "tff=1"}
    frames = list(es.read_frames(write_video(tmp_path / "x.mts", [image] * 3, options=options)))
    assert [is_close(frame.rgb, image[[0] * 64]) for frame in frames] == [True] * 3


@pytest.mark.parametrize(("rotation", "expected"), [(0, (80, 50, 64, 24)), (90, (40, 100, 32, 48))])
def test_non_square_pixels_scale_the_image_and_the_intrinsics(tmp_path, rotation, expected):
    path = write_video(tmp_path / "x.mp4", [RGB], rotation, sample_aspect_ratio=Fraction(2))
    (frame,) = es.read_frames(path, intrinsics=(40, 50, 32, 24))
    assert is_close(frame.rgb, np.rot90(RGB.repeat(2, axis=1), rotation // 90))
    assert frame.intrinsics == expected


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("x.mp4", "libx264", {"movflags": "faststart"}),
        ("x.mov", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("x.mkv", "libx264", None),
        ("x.webm", "libvpx", {"live": "1"}),  # without sizes or a duration, as browsers record
        ("x.avi", "mpeg4", None),
        ("x.ts", "libx264", None),
        ("x.mts", "libx264", None),
        ("x.mpg", "mpeg2video", None),
        ("x.flv", "flv", None),
        ("x.wmv", "wmv2", None),
        ("x.ogv", "libvpx", None),
        ("x.mjpeg", "mjpeg", None),
        ("x.y4m", "wrapped_avframe", None),
    ],
)
def test_truncated_video_yields_its_frames_and_then_an_error(tmp_path, name, codec, muxer):
    images = np.random.default_rng(0).integers(0, 256, (20, 48, 64, 3), np.uint8)
    tags = {"gop_size": 5} | ({"color_range": 2} if codec == "mjpeg" else {})
    path = write_video(tmp_path / name, images, codec=codec, muxer=muxer, **tags)
    complete, frames = list(es.read_frames(path)), []
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size) | 1])
    with pytest.raises(ValueError, match=rf"{name} after \d+ frames: .*truncated"):
        frames.extend(es.read_frames(path))
    assert 5 <= len(frames) < len(complete) == 20
    intact = frames[:-1] if codec == "mjpeg" else frames  # its decoder conceals the missing rows
    assert {frame.rgb.tobytes() for frame in intact} <= {frame.rgb.tobytes() for frame in complete}


@pytest.mark.parametrize("name", ["x.mkv", "x.ts", "x.mts", "x.flv"])
@pytest.mark.parametrize("trailer", [bytes(100), b"TAG of a media player"])
def test_trailer_is_no_truncation(tmp_path, name, trailer):
    path = write_video(tmp_path / name, [RGB] * 3)
    path.write_bytes(path.read_bytes() + trailer)
    assert len(list(es.read_frames(path))) == 3


def test_mp4_without_its_index_is_truncated_but_one_with_a_trailer_is_not(tmp_path):
    content = (path := write_video(tmp_path / "x.mp4", [RGB] * 3)).read_bytes()
    path.write_bytes(content + b"a camera's trailer")
    assert len(list(es.read_frames(path))) == 3
    path.write_bytes(content[: content.index(b"moov") - 20])
    with pytest.raises(ValueError, match=r"x\.mp4: the file is truncated"):
        next(es.read_frames(path))


def test_unsupported_codec_is_not_called_corrupt(tmp_path):
    path = write_video(tmp_path / "x.mkv", [RGB], codec="libvpx")
    path.write_bytes(path.read_bytes().replace(b"V_VP8", b"V_XYZ"))
    with pytest.raises(ValueError, match="its codec is unsupported"):
        next(es.read_frames(path))


@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "apng", "avif"])
def test_animated_image_is_a_recording(tmp_path, suffix):
    images = [np.roll(RGB, 8 * step, axis=1) for step in range(3)]
    first, *others = map(Image.fromarray, images)
    (path := tmp_path / f"cup/x.{suffix}").parent.mkdir()
    first.save(path, save_all=True, append_images=others, duration=[50, 200, 50], quality=95)
    frames = list(es.read_frames(path))
    assert [is_close(f.rgb, image) for f, image in zip(frames, images, strict=True)] == [True] * 3
    assert [frame.time for frame in frames] == [0, 0.05, 0.25]
    assert_array_equal(es.read_frame(path).rgb, frames[0].rgb)
    assert len(es.read_folder(tmp_path)[0]) == (1 if suffix == "png" else 3)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"cannot decode .*x.{suffix}"):
        list(es.read_frames(path))
