"""Ray-cast tabletop scenes with ground truth. Meters: x right, y forward, z up from the table."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from elmsight.core.frame import Frame

NO_HIT_METERS = 99.0


class Block(NamedTuple):
    low: tuple
    high: tuple
    color: tuple = (150, 120, 90)

    def intersect_rays(self, origin, directions):
        first, second = (self.low - origin) / directions, (self.high - origin) / directions
        near, far = np.minimum(first, second).max(2), np.maximum(first, second).min(2)
        return np.where((near > 0) & (near < far), near, NO_HIT_METERS)


class Vessel(NamedTuple):
    """An open truncated cone at (x, y): a mug if its radii are equal, or else a bowl."""

    x: float
    y: float
    base_radius: float
    rim_radius: float
    height: float
    color: tuple = (230, 230, 230)

    def intersect_rays(self, origin, directions):
        (x, y, z), (dx, dy, dz) = origin - (self.x, self.y, 0), np.moveaxis(directions, 2, 0)
        slope = (self.rim_radius - self.base_radius) / self.height
        radius = self.base_radius + slope * z
        a, b = dx**2 + dy**2 - (slope * dz) ** 2, x * dx + y * dy - radius * slope * dz
        with np.errstate(invalid="ignore"):
            root = np.sqrt(b**2 - a * (x**2 + y**2 - radius**2))
        walls = [(-b - root) / a, (-b + root) / a]
        hits = [
            np.where((z + t * dz > 0) & (z + t * dz < self.height), t, NO_HIT_METERS) for t in walls
        ]
        bottom = (0.004 - z) / dz
        inside = np.hypot(x + bottom * dx, y + bottom * dy) < self.base_radius
        return np.min([*hits, np.where(inside, bottom, NO_HIT_METERS)], axis=0)


TABLE = Block((-0.5, -0.4, -0.04), (0.5, 0.4, 0))
FLOOR = Block((-9, -9, -0.8), (9, 9, -0.75), (70, 70, 80))
WALL = Block((-9, 0.4, -0.8), (9, 0.5, 3), (220, 220, 200))
CARTON = Block((-0.04, -0.04, 0), (0.04, 0.04, 0.14), (200, 30, 30))
BOOK = Block((0.12, -0.1, 0), (0.27, 0.1, 0.04), (30, 60, 190))
TIN = Block((-0.25, -0.05, 0), (-0.19, 0.01, 0.08), (40, 170, 60))
PAIR = [Block((x, -0.04, 0), (x + 0.08, 0.04, 0.1), CARTON.color) for x in (-0.14, 0.06)]


def render_blocks(solids, pitch=40, width=320, distance=0.9, focal=None, noise=0.0012, blur=0):
    """Return a frame, each pixel's index into `solids`, and each pixel's noise-free point.

    `noise` is the standard deviation of depth at one meter. `blur`, in pixels, makes it spatially
    correlated, like that of a RealSense.
    """
    height, tilt = width * 3 // 4, np.radians(pitch)
    intrinsics = focal and (focal, focal, width / 2, height / 2)
    rows, columns = np.mgrid[:height, :width]
    rays = np.dstack([columns - width / 2, rows - height / 2]) / (focal or 570.3 * width / 640)
    rays = np.dstack([rays, np.ones((height, width))])
    sin, cos = np.sin(tilt), np.cos(tilt)
    axes = np.array([(1, 0, 0), (0, -sin, -cos), (0, cos, -sin)])
    directions, origin = rays @ axes + 1e-12, -distance * axes[2]
    hits = [solid.intersect_rays(origin, directions) for solid in solids]
    z, solid_indices = np.min(hits, axis=0), np.argmin(hits, axis=0)
    rng = np.random.default_rng(0)
    errors = ndimage.gaussian_filter(rng.normal(size=z.shape), blur)
    depth = (z + noise * errors / errors.std() * z**2) * (z < 6) * (rng.random(z.shape) > 0.01)
    rgb = np.array([solid.color for solid in solids])[solid_indices] + rng.normal(0, 3, rays.shape)
    frame = Frame(rgb.clip(0, 255).astype(np.uint8), depth, intrinsics=intrinsics)
    return frame, solid_indices, rays * z[..., None]
