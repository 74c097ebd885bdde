from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import elmsight as es
from elmsight.io.recordings import realsense

AnyReader = pytest.importorskip("rosbags.highlevel").AnyReader


@pytest.fixture
def rs():
    try:
        return realsense._import_pyrealsense("a recording")
    except ValueError as error:
        pytest.skip(str(error))


def write_recording(rs, path, frame_arrays, color_clock_ms=0, baseline=0):
    """Record (depth, color) pairs from a software device with twice the field of view in depth."""
    device, streams = rs.software_device(), []
    kinds = [(rs.stream.depth, rs.format.z16, 2, 50), (rs.stream.color, rs.format.bgr8, 3, 100)]
    for index, (kind, layout, size, focal) in enumerate(kinds):
        intrinsics, stream, sensor = (
            rs.intrinsics(),
            rs.video_stream(),
            device.add_sensor(kind.name),
        )
        (
            intrinsics.width,
            intrinsics.height,
            intrinsics.fx,
            intrinsics.fy,
            intrinsics.ppx,
            intrinsics.ppy,
        ) = 64, 48, focal, focal, 32, 24
        stream.type, stream.fmt, stream.bpp, stream.intrinsics = kind, layout, size, intrinsics
        stream.uid, stream.width, stream.height, stream.fps = index, 64, 48, 10
        streams.append((sensor, sensor.add_video_stream(stream).as_video_stream_profile()))
    streams[0][0].add_read_only_option(rs.option.depth_units, 0.00025)
    extrinsics = rs.extrinsics()
    extrinsics.rotation, extrinsics.translation = np.eye(3).ravel().tolist(), [baseline, 0, 0]
    streams[0][1].register_extrinsics_to(streams[1][1], extrinsics)
    device.create_matcher(rs.matchers.default)
    recorder = rs.recorder(str(path), device)
    for sensor, profile in streams:
        sensor.open(profile)
        sensor.start(lambda frame: None)
    for index, arrays in enumerate(frame_arrays):
        for (sensor, profile), array in zip(streams, arrays, strict=True):
            frame = rs.software_video_frame()
            frame.pixels, frame.stride, frame.bpp = array, *array.strides[:2]
            frame.timestamp, frame.frame_number = 1000 + 100 * index, index + 1
            frame.profile, frame.domain = profile, rs.timestamp_domain.hardware_clock
            if color_clock_ms and array.ndim == 3:
                frame.timestamp += color_clock_ms
                frame.domain = rs.timestamp_domain.system_time
            frame.depth_units = 0.00025
            sensor.on_video_frame(frame)
    recorder.pause()  # blocks until the frames are written
    for sensor, _ in streams:
        sensor.stop()
        sensor.close()


@pytest.mark.parametrize("color_clock_ms", [0, 10**9])
def test_recording_yields_aligned_frames_in_the_device_depth_unit(rs, tmp_path, color_clock_ms):
    depth = np.full((48, 64), 3200, np.uint16)
    depth[20:28, 28:36] = 2800
    frame_arrays = [(depth + 4 * n, np.full((48, 64, 3), (n, 20, 200), np.uint8)) for n in range(6)]
    write_recording(rs, tmp_path / "x.db3", frame_arrays, color_clock_ms)
    frames = list(es.read_frames(tmp_path / "x.db3"))
    assert [(f.time, *f.rgb[0, 0]) for f in frames] == [(n / 10, 200, 20, n) for n in range(6)]
    for index, frame in enumerate(frames):
        assert frame.intrinsics == (100, 100, 32, 24)
        assert_allclose(frame.depth[24, [10, 26, 37]] - index / 1000, [0.8, 0.7, 0.7], atol=1e-6)


def test_alignment_applies_the_baseline_between_the_sensors(rs, tmp_path):
    depth = np.zeros((48, 64), np.uint16)
    depth[20:28, 28:36] = 4000  # 1 m
    write_recording(rs, tmp_path / "x.db3", [(depth, np.zeros((48, 64, 3), np.uint8))] * 2, 0, 0.1)
    centers = [np.nonzero(frame.depth)[1].mean() for frame in es.read_frames(tmp_path / "x.db3")]
    assert_allclose(centers, [31.5 + 100 * 0.1] * 2, atol=1)


def test_missing_camera_is_reported(rs, monkeypatch):
    monkeypatch.setattr(rs, "context", lambda: SimpleNamespace(query_devices=list))
    with pytest.raises(ValueError, match=r"No RealSense camera .*L515 is not detected"):
        next(es.read_frames("realsense"))


def test_d435_recording_is_aligned_and_in_meters(rs, data):
    path = data / "realsense-bag/d435.bag"
    (frame,) = es.read_frames(path)
    with AnyReader([path]) as bag:
        first = {}
        for connection, _, raw in bag.messages():
            if connection.topic.endswith(("image/data", "camera_info")):
                first.setdefault(connection.topic[19:], bag.deserialize(raw, connection.msgtype))
    assert_array_equal(frame.rgb.ravel(), first["Color_0/image/data"].data)
    assert_allclose(frame.intrinsics, first["Color_0/info/camera_info"].K[[0, 4, 2, 5]])
    # The depth sensor has a wider field of view, so aligned depth is its enlarged center.
    zoom = frame.intrinsics[0] / first["Depth_0/info/camera_info"].K[0]
    stored = first["Depth_0/image/data"].data.view("<u2").reshape(480, 640) / 1000
    rows, columns = ((np.arange(n) - n / 2) / zoom + n / 2 for n in frame.shape)
    zoomed = stored[np.ix_(rows.astype(int), columns.astype(int))]
    errors = [np.median(np.abs(frame.depth - d)[frame.depth * d > 0]) for d in (zoomed, stored)]
    assert errors[0] < min(0.05, errors[1] / 2)


@pytest.mark.parametrize("has_mode", [True, False])
def test_camera_is_asked_for_a_size_and_warms_up(rs, tmp_path, monkeypatch, has_mode):
    """A recording stands in for the camera."""
    depth = np.full((48, 64), 3200, np.uint16)
    frame_arrays = [(depth, np.full((48, 64, 3), n, np.uint8)) for n in range(33)]
    write_recording(rs, tmp_path / "x.db3", frame_arrays)
    frame_sets, requests = [], {}
    for frames in realsense._iter_recorded_frames(rs, str(tmp_path / "x.db3")):
        frames.keep()
        frame_sets += [frames, frames]  # a pipeline may repeat frames
    live_config = SimpleNamespace(
        enable_stream=lambda stream, *mode: requests.update({stream.name: mode[:2]}),
        can_resolve=lambda _: has_mode,
    )
    live_pipeline = SimpleNamespace(
        start=id, stop=frame_sets.clear, wait_for_frames=lambda _: frame_sets.pop(0)
    )
    monkeypatch.setattr(rs, "context", lambda: SimpleNamespace(query_devices=lambda: [1]))
    monkeypatch.setattr(rs, "config", lambda: live_config)
    monkeypatch.setattr(rs, "pipeline", lambda context: live_pipeline)
    frame = next(es.read_frames("realsense"))
    assert (frame.time, frame.rgb[0, 0, 0]) == (0, 30)
    assert requests == dict.fromkeys(("color", "depth"), (640, 480) if has_mode else (0, 0))
