"""A synthetic turntable: RGB-D views of shaded, textured solids, for the demo and the tests."""

import colorsys
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from elmsight.compute.jit import kernel
from elmsight.core.camera import Camera
from elmsight.core.frame import Frame
from elmsight.io.reading import PathLike
from elmsight.pictures.solids import get_category_name, sample_surface

_ELEVATION_DEGREES_BY_VIDEO = {1: 30.0, 2: 45.0, 4: 60.0}
_DISTANCE_METERS = 0.7  # from the camera to the center of the solid


class _Solid(NamedTuple):
    grid: np.ndarray  # points in meters, and their normals
    center_height: float  # of the point that the camera aims at
    radius: float  # of the bounding sphere around that point
    colors: np.ndarray  # base color and pattern color
    waves: np.ndarray  # two wave vectors; the product of the waves gives stripes, checks or spots
    pattern_threshold: float


class _View(NamedTuple):
    rotation: np.ndarray  # rows: the camera's right, down and forward axes in solid coordinates
    eye: np.ndarray  # the camera's position in solid coordinates
    camera: np.ndarray  # focal length, cx, cy
    exposure: float
    noise: np.ndarray  # shape (size, size, 2), for color and depth; sets the image size


def render(
    category: int, instance: int, azimuth: float, elevation: float, size: int = 88, seed: int = 0
) -> Frame:
    """Render one view of one solid, with color, depth, mask and intrinsics.

    Parameters
    ----------
    category : int
        Determines the shape and the approximate hue. The first 60 shapes are distinct.
    instance : int
        Determines the colors, pattern and proportions.
    azimuth, elevation : float
        The turntable's angle, and the camera's angle above the table, in degrees.
    size : int
        Height and width in pixels.
    seed : int
        Seeds the instances and the sensor noise.

    Examples
    --------
    >>> render(category=0, instance=0, azimuth=20, elevation=45)
    <Frame 88 x 88: color, depth, mask>
    """
    solid = _make_solid(category, instance, seed)
    rng = np.random.default_rng([seed, category, instance, hash((azimuth, elevation)) % 2**32])
    rotation = _make_rotation(azimuth, elevation)
    eye = np.array([0, 0, solid.center_height]) - _DISTANCE_METERS * rotation[2]
    # As in a real crop, the solid is slightly off center and the exposure varies.
    focal = 0.46 * size * _DISTANCE_METERS / solid.radius
    cx, cy = (size - 1) / 2 + size * rng.uniform(-0.02, 0.02, 2)
    exposure = rng.uniform(0.92, 1.08)
    noise = rng.standard_normal((size, size, 2), dtype=np.float32)
    view = _View(rotation, eye, np.array([focal, cx, cy]), exposure, noise)
    name = f"synthetic {get_category_name(category)} {instance}"
    rgb, depth, mask = _draw_solid(solid, view)
    return Frame(rgb, depth, mask, intrinsics=(focal, focal, cx, cy), name=name)


def render_scene(
    solids: Sequence[tuple[int, float, float, float]],
    elevation: float = 35,
    width: int = 640,
    seed: int = 0,
) -> Frame:
    """Render solids on a table, as seen by a Kinect 0.7 m from the table's center.

    Parameters
    ----------
    solids : non-empty sequence of (category, x, y, azimuth)
        Each solid is `x` meters to the right of the table's center and `y` meters behind it.
    elevation : float
        The camera's angle above the table, in degrees.
    width : int
        In pixels. The aspect ratio is 4:3.
    seed : int
        Seeds the sensor noise.

    Examples
    --------
    >>> render_scene([(0, -0.1, 0, 30), (1, 0.1, 0, 0)], width=320)
    <Frame 320 x 240: color, depth>
    """
    height = width * 3 // 4
    camera = Camera.from_shape((height, width), is_scene=True)
    noise = np.random.default_rng(seed).standard_normal((width, width, 2), dtype=np.float32)
    layers = []
    for category, x, y, azimuth in solids:
        origin = _make_rotation(0, elevation) @ (x, y, 0) + (0, 0, _DISTANCE_METERS)
        rotation = _make_rotation(azimuth, elevation)
        view = _View(rotation, -origin @ rotation, np.array(camera[1:]), 1.0, noise)
        layers.append(_draw_solid(_make_solid(category, 0, 0), view))
    rgb, depth, inverse_depth = (np.stack(part)[:, :height] for part in zip(*layers, strict=True))
    # Each pixel comes from the nearest solid, or else from the layer with the darkest shadow.
    layer = np.where(inverse_depth.any(0), inverse_depth.argmax(0), rgb[..., 0].argmin(0))
    pixels = (layer, *np.indices(layer.shape))
    return Frame(rgb[pixels], depth[pixels], intrinsics=camera, name="synthetic scene")


def write_turntable(
    output_directory: PathLike,
    n_categories: int,
    n_instances: int | Sequence[int],
    n_views: int,
    size: int = 88,
    seed: int = 0,
) -> None:
    """Write a synthetic data set in the layout of the Washington RGB-D Object Dataset.

    Parameters
    ----------
    output_directory : path
    n_categories : int
    n_instances : int, or one int per category
        Instances are numbered from 1.
    n_views : int
        Views in each of the videos 1, 2 and 4, whose elevations are 30, 45 and 60 degrees. Frames
        are numbered 1, 6, 11 and so on.
    size, seed
        See `render`.
    """
    if np.shape(n_instances) not in ((), (n_categories,)):
        raise ValueError(f"n_instances must be an int or {n_categories} ints; got {n_instances}")
    for category, instance_count in enumerate(np.broadcast_to(n_instances, n_categories)):
        name = get_category_name(category)
        for instance in range(1, instance_count + 1):
            directory = Path(output_directory, name, f"{name}_{instance}")
            directory.mkdir(parents=True, exist_ok=True)
            for video, index in product(_ELEVATION_DEGREES_BY_VIDEO, range(n_views)):
                angles = 360 * (index + video / 5) / n_views, _ELEVATION_DEGREES_BY_VIDEO[video]
                frame = render(category, instance, *angles, size, seed)
                _write_frame(frame, directory / f"{directory.name}_{video}_{5 * index + 1}")


def _write_frame(frame: Frame, stem: Path) -> None:
    depth = np.rint(np.asarray(frame.depth) * 1000).astype(np.uint16)
    for suffix, array in {"crop": frame.rgb, "depthcrop": depth, "maskcrop": frame.mask}.items():
        Image.fromarray(np.asarray(array)).save(f"{stem}_{suffix}.png", compress_level=1)


def _make_rotation(azimuth: float, elevation: float) -> np.ndarray:
    yaw, pitch = math.radians(azimuth), math.radians(elevation)
    right = (math.cos(yaw), math.sin(yaw), 0.0)
    down = (math.sin(yaw) * math.sin(pitch), -math.cos(yaw) * math.sin(pitch), -math.cos(pitch))
    forward = (-math.sin(yaw) * math.cos(pitch), math.cos(yaw) * math.cos(pitch), -math.sin(pitch))
    return np.array([right, down, forward])


def _draw_solid(solid: _Solid, view: _View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the color and depth images, and the solid's inverse depth (0 outside the solid)."""
    points = (solid.grid[..., :3] - view.eye) @ view.rotation.T
    values = np.concatenate([solid.grid[..., :3], solid.grid[..., 3:] @ view.rotation.T], 2)
    layers = _draw_mesh(points, values, view.camera, len(view.noise))
    return *_compute_shading(layers, solid, view), layers[..., 0]


@lru_cache(maxsize=512)
def _make_solid(category: int, instance: int, seed: int) -> _Solid:
    rng = np.random.default_rng([seed, category, instance])
    scale = 0.055 * rng.uniform(0.9, 1.1)
    grid = sample_surface(category, scale * rng.uniform(0.88, 1.12, 2)[[0, 0, 1]])
    center = grid[..., 2].max() / 2
    radius = np.linalg.norm(grid[..., :3] - (0, 0, center), axis=2).max()
    # Golden-ratio steps separate the hues of consecutive categories and instances.
    hue = 0.618 * category + 0.24 * (0.618 * instance % 1 - 0.5) + rng.uniform(-0.02, 0.02)
    base = colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.55, 0.9), rng.uniform(0.7, 0.95))
    pattern = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.05, 0.6), rng.choice([0.35, 0.95]))
    waves = rng.standard_normal((2, 3))
    waves *= rng.uniform(4, 9) / scale / np.linalg.norm(waves, axis=1, keepdims=True)
    waves[1] *= rng.integers(2)
    return _Solid(grid, center, radius, np.array([base, pattern]), waves, rng.uniform(0.1, 0.6))


@kernel
def _draw_mesh(points: np.ndarray, values: np.ndarray, camera: np.ndarray, size: int) -> np.ndarray:
    """Rasterize with a z-buffer: per pixel, inverse depth (0 if empty) and then `values`."""
    layers = np.zeros((size, size, 1 + values.shape[2]), np.float32)
    inv_z = 1 / points[:, :, 2]
    xs = camera[0] * points[:, :, 0] * inv_z + camera[1]
    ys = camera[0] * points[:, :, 1] * inv_z + camera[2]
    for i in range(points.shape[0] - 1):
        for j in range(points.shape[1] - 1):
            for a, b in ((i, j), (i + 1, j + 1)):  # the two triangles on the diagonal of a cell
                x0, y0 = xs[a, b], ys[a, b]
                x1, y1 = xs[i + 1, j] - x0, ys[i + 1, j] - y0
                x2, y2 = xs[i, j + 1] - x0, ys[i, j + 1] - y0
                area = x1 * y2 - x2 * y1
                if abs(area) < 1e-9:
                    continue
                left, right = math.ceil(x0 + min(0, x1, x2)), int(x0 + max(0, x1, x2)) + 1
                top, bottom = math.ceil(y0 + min(0, y1, y2)), int(y0 + max(0, y1, y2)) + 1
                for y in range(max(top, 0), min(bottom, size)):
                    for x in range(max(left, 0), min(right, size)):
                        s = ((x - x0) * y2 - (y - y0) * x2) / area
                        t = ((y - y0) * x1 - (x - x0) * y1) / area
                        r = 1 - s - t
                        pixel_inv_z = r * inv_z[a, b] + s * inv_z[i + 1, j] + t * inv_z[i, j + 1]
                        if min(r, s, t) < -1e-9 or pixel_inv_z <= layers[y, x, 0]:
                            continue
                        layers[y, x, 0] = pixel_inv_z
                        for k in range(values.shape[2]):
                            partial_sum = s * values[i + 1, j, k] + t * values[i, j + 1, k]
                            layers[y, x, 1 + k] = r * values[a, b, k] + partial_sum
    return layers


@kernel
def _compute_shading(
    layers: np.ndarray, solid: _Solid, view: _View
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate the color, and the depth in millimeters, of a structured-light camera."""
    rotation, eye, camera, exposure, noise = view
    colors, waves, radius = solid.colors * exposure, solid.waves, solid.radius
    size = len(layers)
    rgb, depth = np.empty((size, size, 3), np.uint8), np.zeros((size, size), np.uint16)
    for y in range(size):
        for x in range(size):
            if layers[y, x, 0] > 0:
                z = 1 / layers[y, x, 0]
                px, py, pz = layers[y, x, 1], layers[y, x, 2], layers[y, x, 3]
                nx, ny, nz = layers[y, x, 4], layers[y, x, 5], layers[y, x, 6]
                wave1 = math.cos(waves[0, 0] * px + waves[0, 1] * py + waves[0, 2] * pz)
                wave2 = math.cos(waves[1, 0] * px + waves[1, 1] * py + waves[1, 2] * pz)
                blend = min(max(5 * (wave1 * wave2 - solid.pattern_threshold), 0.0), 1.0)
                diffuse = 0.35 + 0.7 * max(-0.45 * nx - 0.6 * ny - 0.66 * nz, 0.0)
                gray = 0.25 * max(-0.24 * nx - 0.33 * ny - 0.91 * nz, 0.0) ** 32  # specular
                cosine = abs(nz)
            else:  # the table, with a shadow under the solid
                u, v = (x - camera[1]) / camera[0], (y - camera[2]) / camera[0]
                cosine = -(v * rotation[1, 2] + rotation[2, 2])
                z = eye[2] / max(cosine, 0.05)
                px = eye[0] + z * (u * rotation[0, 0] + v * rotation[1, 0] + rotation[2, 0])
                py = eye[1] + z * (u * rotation[0, 1] + v * rotation[1, 1] + rotation[2, 1])
                blend, diffuse = 0.0, 0.0
                gray = 0.88 - 0.45 / (1 + (2.2 * (px * px + py * py) / radius**2) ** 2)
            for c in range(3):
                value = gray + diffuse * (colors[0, c] + blend * (colors[1, c] - colors[0, c]))
                rgb[y, x, c] = min(max(255 * value + 2 * noise[y, x, 0], 0.0), 255.0)
            # Depth drops out at grazing angles, and randomly elsewhere.
            if cosine > 0.22 + 0.06 * noise[y, x, 0] and noise[y, x, 0] > -2.6:
                depth[y, x] = round(1000 * z + 2 * z * z * noise[y, x, 1])
    return rgb, depth
