"""Accuracy on `grocery` with its test photos stored in other color spaces, and decoding time."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

import elmsight as es
from benchmarks.measure import format_duration, print_heading, print_row, time_each
from benchmarks.tasks import load_task
from elmsight.io.images.frame_files import FrameFiles

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # encoders from the standards' formulas
from colors import encode_color, make_profile, quantize_signal
from recordings import make_10_bit_frame, write_video

SEEDS = range(3)


def write_photo(path, rgb, space, is_tagged):
    stored = quantize_signal(encode_color(rgb, *space))
    profile = make_profile(*space) if is_tagged else None
    Image.fromarray(stored).save(path := path.with_suffix(".jpg"), quality=95, icc_profile=profile)
    return path


def write_clip(path, rgb, space, is_tagged):
    """Write one frame of 10-bit 4:2:0 video, as phones record HDR."""
    primaries, transfer = (9, {"pq": 16, "hlg": 18}[space[1]]) if is_tagged else (2, 2)
    tags = {"color_primaries": primaries, "color_trc": transfer, "colorspace": 9, "color_range": 1}
    even = rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2]
    frame = make_10_bit_frame(encode_color(even, *space), (0.2627, 0.0593), tags)
    return write_video(path.with_suffix(".mov"), [frame], pixel_format="yuv420p10le", **tags)


def print_accuracy(directory):
    (split,) = load_task("grocery")
    models = [split.fit(seed) for seed in SEEDS]

    def score_frames(frames):
        accuracies = [np.mean(model.predict(frames) == split.test_labels) for model in models]
        return f"{100 * np.mean(accuracies):.1f}"

    print_heading("Test photos", "Accuracy", "With the color tags removed")
    print_row("sRGB originals", score_frames(split.test), "")
    for name, write_file, space in [
        ("Adobe RGB, JPEG", write_photo, ("adobe", 563 / 256)),
        ("Display P3, JPEG", write_photo, ("p3", "srgb")),
        ("HLG, 10-bit video", write_clip, ("bt2020", "hlg")),
        ("PQ, 10-bit video", write_clip, ("bt2020", "pq")),
    ]:
        scores = []
        for is_tagged in (True, False):
            paths = (write_file(directory / "x", f.rgb, space, is_tagged) for f in split.test)
            scores.append(score_frames([list(es.read_frames(path))[0] for path in paths]))  # noqa: RUF015
        print_row(name, *scores)
    return split.test[0].rgb


def print_decoding_time(directory, rgb):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profiles = {"No profile": None, "sRGB": srgb, "Display P3": make_profile("p3", "srgb")}
    print_heading("JPEG", "Pillow alone", *profiles)
    for size, count in (((320, 240), 200), ((4032, 3024), 2)):
        image, paths = Image.fromarray(rgb).resize(size), []
        for name, profile in profiles.items():
            image.save(path := directory / f"{name}.jpg", quality=90, icc_profile=profile)
            paths.append(str(path))
        times = [time_each(lambda path: np.array(Image.open(path)), paths[:1] * count)]
        times += [time_each(FrameFiles.read, [FrameFiles(path)] * count) for path in paths]
        print_row("{} x {}".format(*size), *map(format_duration, times))


def run():
    with tempfile.TemporaryDirectory() as directory:
        print_decoding_time(Path(directory), print_accuracy(Path(directory)))
