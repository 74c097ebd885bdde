"""Synthetic backgrounds: dead leaves images, from nearly empty to cluttered."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter

from elmsight.features.ldelm.dead_leaves import draw_shapes

_N_BACKGROUNDS = 96
_SHAPE_COUNTS = (
    8,
    300,
)  # real scenes are mostly plain, and uniform clutter biases the box regression
_TEXTURES = (3, 0.15), (12, 0.04), (64, 0.03)  # noise resolution, and its mean relative amplitude


@lru_cache(1)
def generate_backgrounds(seed: int) -> list[Image.Image]:
    """Return RGB images of 128 x 128 pixels."""
    rng = np.random.default_rng(seed)
    return [_generate_background(rng) for _ in range(_N_BACKGROUNDS)]


def _generate_background(rng: np.random.Generator) -> Image.Image:
    n = int(np.exp(rng.uniform(*np.log(_SHAPE_COUNTS))))
    radii = (
        rng.uniform(1.5, 5) / np.hypot(rng.random((n, 1)), 0.045) * rng.lognormal(0, 0.6, (n, 2))
    )
    radii = radii[np.argsort(-radii.prod(1) * rng.lognormal(0, 1, n))]  # large ones mostly behind
    angles = np.where(rng.random(n) < 0.5, rng.normal(0, 0.1, n), rng.uniform(0, np.pi, n))
    labels, _ = draw_shapes(rng.uniform(0, 128, (n, 2)), radii, angles, rng.random(n) < 0.6)
    n += 1  # the ground has the label -1
    tints = rng.normal(0, 1, (n, 3)) * rng.exponential(0.25, (n, 1))
    warmth = rng.uniform(-0.05, 0.25, (n, 1)) * (1, 0, -1)
    colors = rng.uniform(0.25, 1, (n, 1)) ** 2 * np.exp(tints + warmth)
    shading = np.ones(labels.shape)
    for resolution, amplitude in _TEXTURES:
        noise = Image.fromarray(rng.standard_normal((resolution, resolution), np.float32))
        texture = np.asarray(noise.resize(labels.shape, Image.Resampling.BICUBIC))
        shading += texture * rng.exponential(amplitude, n)[labels]
    pixels = (255 * colors**0.8 * colors[-1] ** 0.2)[labels] * shading[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).filter(
        ImageFilter.GaussianBlur(0.5)
    )
