"""Write videos and bags for tests."""

import numpy as np
import pytest

av = pytest.importorskip("av")
pytest.importorskip("rosbags")

from rosbags import rosbag1, rosbag2  # noqa: E402
from rosbags.typesys import Stores, get_typestore  # noqa: E402

COLOR_TOPIC, DEPTH_TOPIC = "/camera/color/image_raw", "/camera/aligned_depth_to_color/image_raw"
INFO_TOPIC = "/camera/color/camera_info"
START_NANOSECONDS = 1_700_000_000 * 10**9


def write_video(
    path,
    images,
    rotation=0,
    mirror=False,
    codec="libx264",
    pixel_format="yuv420p",
    muxer=None,
    **tags,
):
    """Write arrays or PyAV frames at 10 frames per second. `tags` are attributes of the encoder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = [
        av.VideoFrame.from_ndarray(image, "rgba" if image.shape[2] == 4 else "rgb24")
        if isinstance(image, np.ndarray)
        else image
        for image in images
    ]
    with av.open(path, "w", container_options=muxer or {}) as video:
        stream = video.add_stream(codec, 10, {"crf": "10"} if codec == "libx264" else {})
        size = {"height": frames[0].height, "width": frames[0].width}
        for name, value in (size | {"pix_fmt": pixel_format} | tags).items():
            setattr(stream.codec_context, name, value)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for frame in frames:
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def compute_yuv(signal, red_weight=0.299, blue_weight=0.114, is_full_range=False):
    """Convert RGB in 0..1 to planes of Y, U and V on the scale of 8 bits. The default is BT.601."""
    luma = signal @ [red_weight, 1 - red_weight - blue_weight, blue_weight]
    u = (signal[..., 2] - luma) / (2 - 2 * blue_weight)
    v = (signal[..., 0] - luma) / (2 - 2 * red_weight)
    black, luma_span, chroma_span = (0, 255, 255) if is_full_range else (16, 219, 224)
    return np.stack([black + luma_span * luma, 128 + chroma_span * u, 128 + chroma_span * v])


def make_10_bit_frame(signal, weights, tags):
    """Make a 4:4:4 frame of RGB in 0..1. `weights` are those of red and blue in its luma."""
    planes = compute_yuv(signal, *weights, is_full_range=tags["color_range"] == 2)
    frame = av.VideoFrame(signal.shape[1], len(signal), "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        np.frombuffer(plane, "<u2").reshape(len(signal), -1)[:, : frame.width] = np.rint(4 * values)
    for name, value in tags.items():
        setattr(frame, name, value)
    return frame


def make_image_message(array, encoding, frame_id="color", padding=0):
    rows = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, padding)])
    size = {"height": array.shape[0], "width": array.shape[1], "step": rows.shape[1]}
    layout = {"encoding": encoding, "is_bigendian": int(array.dtype.byteorder == ">")}
    return "Image", frame_id, size | layout | {"data": rows.ravel()}


def make_compressed_message(data, data_format):
    return (
        "CompressedImage",
        "color",
        {"format": data_format, "data": np.frombuffer(data, np.uint8)},
    )


def make_camera_info(shape, fx, fy, cx, cy, **fields):
    """`fields` override the defaults; `roi` is (x_offset, y_offset, height, width)."""
    matrices = {"d": np.zeros(5), "r": np.zeros(9), "p": np.zeros(12)}
    matrices["k"] = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1.0])
    defaults = {"distortion_model": "plumb_bob", "binning_x": 0, "binning_y": 0} | fields
    return "CameraInfo", "color", {"height": shape[0], "width": shape[1]} | matrices | defaults


def write_bag(path, messages, storage="MCAP", compression=None):
    """`messages` are (topic, seconds, message). The bag is ROS 1 if `path` ends in .bag."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    types, connections = store.types, {}
    if is_ros1:
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        serialize = store.serialize_cdr
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
    with writer:
        for index, (topic, seconds, (type_name, frame_id, fields)) in enumerate(messages):
            type_name = f"sensor_msgs/msg/{type_name}"
            stamp = types["builtin_interfaces/msg/Time"](
                *divmod(START_NANOSECONDS + round(seconds * 1e9), 10**9)
            )
            header = types["std_msgs/msg/Header"](*[index] * is_ros1, stamp, frame_id)
            fields = {k.upper() if is_ros1 and len(k) == 1 else k: v for k, v in fields.items()}
            if type_name.endswith("CameraInfo"):
                fields["roi"] = types["sensor_msgs/msg/RegionOfInterest"](
                    *fields.get("roi", (0,) * 4), False
                )
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=store)
            data = serialize(types[type_name](header=header, **fields), type_name)
            writer.write(connections[topic], START_NANOSECONDS + index, data)  # the log time
    return path


def write_rgbd_bag(path, frames, storage="MCAP"):
    """Write `frames` at 10 Hz, with each depth timestamp 4 ms after the color timestamp."""
    messages = [(INFO_TOPIC, 0, make_camera_info(frames[0].shape, *frames[0].camera))]
    for index, frame in enumerate(frames):
        messages.append((DEPTH_TOPIC, index / 10 + 0.004, make_image_message(frame.depth, "32FC1")))
        messages.append((COLOR_TOPIC, index / 10, make_image_message(frame.rgb, "rgb8")))
    return write_bag(path, messages, storage)
