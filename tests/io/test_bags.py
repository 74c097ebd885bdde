import gzip
import io
import re
import struct

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from recordings import (
    COLOR_TOPIC,
    DEPTH_TOPIC,
    INFO_TOPIC,
    compute_yuv,
    make_camera_info,
    make_compressed_message,
    make_image_message,
    write_bag,
    write_rgbd_bag,
)

import elmsight as es
from elmsight.io.recordings.rvl import decode_rvl
from elmsight.io.recordings.topics import Topic, select_topics
from elmsight.pictures.synthetic import render

RGB = np.full((48, 64, 3), (200, 200, 190), np.uint8)
RGB[8:28, 8:32] = 200, 30, 30
MILLIMETERS = np.where(RGB[..., 1] < 100, 700, 800).astype(np.uint16)


def is_close(actual, expected):
    return actual.shape == expected.shape and np.abs(actual - expected.astype(int)).mean() < 4


def encode_image(array, kind):
    Image.fromarray(array).save(
        file := io.BytesIO(), kind, **{} if kind == "TIFF" else {"quality": 95}
    )
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "storage", "storage_file"),
    [("x.bag", "", ""), ("x", "MCAP", ""), ("x", "MCAP", "x.mcap"), ("x", "SQLITE3", "x.db3")],
)
def test_frames_round_trip(tmp_path, name, storage, storage_file):
    frames = [render(0, 0, 40 * step, 30, 48) for step in range(4)]
    read = list(es.read_frames(write_rgbd_bag(tmp_path / name, frames, storage) / storage_file))
    assert [frame.time for frame in read] == [0, 0.1, 0.2, 0.3]
    for actual, expected in zip(read, frames, strict=True):
        assert_array_equal(actual.rgb, expected.rgb)
        assert_array_equal(actual.depth, expected.depth)
        assert actual.intrinsics == frames[0].intrinsics


def test_depth_is_paired_by_timestamp_and_never_reused(tmp_path):
    messages = [
        (COLOR_TOPIC, n / 30, make_image_message(RGB + n, "rgb8")) for n in (0, 1, 2, 3, 5, 20)
    ]
    messages += [
        (DEPTH_TOPIC, n / 30 - 0.01, make_image_message(MILLIMETERS + n, "16UC1"))
        for n in (1, 3, 4, 5, 9)
    ]
    with pytest.warns(UserWarning, match="3 of the 6 color frames"):
        frames = list(es.read_frames(write_bag(tmp_path / "x.bag", messages)))
    assert [frame.rgb[0, 0, 0] - 200 for frame in frames] == [1, 3, 5]
    assert [round(1000 * frame.depth[0, 0]) - 800 for frame in frames] == [1, 3, 5]


def encode_rvl(pixels):
    """Encode `pixels` as in Wilson, "Fast Lossless Depth Image Compression", 2017."""
    numbers, previous, values = [], 0, pixels.ravel().tolist()
    for zeros, others in re.findall("(0*)(1*)", "".join(str(min(v, 1)) for v in values))[:-1]:
        numbers += [len(zeros), len(others)]
        run, values = values[len(zeros) : len(zeros + others)], values[len(zeros + others) :]
        for value in run:
            numbers.append(
                2 * (value - previous) if value >= previous else 2 * (previous - value) - 1
            )
            previous = value
    digits = ""
    for octal in (f"{number:o}"[::-1] for number in numbers):
        digits += "".join(f"{int(digit) + 8:x}" for digit in octal[:-1]) + octal[-1]
    words = [int(digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *pixels.shape[::-1], *words)


def make_zstd_message(message, compress):
    fields = message[2]
    layout = [fields[name] for name in ("height", "width", "is_bigendian", "step")]
    header = struct.pack("<IIBII", *layout, len(fields["encoding"])) + fields["encoding"].encode()
    return make_compressed_message(header + compress(fields["data"].tobytes()), "zstd")


def make_semi_planar_message(encoding, height=48, padding=0):
    planes = np.rint(compute_yuv(RGB / 255)).astype(np.uint8)
    y, u, v = np.pad(planes, [(0, 0), (0, 0), (0, padding)])
    chroma = np.dstack([v, u] if encoding == "nv21" else [u, v])
    chroma = chroma if encoding == "nv24" else chroma[::2, ::2]
    kind, frame_id, fields = make_image_message(
        np.vstack([y, chroma.reshape(-1, len(y.T))]), encoding
    )
    return kind, frame_id, fields | {"height": height, "width": 64}


def make_bayer_mosaic(tile):
    channels = np.tile(np.reshape(["rgb".index(letter) for letter in tile], (2, 2)), (24, 32))
    return np.take_along_axis(RGB, channels[..., None], 2)[..., 0]


Y, U, V = np.rint(compute_yuv(RGB / 255)).astype(np.uint8)
YUYV = np.dstack([Y, np.where(np.arange(64) % 2, V, U)])
BGRA = np.dstack([RGB[..., ::-1], RGB[..., 0] & 0])
COLOR_MESSAGES = [
    make_image_message(RGB[..., ::-1], "bgr8", padding=5),
    make_image_message(BGRA, "bgra8"),
    make_image_message(BGRA * np.uint16(257), "bgra16"),
    make_image_message((RGB * np.uint16(16)).astype(">u2"), "rgb16"),
    make_image_message(YUYV, "yuv422_yuy2"),
    make_image_message(YUYV[..., ::-1], "yuv422"),
    *(
        make_semi_planar_message(name, padding=n)
        for name in ("nv12", "nv21", "nv24")
        for n in (0, 8)
    ),
    make_semi_planar_message("nv12", height=72),
    *(
        make_image_message(make_bayer_mosaic(tile) * gain, f"bayer_{tile}{bits}")
        for tile in ("rggb", "bggr", "gbrg", "grbg")
        for gain, bits in ((1, 8), (np.uint16(16), 16))
    ),
    make_compressed_message(encode_image(RGB, "JPEG"), "rgb8; jpeg compressed bgr8"),
    make_compressed_message(encode_image(RGB, "TIFF"), "rgb8; tiff compressed bgr8"),
    make_compressed_message(
        encode_image(make_bayer_mosaic("rggb"), "PNG"), "bayer_rggb8; png compressed "
    ),
    make_zstd_message(make_image_message(RGB, "rgb8", padding=2), gzip.compress),
    make_zstd_message(make_semi_planar_message("nv24"), imagecodecs.zstd_encode),
]
HOLES = np.random.default_rng(0).random(MILLIMETERS.shape) < 0.3
SPARSE = MILLIMETERS * ~HOLES
INVERSE = np.rint(10_100 / (MILLIMETERS / 1000) - 1009).astype(np.uint16) * ~HOLES
INVERSE_HEADER = struct.pack("<iff", 0, 10_100, -1009)
DEPTH_MESSAGES = [
    make_image_message(SPARSE.astype(">u2"), "16UC1", padding=3),
    make_image_message(SPARSE, "mono16"),
    make_image_message(SPARSE / 1000, "64FC1"),
    make_compressed_message(encode_image(SPARSE, "PNG"), "png"),
    make_compressed_message(
        encode_image(np.float32(SPARSE / 1000), "TIFF"), "32FC1; tiff compressed"
    ),
    make_compressed_message(bytes(12) + encode_image(SPARSE, "PNG"), "16UC1; compressedDepth png"),
    make_compressed_message(
        INVERSE_HEADER + encode_image(INVERSE, "PNG"), "32FC1; compressedDepth"
    ),
    make_compressed_message(bytes(12) + encode_rvl(SPARSE), "16UC1; compressedDepth rvl"),
    make_compressed_message(INVERSE_HEADER + encode_rvl(INVERSE), "32FC1; compressedDepth rvl"),
    make_zstd_message(make_image_message(SPARSE, "16UC1"), gzip.compress),
]


def test_color_encodings(tmp_path):
    topics = [f"/camera{index}/image" for index in range(len(COLOR_MESSAGES))]
    path = write_bag(
        tmp_path / "x.bag", zip(topics, [0] * len(topics), COLOR_MESSAGES, strict=True)
    )
    for topic in topics:
        (frame,) = es.read_frames(path, topics=[topic])
        assert is_close(frame.rgb, RGB), topic


def test_depth_encodings(tmp_path):
    topics = [f"/camera{index}/depth" for index in range(len(DEPTH_MESSAGES))]
    path = write_bag(
        tmp_path / "x.bag", zip(topics, [0] * len(topics), DEPTH_MESSAGES, strict=True)
    )
    for topic in topics:
        (frame,) = es.read_frames(path, topics=[topic])
        assert_allclose(frame.depth, SPARSE / 1000, atol=1e-4, err_msg=topic)


def test_rvl_is_lossless_and_checks_its_size():
    pixels = np.random.default_rng(0).integers(0, 65536, HOLES.shape, np.uint16) * HOLES
    pixels[-2:] = 0
    assert_array_equal(decode_rvl(data := encode_rvl(pixels)), pixels)
    with pytest.raises(ValueError, match="does not match its size"):
        decode_rvl(data[:-200])


@pytest.mark.parametrize(
    ("color_transport", "depth_transport"),
    [("/compressed", "/compressedDepth"), ("/zstd", "/zstd")],
)
def test_best_transport_of_each_topic_is_selected(tmp_path, color_transport, depth_transport):
    preview = make_compressed_message(encode_image(RGB[..., 0], "JPEG"), "jpeg")
    messages = {
        f"{COLOR_TOPIC}/compressed": make_compressed_message(encode_image(RGB, "PNG"), "png"),
        f"{COLOR_TOPIC}/compressedDepth": make_compressed_message(b"", "rgb8; compressedDepth"),
        f"{DEPTH_TOPIC}/compressed": preview,
        f"{DEPTH_TOPIC}/compressedDepth": DEPTH_MESSAGES[5],
    }
    if color_transport == depth_transport:
        messages[f"{COLOR_TOPIC}/compressed"] = preview
        messages |= {
            f"{COLOR_TOPIC}/zstd": COLOR_MESSAGES[-2],
            f"{DEPTH_TOPIC}/zstd": DEPTH_MESSAGES[-1],
        }
    (frame,) = es.read_frames(write_bag(tmp_path / "x", [(t, 0, m) for t, m in messages.items()]))
    assert_array_equal(frame.rgb, RGB)
    assert_allclose(frame.depth, SPARSE / 1000)


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("compression", ["MESSAGE", "FILE"])
def test_compressed_bag_is_read_from_its_directory_or_its_file(tmp_path, storage, compression):
    path = write_bag(tmp_path / "x", [(COLOR_TOPIC, 0, COLOR_MESSAGES[0])], storage, compression)
    for source in (path, *path.glob("x.*")):
        assert_array_equal(next(es.read_frames(source)).rgb, RGB)


@pytest.mark.parametrize("name", ["x.bag", "x/x.mcap", "x/x.db3"])
def test_truncated_bag_is_reported(tmp_path, name):
    messages = [(COLOR_TOPIC, index / 10, COLOR_MESSAGES[0]) for index in range(20)]
    write_bag(tmp_path / name.split("/")[0], messages, "MCAP" if "mcap" in name else "SQLITE3")
    (path := tmp_path / name).write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    with pytest.raises(ValueError, match=r"cannot decode .*if it is truncated"):
        list(es.read_frames(path))


def test_brightness_is_constant_when_the_maximum_crosses_a_power_of_two(tmp_path):
    images = [np.full((48, 64), 800, np.uint16) for _ in range(4)]
    images[1][0, 0], images[2][24:] = 65535, 3000
    messages = [("/ir", n, make_image_message(image, "mono16")) for n, image in enumerate(images)]
    frames = es.read_frames(write_bag(tmp_path / "x.bag", messages))
    assert [frame.grey[5, 5] for frame in frames] == [round(800 / 4095 * 255)] * 4


@pytest.mark.parametrize("name", ["x.bag", "x"])
@pytest.mark.parametrize(
    ("topic", "fields", "expected"),
    [
        ("image_raw", {}, (500, 510, 30, 20)),
        ("image_corrected", {}, (500, 510, 30, 20)),
        ("image_rect_color", {}, (400, 410, 34, 26)),
        ("image_rect_color", {"p": np.zeros(12)}, (500, 510, 30, 20)),
        ("image_raw", {"width": 640, "height": 480, "roi": (10, 4, 48, 64)}, (500, 510, 20, 16)),
        ("image_raw", {"roi": (10, 4, 96, 128), "binning_x": 2, "binning_y": 2}, (250, 255, 10, 8)),
        ("image_raw", {"width": 0, "height": 0, "binning_x": 2}, (250, 510, 15, 20)),
    ],
)
def test_intrinsics_follow_rectification_roi_and_binning(tmp_path, name, topic, fields, expected):
    projection = np.array([400, 0, 34, -20, 0, 410, 26, 0, 0, 0, 1, 0.0])
    info = make_camera_info(RGB.shape, 500, 510, 30, 20, **{"p": projection} | fields)
    messages = [(INFO_TOPIC, 0, info), (f"/camera/color/{topic}", 0, COLOR_MESSAGES[0])]
    assert next(es.read_frames(write_bag(tmp_path / name, messages))).intrinsics == expected


def test_topics_are_selected_or_listed_in_the_error(tmp_path):
    color = (COLOR_TOPIC, 0, make_image_message(RGB, "rgb8"))
    raw = ("/camera/depth/image_rect_raw", 0, make_image_message(MILLIMETERS * 2, "16UC1", "depth"))
    others = [
        (DEPTH_TOPIC, 0, make_image_message(MILLIMETERS, "16UC1")),
        ("/camera/infra1/image_rect_raw", 0, make_image_message(RGB[..., 0], "mono8", "depth")),
        ("/depth_camera/aligned/ir/image_raw", 0, make_image_message(MILLIMETERS // 2, "16UC1")),
        (
            f"{COLOR_TOPIC}/compressed",
            0,
            make_compressed_message(encode_image(RGB, "JPEG"), "jpeg"),
        ),
    ]
    (frame,) = es.read_frames(write_bag(tmp_path / "clear.bag", [color, raw, *others]))
    assert frame.depth.max() == np.float32(0.8)
    assert_array_equal(frame.rgb, RGB)
    with pytest.raises(ValueError, match=r"no depth aligned.*image_rect_raw"):
        next(es.read_frames(write_bag(tmp_path / "raw.bag", [color, raw])))
    ambiguous_bag = write_bag(
        tmp_path / "two.bag", [color, ("/rear", 0, make_image_message(~RGB, "rgb8")), *others]
    )
    for topics in ([], ["/missing"]):
        with pytest.raises(ValueError, match=f"{COLOR_TOPIC} .*/rear .*--topic"):
            next(es.read_frames(ambiguous_bag, topics=topics))
    assert next(es.read_frames(ambiguous_bag, topics=[COLOR_TOPIC, DEPTH_TOPIC])).depth is not None
    assert_array_equal(next(es.read_frames(ambiguous_bag, topics=["/rear"])).rgb, ~RGB)


def test_only_aligned_depth_is_selected_by_default():
    color = Topic(COLOR_TOPIC, "rgb8", "c")
    assert (
        select_topics("x", [color, Topic("/kinect2/sd/image_ir_rect", "16UC1", "c")], [])[1] is None
    )
    for name, frame_id in (("/cam/depth_unaligned", "c"), ("/cam/depth", "")):
        topics = (color._replace(frame_id=frame_id), Topic(name, "16UC1", frame_id))
        with pytest.raises(ValueError, match=r"no depth aligned.*--topic"):
            select_topics("x", list(topics), [])
        assert select_topics("x", list(topics), [COLOR_TOPIC, name]) == topics


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (make_image_message(RGB, "8SC3"), "unsupported encoding '8SC3'; expected one of rgb8, "),
        (make_compressed_message(bytes(40), "h264"), "unsupported format 'h264'; expected"),
    ],
)
def test_unsupported_encoding_is_named(tmp_path, message, reason):
    path = write_bag(tmp_path / "x.bag", [(COLOR_TOPIC, 0, message)])
    with pytest.raises(ValueError, match=f"cannot decode .*x.bag at 0.000 s: .*{reason}") as raised:
        next(es.read_frames(path))
    assert "reindex" not in str(raised.value)


@pytest.mark.parametrize(("dtype", "encoding"), [("i2", "16SC1"), ("i4", "32SC1")])
def test_signed_depth_is_not_dropped(tmp_path, dtype, encoding):
    color = make_image_message(np.zeros((4, 6, 3), np.uint8), "rgb8")
    depth = make_image_message(np.full((4, 6), 750, dtype), encoding)
    path = write_bag(tmp_path / "x", [(COLOR_TOPIC, 0, color), (DEPTH_TOPIC, 0, depth)])
    assert (next(es.read_frames(path)).depth == 0.75).all()


def test_unsupported_encoding_without_rows_is_not_called_truncated(tmp_path):
    message = make_image_message(np.zeros((4, 6), np.uint8), "h264")
    message[2]["data"] = np.zeros(7, np.uint8)
    with pytest.raises(ValueError, match="unsupported encoding 'h264'"):
        next(es.read_frames(write_bag(tmp_path / "x", [(COLOR_TOPIC, 0, message)])))
