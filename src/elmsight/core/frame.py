"""An image with aligned color, depth and mask."""

import copy
import math
import warnings
from collections.abc import Sequence

import numpy as np

from elmsight.core import pixels
from elmsight.core.camera import KINECT_FOCAL_PIXELS, Camera, check_intrinsics
from elmsight.core.raster import Pixels, Raster, to_raster

Box = tuple[int, int, int, int]


class Frame:
    """An image with color, depth or both, and an optional mask. Inputs are validated and copied.

    Parameters
    ----------
    rgb : array of shape (H, W) or (H, W, C), or a Pillow image, optional
        Grayscale or RGB (never BGR); integers, or floats in 0..1 or 0..255. A second or fourth
        channel is alpha: it defines the mask, and transparent pixels get a uniform background.
    depth : array of shape (H, W), optional
        Integers are millimeters and floats are meters. Zero, NaN, infinities, 65535 and a
        renderer's far plane are missing values. It may be smaller than `rgb` at the same aspect
        ratio, and is then enlarged.
    mask : array of shape (H, W), optional
        Positive on the object.
    depth_unit : float, optional
        Meters per stored depth value. Overrides the rule for `depth`.
    intrinsics : (fx, fy, cx, cy), optional
        Focal lengths and principal point, in pixels. Measurements use the `camera` property.
    name : str, optional
        Identifies the image in error messages.
    time : float, optional
        Seconds since the first frame of the recording.

    Attributes
    ----------
    depth : float32 array of shape (H, W), or None
        Meters, with 0 for missing values. Assigned values are converted like the argument.
    mask : bool array of shape (H, W), or None
        Assigned values are converted like the argument.
    shape : (H, W)

    Examples
    --------
    >>> frame = Frame(depth=np.array([[750, 0]], dtype=np.uint16))
    >>> frame.depth.tolist(), frame.rgb
    ([[0.75, 0.0]], None)
    """

    def __init__(
        self,
        rgb: Pixels | None = None,
        depth: Pixels | None = None,
        mask: Pixels | None = None,
        depth_unit: float | None = None,
        intrinsics: Sequence[float] | None = None,
        *,
        name: str = "the picture",
        time: float | None = None,
    ) -> None:
        depth_unit = check_depth_unit(depth_unit)
        self.name, self.time, self.intrinsics = name, time, check_intrinsics(intrinsics)
        self._scene_camera: Camera | None = None  # from EXIF, `to_scene` or `crop`
        self._is_crop = False
        raster = color = alpha_mask = None
        if pixels.is_uint8_image(rgb):
            color = rgb.copy()
        elif rgb is not None:
            raster = to_raster(rgb, name)
            color, alpha_mask = pixels.to_color(raster, name)
        meters = self._convert_depth(depth, depth_unit, raster)
        reference = meters if color is None else color
        if reference is None:
            raise ValueError(f"{name} has neither color nor depth; pass rgb, depth or both")
        self.shape: tuple[int, int] = (reference.shape[0], reference.shape[1])
        self._rgb = color if reference.ndim == 3 else None
        self._gray = color if reference.ndim == 2 else None
        self._depth = self._align_depth(meters)
        if meters is not None and raster and (focal := raster.focal_pixels):
            self._scene_camera = Camera(focal, focal, self.shape[1] / 2, self.shape[0] / 2)
        self._mask = self._convert_mask(mask, raster)
        if alpha_mask is not None:
            self._mask = alpha_mask if self._mask is None else self._mask & alpha_mask

    @property
    def depth(self) -> np.ndarray | None:
        return self._depth

    @depth.setter
    def depth(self, depth: Pixels | None) -> None:
        self._depth = self._align_depth(self._convert_depth(depth, None, None))

    @property
    def mask(self) -> np.ndarray | None:
        return self._mask

    @mask.setter
    def mask(self, mask: Pixels | None) -> None:
        self._mask = self._convert_mask(mask, None)

    @property
    def has_color(self) -> bool:
        """Whether the frame has RGB or grayscale pixels. Unlike `rgb`, it converts nothing."""
        return self._rgb is not None or self._gray is not None

    @property
    def rgb(self) -> np.ndarray | None:
        """uint8 array of shape (H, W, 3), or None for a depth-only frame."""
        if self._rgb is None and self._gray is not None:
            self._rgb = np.stack([self._gray] * 3, axis=2)
        return self._rgb

    @property
    def grey(self) -> np.ndarray:
        """uint8 array of shape (H, W). Raises `ValueError` for a depth-only frame."""
        if self._gray is not None:
            return self._gray
        if self._rgb is None:
            raise ValueError(f"{self.name} has depth only; pass a color or grayscale image")
        return pixels.compute_luma(self._rgb)  # not cached, because `rgb` is writable

    @property
    def camera(self) -> Camera:
        """The camera given by `intrinsics`, else by EXIF or the uncropped frame, else a Kinect."""
        if self.intrinsics is not None:
            return Camera(*self.intrinsics)
        return self._scene_camera or self._get_default_camera(is_scene=False)

    def to_scene(self) -> "Frame":
        """Return a shallow copy whose default camera has a Kinect's field of view at any size."""
        scene = copy.copy(self)
        if self.intrinsics is None:
            scene._scene_camera = self._scene_camera or self._get_default_camera(is_scene=True)
        return scene

    def crop(self, box: Sequence[int], mask: np.ndarray | None = None) -> "Frame":
        """Copy a rectangle. The principal point is shifted, so metric measurements are unchanged.

        Parameters
        ----------
        box : (left, top, right, bottom)
            Right and bottom are exclusive. The box is clipped to the frame.
        mask : array with the shape of the frame or of the crop, optional
            Replaces the frame's mask.
        """
        left, top, right, bottom = (max(int(edge), 0) for edge in box)
        window = np.s_[top:bottom, left:right]
        mask = self.mask if mask is None else np.asarray(mask)
        color = self._gray if self._rgb is None else self._rgb
        fx, fy, cx, cy = self.camera
        camera = Camera(fx, fy, cx - left, cy - top)
        crop = Frame(
            None if color is None else color[window],
            None if self.depth is None else self.depth[window],
            mask[window] if mask is not None and mask.shape == self.shape else mask,
            depth_unit=1.0,
            intrinsics=None if self.intrinsics is None else camera,
            name=self.name,
            time=self.time,
        )
        crop._scene_camera, crop._is_crop = camera, True
        return crop

    def __repr__(self) -> str:
        arrays = {"color": self.has_color or None, "depth": self.depth, "mask": self.mask}
        modalities = ", ".join(name for name, array in arrays.items() if array is not None)
        return f"<Frame {self.shape[1]} x {self.shape[0]}: {modalities}>"

    def _get_default_camera(self, is_scene: bool) -> Camera:
        """Return the default camera, with a warning if its focal length depends on the shape."""
        camera = Camera.from_shape(self.shape, is_scene)
        if self._depth is not None and (is_scene or camera.fx != KINECT_FOCAL_PIXELS):
            warnings.warn(  # the text is constant, so that repeats can be filtered
                "The depth has no intrinsics, so sizes and positions assume a Kinect's field of "
                "view; for another camera, set intrinsics (--intrinsics FX,FY,CX,CY).",
                stacklevel=1,
            )
        return camera

    def _align_depth(self, meters: np.ndarray | None) -> np.ndarray | None:
        if meters is None:
            return None
        return self._check_shape("depth", pixels.resize_depth(meters, self.shape))

    def _convert_depth(
        self, depth: Pixels | None, depth_unit: float | None, color: Raster | None
    ) -> np.ndarray | None:
        if depth is None:
            return None
        name = f"the depth of {self.name}"
        return pixels.to_meters(to_raster(depth, name, color).values, depth_unit, name)

    def _convert_mask(self, mask: Pixels | None, color: Raster | None) -> np.ndarray | None:
        if mask is None:
            return None
        raster = to_raster(mask, f"the mask of {self.name}", color)
        return self._check_shape("mask", pixels.to_mask(raster))

    def _check_shape(self, modality: str, array: np.ndarray | None) -> np.ndarray | None:
        if array is not None and array.shape != self.shape:
            raise ValueError(
                f"the {modality} of {self.name} is {array.shape[1]} x {array.shape[0]} but its "
                f"{'color' if self.has_color else 'depth'} is {self.shape[1]} x "
                f"{self.shape[0]}; align them to the same size"
            )
        return array


def format_frame_name(path: str, time: float | None) -> str:
    """Format the name that identifies the frame at `time` seconds of a recording in messages."""
    return path if time is None else f"{path} at {time:.3f} s"


def check_depth_unit(depth_unit: float | None) -> float | None:
    """Validate `depth_unit` and convert it to a positive float, unless it is None."""
    if depth_unit is None:
        return None
    if isinstance(depth_unit, int | float | np.number) and 0 < float(depth_unit) < math.inf:
        return float(depth_unit)
    raise ValueError(f"depth_unit is {depth_unit!r}; expected meters per value, such as 0.001")
