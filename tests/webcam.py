"""Synthetic webcam video of hand-held objects."""

import numpy as np
from scipy import ndimage

import elmsight as es

SKIN = (205, 150, 125)


class Webcam:
    """Renders 320 x 240 frames of upright prisms before a cluttered wall, with sensor noise."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.wall = self.make_texture((150, 145, 135), (240, 320), 60, 45)

    def make_texture(self, color, shape=(64, 64), patch_count=12, contrast=60):
        """Return `color` under random rectangles of nearby colors."""
        texture = np.full((*shape, 3), color, float)
        for _ in range(patch_count):
            top, left = self.random.integers(shape)
            height, width = self.random.integers(3, min(shape) // 3, 2)
            shade = self.random.normal(0, contrast * 0.7) + self.random.normal(0, contrast / 3, 3)
            texture[top : top + height, left : left + width] = color + shade
        return ndimage.gaussian_filter(texture, (0.7, 0.7, 0))

    def draw_prism(self, image, faces, x, y, degrees=0, size=(60, 80, 40)):
        """Draw a cuboid of `size` (width, height, thickness) with four `faces`; return its box."""
        width, height, thickness = size
        corners = np.array([[-1, 1], [1, 1], [1, -1], [-1, -1], [-1, 1]]) * (width, thickness) / 2
        edges = x + corners @ (np.cos(np.radians(degrees)), np.sin(np.radians(degrees)))
        rows = np.flatnonzero(np.abs(np.arange(240) - y) < height / 2)
        for face, start, end, extent in zip(
            faces, edges, edges[1:], [width, thickness] * 2, strict=False
        ):
            columns = np.flatnonzero((start <= np.arange(320)) & (np.arange(320) < end))
            if len(columns):
                u, v = (columns - start) / (end - start), (rows - y) / height + 0.5
                pixels = face[np.ix_((v * 63).astype(int), (u * 63).astype(int))]
                image[np.ix_(rows, columns)] = pixels * (0.7 + 0.3 * (end - start) / extent)
        return tuple(map(round, (edges.min(), y - height / 2, edges.max(), y + height / 2)))

    def draw_disc(self, image, color, x, y, radius):
        rows, columns = np.ogrid[:240, :320]
        image[np.hypot(columns - x, rows - y) < radius] = color
        return tuple(map(round, (x - radius, y - radius, x + radius, y + radius)))

    def draw_hand(self, image, x, y):
        """Draw a hand at (`x`, `y`), and its arm down to the bottom of the frame."""
        self.draw_disc(image, SKIN, x, y, 18)
        image[round(y) :, max(round(x) - 13, 0) : round(x) + 13] = SKIN

    def record_video(self, frame_count, draw_scene):
        """Yield each frame, and the box that `draw_scene(image, index)` returns for it."""
        for index in range(frame_count):
            box = draw_scene(image := self.wall.copy(), index)
            image += 3 * self.random.standard_normal(image.shape, np.float32)
            yield es.Frame(image.clip(0, 255).astype(np.uint8)), box
