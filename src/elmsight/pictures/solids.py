"""Synthetic shapes: a cross-section swept along a profile, sampled as a grid of points."""

import numpy as np


def _make_arc(start: float, stop: float, count: int = 17) -> np.ndarray:
    angles = np.radians(np.linspace(start, stop, count))
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _make_path(*points: tuple[float, float] | np.ndarray) -> np.ndarray:
    """Sample a polyline on both sides of each corner, so that its faces get flat normals."""
    start, stop = np.array(points[:-1])[:, None], np.array(points[1:])[:, None]
    fractions = np.array([0, 0.04, 0.96])[:, None]
    return np.vstack([(start + fractions * (stop - start)).reshape(-1, 2), points[-1]])


def _make_profile(heights: np.ndarray, radii: np.ndarray) -> np.ndarray:
    return np.vstack([(0, 0), np.column_stack([radii, heights]), (0, heights[-1])])


_HEIGHTS = np.linspace(0, 1, 21)
_STEM = _make_path((0, 0), (0.3, 0), (0.3, 1))
# (radius, height), from the bottom of the axis to its top.
_PROFILES = {
    "can": _make_path((0, 0), (0.6, 0), (0.6, 1.6), (0, 1.6)),
    "ball": _make_arc(-90, 90) * 0.9 + (0, 0.9),
    "cone": _make_path((0, 0), (0.85, 0), (0, 1.9)),
    "bowl": np.vstack([_make_arc(-90, 0, 9), _make_arc(0, -90, 9) * 0.9]) * (1.1, 0.8) + (0, 0.8),
    "bottle": _make_path((0, 0), (0.45, 0), (0.45, 1.2), (0.16, 1.6), (0.16, 2.2), (0, 2.2)),
    "ring": _make_arc(-90, 270) * 0.3 + (0.8, 0.3),
    "cup": _make_path((0, 0), (0.45, 0), (0.7, 1.4), (0.62, 1.4), (0.4, 0.1), (0, 0.1)),
    "vase": _make_profile(2 * _HEIGHTS, 0.48 + 0.24 * np.sin(6.5 * _HEIGHTS - 0.4)),
    "mushroom": np.vstack([_STEM, _make_arc(0, 90, 9) * 0.8 + (0, 1)]),
    "hat": _make_path((0, 0), (1.1, 0), (1.1, 0.1), (0.55, 0.1), (0.5, 0.9), (0, 0.9)),
    "spool": _make_profile(1.6 * _HEIGHTS, 0.25 + 2 * (_HEIGHTS - 0.5) ** 2),
    "disc": _make_path((0, 0), (1, 0), (1, 0.35), (0, 0.35)),
}
_SECTIONS = {
    "round": _make_arc(0, 360, 33),
    "square": _make_path(*_make_arc(45, 405, 5) * 1.3),
    "flat": _make_arc(0, 360, 33) * (1.3, 0.5),
    "triangular": _make_path(*_make_arc(0, 360, 4) * 1.3),
    "starry": _make_path(*_make_arc(0, 360, 11) * np.resize([1.25, 0.6], (11, 1))),
}
_ALIASES = {("can", "square"): "box", ("cone", "square"): "pyramid"}
_SHAPES = [("can", "square"), ("ball", "round")]
_SHAPES += [(p, s) for s in _SECTIONS for p in _PROFILES if (p, s) not in _SHAPES]


def get_category_name(category: int) -> str:
    """Return the name of the category with index `category`.

    >>> [get_category_name(i) for i in range(6)]
    ['box', 'ball', 'can', 'cone', 'bowl', 'bottle']
    """
    cycle, index = divmod(category, len(_SHAPES))
    profile, section = _SHAPES[index]
    name = profile if section == "round" else f"{section}_{profile}"
    return _ALIASES.get((profile, section), name) + (str(cycle + 1) if cycle else "")


def sample_surface(category: int, scales: np.ndarray) -> np.ndarray:
    """Sample (x, y, z, nx, ny, nz) on a solid about `2 * scales` wide, with its base at z = 0."""
    cycle, index = divmod(category, len(_SHAPES))
    profile, section = _PROFILES[_SHAPES[index][0]], _SECTIONS[_SHAPES[index][1]]
    points = np.empty((len(profile), len(section), 3))
    # A radius of zero would leave the poles without a normal.
    points[..., :2] = np.maximum(profile[:, None, :1], 1e-3) * section
    points[..., 2] = profile[:, 1:] * (1.0, 1.6, 0.6)[cycle % 3]
    points *= scales
    ring = points[:, :-1]
    tangents = np.roll(ring, -1, axis=1) - np.roll(ring, 1, axis=1)
    normals = np.cross(np.hstack([tangents, tangents[:, :1]]), np.gradient(points, axis=0))
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    return np.concatenate([points, normals], axis=2)
