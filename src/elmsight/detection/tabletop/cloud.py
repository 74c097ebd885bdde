"""An organized point cloud, with a depth noise model that is estimated from the frame itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.core.frame import Frame

_REFERENCE_FOCAL_PIXELS = 600  # frames with a longer focal length are subsampled to about this
_NOISE_LAG_PIXELS = 4  # stereo matching correlates the errors of closer pixels
_MIN_INVERSE_DEPTH_NOISE = 0.0005  # 1 / m; about the error of quantizing depth to millimeters
_PLANE_WARP_METERS = 0.004  # from lens distortion and uneven tables
_INLIER_SIGMAS = 2.5
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 12)  # the offset damps noise in dark pixels
_BRIGHTNESS_WEIGHT = np.float32(0.4)  # relative to chroma, which is invariant to shading


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Pixel (row, column) is the point ``depth[row, column] * (ray_x[column], ray_y[row], 1)``."""

    depth: np.ndarray  # float32 meters; 0 is missing
    ray_x: np.ndarray
    ray_y: np.ndarray
    tolerances: np.ndarray  # `compute_tolerance` of each pixel
    rgb: np.ndarray | None
    step: int  # the subsampling factor relative to the frame
    noise: float  # the standard deviation of 1 / depth

    @classmethod
    def from_frame(cls, frame: Frame, depth: np.ndarray) -> Self:
        """Back-project `depth` with the camera and colors of `frame`."""
        step = max(round(frame.camera.fx / _REFERENCE_FOCAL_PIXELS), 1)
        x, y = (ray[::step].astype(np.float32) for ray in frame.camera.compute_rays(frame.shape))
        depth, rgb = np.ascontiguousarray(depth[::step, ::step]), None
        # A grayscale image is ignored: brightness alone does not discriminate between objects.
        if frame.rgb is not None and np.any(frame.rgb[::8, ::8, :2] != frame.rgb[::8, ::8, 2:]):
            rgb = np.ascontiguousarray(frame.rgb[::step, ::step])
        noise = _estimate_noise(depth)
        return cls(depth, x, y, compute_tolerance(depth, noise), rgb, step, noise)

    @property
    def pixel_pitch(self) -> float:
        """The width of a pixel at a depth of one meter."""
        return float(self.ray_x[1] - self.ray_x[0])

    def scale_pixels(self, length: int) -> int:
        """Convert a length in pixels from the reference focal length to that of this cloud."""
        return max(round(length / (self.pixel_pitch * _REFERENCE_FOCAL_PIXELS)), 1)

    def get_points(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the camera coordinates of pixels, with x, y and z along the last axis."""
        z = self.depth[rows, columns].astype(np.float64)
        return np.stack([self.ray_x[columns] * z, self.ray_y[rows] * z, z], axis=-1)

    def get_colors(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the (n, 3) logarithms of red / green, blue / green and green; 0 without `rgb`."""
        if self.rgb is None:
            return np.zeros((len(rows), 3), np.float32)
        return _compute_log_colors(self.rgb.reshape(-1, 3), rows * len(self.ray_x) + columns)


@kernel
def _compute_log_colors(rgb: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    out = np.empty((len(pixels), 3), np.float32)
    for i, pixel in enumerate(pixels):
        r, g, b = _LOG_TABLE[rgb[pixel, 0]], _LOG_TABLE[rgb[pixel, 1]], _LOG_TABLE[rgb[pixel, 2]]
        out[i, 0], out[i, 1], out[i, 2] = r - g, b - g, _BRIGHTNESS_WEIGHT * g
    return out


def erode_mask(mask: np.ndarray) -> np.ndarray:
    """Apply a 4-connected binary erosion, ten times as fast as SciPy's."""
    eroded = mask.copy()
    eroded[1:] &= mask[:-1]
    eroded[:-1] &= mask[1:]
    eroded[:, 1:] &= mask[:, :-1]
    eroded[:, :-1] &= mask[:, 1:]
    return eroded


def compute_tolerance(depth: np.ndarray, noise: float) -> np.ndarray:
    """Return the inlier threshold at `depth`: a point's maximum distance from its surface."""
    return _PLANE_WARP_METERS + _INLIER_SIGMAS * noise * depth * depth


def _estimate_noise(depth: np.ndarray) -> float:
    """Estimate the standard deviation of 1 / depth, which is constant for a triangulating camera.

    On a plane, 1 / depth is linear in the pixel coordinates, so its second differences are pure
    noise. Their median is robust to edges.
    """
    grids = [view[:: 4 * _NOISE_LAG_PIXELS, ::_NOISE_LAG_PIXELS] for view in (depth, depth.T)]
    residuals = np.concatenate([np.diff(1 / np.where(z > 0, z, np.nan), 2).ravel() for z in grids])
    residuals = np.abs(residuals[np.isfinite(residuals)])
    # A second difference has six times the variance; 1.48 converts a median deviation to a sigma.
    sigma = 1.48 * np.median(residuals) / np.sqrt(6) if len(residuals) else 0
    return max(float(sigma), _MIN_INVERSE_DEPTH_NOISE)
