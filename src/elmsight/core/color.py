"""Convert a declared color space to sRGB with Little CMS.

Files declare theirs by an ICC profile, or by the code points of ITU-T H.273 (CICP, or nclx). The
parsers return None for sRGB, so that its pixels are never altered.
"""

import warnings
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

_ICC_SPACES = {b"GRAY": 1, b"RGB ": 3, b"CMYK": 4}  # the channel count of each
_LCMS_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}
_NO_OPTIMIZATION = 0x100  # cmsFLAGS_NOOPTIMIZE
_D65 = 0.3127, 0.3290, 1
# The xyY of red, green and blue, by code point. BT.601's are close to sRGB's, and count as them.
_P3 = 0.680, 0.320, 1, 0.265, 0.690, 1, 0.150, 0.060, 1
_PRIMARIES = {9: (0.708, 0.292, 1, 0.170, 0.797, 1, 0.131, 0.046, 1), 11: _P3, 12: _P3}
_ADOBE_PRIMARIES = 0.640, 0.330, 1, 0.210, 0.710, 1, 0.150, 0.060, 1
_LINEAR, _PQ, _HLG = 8, 16, 18  # other transfer functions are displayed like sRGB's
_REFERENCE_WHITE_NITS = 203  # of HDR, by ITU-R BT.2408
_KNEE = 0.85  # of the reference white; brighter HDR values approach white instead of clipping


class ColorSpace(NamedTuple):
    """`transfer` is the code point of a curve, which becomes sRGB's before `profile` applies."""

    profile: bytes | None
    transfer: int | None = None


@lru_cache(16)
def parse_icc_profile(profile: bytes, channel_count: int) -> ColorSpace | None:
    """Return the color space, or None if `profile` is sRGB, invalid, or for other channels."""
    if _ICC_SPACES.get(profile[16:20], channel_count) != channel_count:
        return None  # as left behind by a conversion to grayscale or from CMYK
    grid = np.indices((6,) * channel_count, np.uint8).reshape(channel_count, -1, 1) * np.uint8(51)
    colors = np.moveaxis(grid, 0, -1)
    try:
        converted = convert_to_srgb(colors, ColorSpace(profile)).reshape(len(colors), 1, -1)
    except RuntimeError:
        warnings.warn("An image has an invalid ICC profile, and is read as sRGB.", stacklevel=2)
        return None
    # The sRGB profiles of different vendors differ by rounding.
    is_srgb = channel_count < 4 and np.abs(converted - colors.astype(int)).mean() < 1
    return None if is_srgb else ColorSpace(profile)


@cache
def parse_code_points(primaries: int, transfer: int) -> ColorSpace | None:
    """Return the color space of H.273's code points, or None if it is displayed as sRGB."""
    profile = None
    if primaries in _PRIMARIES:
        linear = np.linspace(0, 1, 65536)
        curve = np.interp(np.linspace(0, 1, 1024), _encode_srgb(linear), linear)
        profile = _build_profile(_PRIMARIES[primaries], transferfunction=curve.astype(np.float32))
    if transfer in (_LINEAR, _PQ, _HLG):
        return ColorSpace(profile, transfer)
    return ColorSpace(profile) if profile else None


@cache
def build_adobe_rgb() -> ColorSpace:
    """Build Adobe RGB (1998), which cameras declare in EXIF without embedding a profile."""
    return ColorSpace(_build_profile(_ADOBE_PRIMARIES, gamma=563 / 256))


def convert_to_srgb(values: np.ndarray, space: ColorSpace) -> np.ndarray:
    """Convert full-range uint8 or uint16 pixels to uint8 sRGB. Grayscale stays grayscale."""
    from imagecodecs import cms_profile, cms_transform

    channel_count = values.shape[2] if values.ndim == 3 else 1
    if space.transfer is not None:
        values = _build_transfer_table(space.transfer, 256**values.itemsize)[values]
    if (
        space.profile is None
        or _ICC_SPACES.get(space.profile[16:20], channel_count) > channel_count
    ):
        return values if values.itemsize == 1 else np.rint(values / 257).astype(np.uint8)
    rgb = cms_transform(
        np.ascontiguousarray(values.reshape(values.shape[:2]) if channel_count == 1 else values),
        space.profile,
        cms_profile("srgb"),
        colorspace=_LCMS_SPACES[channel_count],
        outcolorspace="rgb",
        planar=False,
        outdtype=np.uint8,
        # Little CMS's precomputed 16-bit tables are 10 levels off near the edge of the gamut.
        flags=None if values.itemsize == 1 else _NO_OPTIMIZATION,
    )
    return rgb[..., 1].copy() if channel_count == 1 else rgb


def _build_profile(primaries: tuple[float, ...], **curve: Any) -> bytes:
    from imagecodecs import cms_profile

    return cms_profile("rgb", whitepoint=_D65, primaries=primaries, **curve)


@cache
def _build_transfer_table(transfer: int, level_count: int) -> np.ndarray:
    """Map each level to 8 bits on sRGB's curve. ICC curves cannot express values above white."""
    light = signal = np.linspace(0, 1, level_count)
    if transfer != _LINEAR:
        if transfer == _PQ:  # the EOTFs of ITU-R BT.2100
            power = signal ** (32 / 2523)
            ratio = (power - 107 / 128).clip(min=0) / (2413 / 128 - 2392 / 128 * power)
            nits = 10_000 * ratio ** (8192 / 1305)
        else:  # on a display of 1,000 nits, with the system gamma applied per channel
            upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
            nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, upper) ** 1.2
        excess = (nits / _REFERENCE_WHITE_NITS - _KNEE).clip(min=0)
        light = nits / _REFERENCE_WHITE_NITS - excess + excess / (1 + excess / (1 - _KNEE))
    return np.rint(255 * _encode_srgb(light)).astype(np.uint8)


def _encode_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
