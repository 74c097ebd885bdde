"""Run `elmsight live`, and encode frames for it. The benchmark uses this too."""

import io
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx2
import numpy as np
from PIL import Image
from samples import make_portraits

import elmsight as es

TIMEOUT_SECONDS = 120  # a first run compiles the kernels


class LiveServer(NamedTuple):
    process: subprocess.Popen
    address: str
    api: httpx2.Client


@contextmanager
def serve_model(model, *options):
    command = [Path(sys.executable).with_name("elmsight"), "live", model, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            root, token = address.split("?token=")
            settings = {"headers": {"Authorization": f"Bearer {token}"}, "timeout": TIMEOUT_SECONDS}
            with httpx2.Client(base_url=f"{root}api", trust_env=False, **settings) as api:
                yield LiveServer(process, address, api)
        finally:
            process.kill()


def encode_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def encode_uploads(*frames):
    """Encode frames as the multipart files of the API."""
    colors = [("colour", encode_png(frame.rgb)) for frame in frames]
    depths = [np.rint(1000 * f.depth).astype(np.uint16) for f in frames if f.depth is not None]
    return colors + [("depth", encode_png(depth)) for depth in depths]


def write_frames(directory, frames):
    """Write frames to a directory for --source."""
    directory.mkdir()
    for number, frame in enumerate(frames):
        for suffix, (_, content) in zip(("", "_depth"), encode_uploads(frame), strict=True):
            (directory / f"{number:04}{suffix}.png").write_bytes(content)
    return directory


def make_faces(person, seed=0):
    return [es.Frame(image) for image in make_portraits(seed, [person])[0][:2]]


def post_teach(api, label, person):
    return api.post("teach", data={"label": label}, files=encode_uploads(*make_faces(person)))


def get_saved_labels(path):
    """Return the label of each sample in the model file, by its ID."""
    return {sample.id: sample.label for sample in es.load(path).samples_} if path.exists() else {}


def assert_images_match(path):
    """Check that the model's directory has one image per sample, under its label, and no other."""
    directory = path.with_name(f"{path.name}.images")
    files = [file for file in directory.rglob("*.png*") if "_mask" not in file.name]
    classes = [(file.stem, file.parent.parent.name.lstrip(".")) for file in files]
    labels = get_saved_labels(path)
    assert sorted(classes) == sorted((key, label or "background") for key, label in labels.items())
