"""Small labeled sets of generated images."""

import numpy as np
from scipy import ndimage

from elmsight.pictures.synthetic import render

NAMES = np.array(["box", "ball", "can", "cone"])


def make_views(elevation, kinds=range(4), count=8):
    frames = [
        render(k, 0, 360 * i / count + elevation, elevation, 48)
        for k in kinds
        for i in range(count)
    ]
    return frames, np.repeat(NAMES[list(kinds)], count)


def make_portraits(seed, people=range(4)):
    """A smooth random texture for each person, under fresh noise and light."""
    images = []
    for person in people:
        face = ndimage.gaussian_filter(np.random.default_rng(person).normal(size=(60, 50)), 2)
        rng = np.random.default_rng([seed, person, 1])
        noisy = 128 + 300 * face + rng.normal(0, 2, (5, 60, 50))
        images.extend((noisy * rng.uniform(0.6, 1, (5, 1, 1))).clip(0, 255).astype(np.uint8))
    return images, np.repeat(NAMES[list(people)], 5)
