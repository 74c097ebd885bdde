"""A ten-minute 1080p video through `predict`, versus PyAV's decoding on all cores.

The video is H.264 at 30 frames and 8 Mbit per second: four seconds of a pan, repeated.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from scipy import ndimage

import elmsight as es
from benchmarks.measure import (
    format_duration,
    measure_peak_memory,
    print_heading,
    print_row,
    time_once,
)
from elmsight.pictures.synthetic import render

FRAMES_PER_SECOND, CLIP_SECONDS, VIDEO_SECONDS = 30, 4, 600


def write_clip(path):
    """Encode a pan over a three-scale texture, with sensor noise."""
    rng = np.random.default_rng(0)
    layers = (
        ndimage.zoom(rng.normal(size=(1440 // z, 2400 // z, 3)), (z, z, 1), order=1)
        for z in (4, 24, 120)
    )
    scene = sum(layers) * 25 + 128
    noise = rng.normal(0, 2, (1180, 1920, 1))
    with av.open(path, "w") as clip:
        stream = clip.add_stream(
            "libx264", FRAMES_PER_SECOND, {"preset": "veryfast", "g": str(FRAMES_PER_SECOND)}
        )
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = 1920, 1080, 8_000_000
        for i in range(FRAMES_PER_SECOND * CLIP_SECONDS):
            view = scene[2 * i :, 3 * i :][:1080, :1920] + noise[rng.integers(100) :][:1080]
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(view.clip(0, 255).astype(np.uint8))))
        clip.mux(stream.encode())


def repeat_clip(clip, path, seconds):
    with av.open(path, "w") as video:
        for start in range(0, seconds, CLIP_SECONDS):
            with av.open(clip) as source:
                if not start:
                    stream = video.add_stream_from_template(source.streams.video[0])
                for packet in source.demux():
                    if packet.size:
                        shift = int(start / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        video.mux(packet)


def decode_video(path):
    with av.open(path) as video:
        video.streams.video[0].codec_context.thread_type = "AUTO"
        return sum(1 for _ in video.decode(video=0))


def predict_video(model, path):
    command = [Path(sys.executable).with_name("elmsight"), "predict", model, path]
    return subprocess.check_output(command).count(b"\n")


def run(seconds=VIDEO_SECONDS):
    with tempfile.TemporaryDirectory() as directory:
        clip, video, model = (
            Path(directory, name) for name in ("clip.mp4", "video.mp4", "model.elm")
        )
        write_clip(clip)
        repeat_clip(clip, video, seconds)
        views = [
            render(category, 0, 9 * step, 30).rgb for category in range(5) for step in range(40)
        ]
        es.save(es.ObjectRecognizer(random_state=0).fit(views, np.arange(200) // 40), model)
        predict_video(model, clip)  # compiles the kernels
        print_heading(
            "Workload",
            "Frames",
            "Time",
            "Frames per second",
            "Fraction of PyAV's rate",
            "Peak memory",
        )
        decode_seconds, frame_count = time_once(decode_video, video)
        print_row(
            "PyAV decoding",
            frame_count,
            format_duration(decode_seconds),
            f"{frame_count / decode_seconds:.0f}",
            "",
            "",
        )
        with measure_peak_memory(children=True) as sizes:
            predict_seconds, frame_count = time_once(predict_video, model, video)
        rates = f"{frame_count / predict_seconds:.0f}", f"{decode_seconds / predict_seconds:.2f}"
        print_row(
            "`elmsight predict`",
            frame_count,
            format_duration(predict_seconds),
            *rates,
            f"{sizes[1] / 1e6:.0f} MB",
        )
