"""Convert input arrays to uint8 color, float32 depth in meters and boolean masks.

Results are new, writable, C-contiguous arrays, so each kernel compiles for one layout and the
caller may reuse its buffer.
"""

from typing import TypeGuard

import numpy as np

from elmsight.compute.jit import kernel
from elmsight.core.color import convert_to_srgb
from elmsight.core.raster import MAX_PIXELS as MAX_PIXELS
from elmsight.core.raster import Pixels, Raster, is_downscaled

_MAX_RANGE_METERS = 50.0  # depth cameras measure neither beyond 50 m nor within 50 mm
_SENTINEL_METERS = 1e4  # renderers use this value or a larger one for "no surface"
_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16)
_MIN_CONTRAST_LEVELS = 16  # of 255; a narrower range, as in a thermal image, is stretched
_OUTLIER_FRACTION = 0.001  # of the pixels; hot pixels and highlights do not set the white level
_MIN_BACKGROUND_FRACTION = 0.2  # of a lossless mask that has gradients
_MAX_EDGE_FRACTION = 0.15  # of a label image's pixels may lie on the outlines of its regions
_MAX_VALLEY_FRACTION = 0.02  # of a mask's foreground may be local minima among midtones
_MAX_VALLEY_PIXELS = 4  # a wider minimum is a region of a label image
_MIN_RINGING_LEVELS = 16  # tolerance for the compression artifacts of a lossy mask
_MAX_CUTOUT_ERROR = 4  # levels on average, since JPEG decoders differ
_BACKGROUND_LEVEL = 128  # behind transparent pixels: contrasts with both black and white objects
_MIN_BACKGROUND_CONTRAST = 24  # levels; pixels with less contrast brighten the background


def is_uint8_image(values: Pixels | None) -> TypeGuard[np.ndarray]:
    """Return whether `values` is a valid 8-bit grayscale or RGB array, which needs only a copy."""
    return (
        type(values) is np.ndarray
        and values.dtype.char == "B"
        and (values.ndim == 2 or values.shape[2:] == (3,))
        and 0 < values.size <= MAX_PIXELS
    )


def to_color(raster: Raster, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Return uint8 sRGB pixels of shape (H, W) or (H, W, 3), and the mask defined by alpha."""
    if (array := raster.values).ndim == 3 and array.shape[2] > 4:
        raise ValueError(f"{name} has shape {array.shape}; expected 1 to 4 channels, channels last")
    array, opacity = _split_alpha(array)
    if opacity is None:
        return _to_uint8(array, raster, name), None
    if not (visible := opacity > 0).any():
        raise ValueError(f"{name} is fully transparent; if its alpha is padding, drop that channel")
    colors = _to_uint8(array[visible][None], raster, name).reshape(np.count_nonzero(visible), -1)
    contrast = np.abs(colors.astype(np.int16) - _BACKGROUND_LEVEL).max(axis=1)
    # A ramp, because a threshold would give two similar views very different backgrounds.
    hidden_fraction = np.mean(contrast < _MIN_BACKGROUND_CONTRAST)
    background = round(np.interp(hidden_fraction, (0.5, 1), (_BACKGROUND_LEVEL, 255)))
    alpha, mask = opacity[visible][:, None], opacity >= 0.5
    composite = np.full((*visible.shape, colors.shape[1]), background, np.uint8)
    composite[visible] = np.rint(alpha * colors + (1 - alpha) * background)
    return composite.reshape(array.shape), None if mask.all() else mask


def resize_depth(meters: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Enlarge `meters` to `shape` if it has that aspect ratio, without blending across edges."""
    if meters.shape == shape or not is_downscaled(meters.shape, shape):
        return meters
    sizes = zip(meters.shape, shape, strict=True)
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in sizes)
    return meters.take(columns, axis=1).take(rows, axis=0)


def to_meters(array: np.ndarray, depth_unit: float | None, name: str) -> np.ndarray:
    """Convert depth to float32 meters, with 0 for missing values."""
    if array.dtype.itemsize == 1:
        raise ValueError(f"{name} is 8-bit, too coarse for depth; save it as 16-bit or float")
    if array.shape[2:] == (2,):  # depth and alpha
        array = np.where(array[..., 1] > 0, array[..., 0], 0)
    if array.ndim == 3:
        raise ValueError(f"{name} has {array.shape[2]} channels; expected one distance per pixel")
    is_float = array.dtype.kind == "f"
    maximum = float(np.fmax.reduce(array, axis=None))
    if maximum in (65535, float((np.finfo if is_float else np.iinfo)(array.dtype).max)):
        array = np.where(array == array.dtype.type(maximum), 0, array)  # saturated values
    if array.dtype.kind == "u" and array.dtype.itemsize == 2 and depth_unit is None:
        return np.divide(array, 1000, dtype=np.float32, order="C")
    scale = depth_unit or (1.0 if is_float else 0.001)
    with np.errstate(over="ignore", invalid="ignore"):
        meters = np.multiply(array, scale, dtype=np.float32, order="C")
    if _clean_depth(meters.reshape(-1)):
        if is_float and depth_unit is None:
            _remove_far_plane(meters, name)
        meters[meters >= _SENTINEL_METERS] = 0
    return meters


@kernel
def _clean_depth(meters: np.ndarray) -> bool:
    """Zero invalid values in place. Return whether any value exceeds `_MAX_RANGE_METERS`."""
    far_count = 0
    for i in range(len(meters)):
        value = meters[i] if 0 < meters[i] < np.inf else np.float32(0)
        # `mm * 0.001` and `mm / 1000` differ in the last bit; equal depths must give equal bits.
        rounded = np.float32(np.rint(value * 1000.0) * 0.001)
        meters[i] = rounded if abs(value - rounded) <= rounded * np.float32(2.5e-7) else value
        far_count += int(value > _MAX_RANGE_METERS)
    return far_count > 0


def _remove_far_plane(meters: np.ndarray, name: str) -> None:
    """Zero a renderer's far plane in place, and reject values that cannot be in meters."""
    is_far = meters > _MAX_RANGE_METERS
    distances, near_count = meters[is_far], np.count_nonzero(meters) - np.count_nonzero(is_far)
    if near_count:
        distances = distances[distances < _SENTINEL_METERS]
    if not distances.size:
        return
    if np.ptp(distances) == 0 and (near_count or distances[0] >= _SENTINEL_METERS):
        meters[is_far] = 0
    elif distances.size > near_count:
        raise ValueError(
            f"{name} has float values near {np.median(distances):.0f}, too large for meters; "
            "set depth_unit (--depth-unit), which is 0.001 for millimeters"
        )


def to_mask(raster: Raster) -> np.ndarray:
    """Binarize a mask by its opacity if it has transparency, and otherwise by its values."""
    array, opacity = _split_alpha(raster.values)
    if raster.is_lossy and array.ndim == 3:
        array = compute_luma(array)  # chroma is subsampled, luma is not
    level = array.max(axis=2) if array.ndim == 3 else array
    if opacity is not None and not (opaque := opacity >= 0.5).all():
        opaque_levels = np.unique(level[opaque])
        is_binary = len(opaque_levels) == 2 and opaque_levels[0] == 0
        return np.logical_and(opaque, level > 0 if is_binary else True, order="C")
    if raster.palette_indices is not None and level.all():  # without black, index 0 is background
        level = raster.palette_indices
    # Lossy compression leaves ringing around the object.
    return np.greater(level, level.max() / 2 if raster.is_lossy else 0, order="C")


def is_photo(raster: Raster, color: Raster | None = None) -> bool:
    """Return whether a supposed mask is a photo, other than a cut-out of `color` on black."""
    array, opacity = _split_alpha(raster.values)
    if opacity is not None or array.dtype != np.uint8:
        return False
    luma = (compute_luma(array) if array.ndim == 3 else array).ravel()
    maximum, foreground = int(luma.max()), luma > 0
    if np.count_nonzero(luma == maximum) >= np.count_nonzero(foreground):
        return False  # binary
    has_background = not raster.is_lossy and foreground.mean() <= 1 - _MIN_BACKGROUND_FRACTION
    if has_background and color and color.values.shape == array.shape:
        errors = np.abs(array - color.values.astype(np.float32)).reshape(len(luma), -1)
        if errors[foreground].mean() < _MAX_CUTOUT_ERROR:
            return False
    # Compression artifacts stay near black and white. A soft edge has midtones, but no valleys.
    white = maximum // 2 + int(np.bincount(luma)[maximum // 2 :].argmax())
    tolerance = max(white / 8, _MIN_RINGING_LEVELS * raster.is_lossy)
    margins, is_dark = np.minimum(luma, abs(luma - np.int16(white))), luma <= tolerance
    edges = np.flatnonzero(luma[1:] != luma[:-1])
    is_rising = luma[edges + 1] > luma[edges]
    valleys = edges[1:][is_rising[1:] & ~is_rising[:-1] & (np.diff(edges) <= _MAX_VALLEY_PIXELS)]
    valley_count = np.count_nonzero(margins[valleys] > max(tolerance, white / 5))
    if valley_count > _MAX_VALLEY_FRACTION * np.count_nonzero(~is_dark):
        return True
    if raster.is_lossy:
        return bool((margins > tolerance).sum() > is_dark.sum())
    return not has_background and len(edges) > _MAX_EDGE_FRACTION * len(luma)


def compute_luma(rgb: np.ndarray) -> np.ndarray:
    """Compute Rec. 601 luma in integer arithmetic, which is identical on every platform."""
    return _compute_luma(np.require(rgb, np.uint8, ["C", "W"]).reshape(-1)).reshape(rgb.shape[:2])


@kernel
def _compute_luma(rgb: np.ndarray) -> np.ndarray:
    luma = np.empty(len(rgb) // 3, np.uint8)
    for i in range(len(luma)):
        red, green, blue = rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]
        luma[i] = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16
    return luma


def _split_alpha(array: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the color channels, and the opacity in 0..1 (None if absent or uniform)."""
    if array.ndim == 2 or array.shape[2] not in (2, 4):
        return array, None
    color, alpha = array[..., 0] if array.shape[2] == 2 else array[..., :3], array[..., -1]
    if alpha.min() == alpha.max() > 0:
        return color, None
    opacity = np.nan_to_num(alpha.astype(np.float32)).clip(min=0)
    return color, opacity / (opacity.max() or 1)


def _to_uint8(array: np.ndarray, raster: Raster, name: str) -> np.ndarray:
    """Convert `array`, the color channels of `raster`, to 8-bit sRGB."""
    space = raster.color_space
    if array.dtype != np.uint8:
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{name} has NaN or infinity; if it is depth, pass Frame(depth=...)")
        black, white = raster.value_range or infer_value_range(array)
        top, dtype = 65535 if space else 255, np.promote_types(array.dtype, np.float32)
        scaled = (array.astype(dtype, order="C") - black) * (top / (white - black))
        array = np.rint(scaled.clip(0, top, out=scaled), out=scaled).astype(np.min_scalar_type(top))
    return convert_to_srgb(array, space) if space else np.array(array, order="C")


def infer_value_range(array: np.ndarray) -> tuple[float, float]:
    """Infer the black level and the white level of pixels whose source declares neither."""
    channel_count = array.size // (pixel_count := array.shape[0] * array.shape[1])
    outlier_count = int(pixel_count * _OUTLIER_FRACTION + 0.99) * channel_count
    ranks = [outlier_count, array.size - 1 - outlier_count]
    low, high = map(float, np.partition(array, ranks, axis=None)[ranks])
    is_integer = array.dtype.kind in "iu"
    if low >= -0.25 * high:  # the 25% margins allow for the overshoot of cubic interpolation
        for white in (255,) if is_integer else (1, 255):
            if high <= 1.25 * white:
                return 0, white
        if is_integer:
            bit_count = int(high).bit_length()
            white = 2 ** next((n for n in _SENSOR_BIT_DEPTHS if n >= bit_count), bit_count) - 1
            if high == low or (high - low) * 255 >= _MIN_CONTRAST_LEVELS * white:
                return 0, white
    return low, high if high > low else low + 1 + abs(low)
