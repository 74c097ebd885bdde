"""Encode sRGB images in other color spaces, from the formulas of their standards."""

import struct

import numpy as np

PATCHES = np.uint8(
    [[(200, 40, 40), (40, 170, 60), (50, 70, 200)], [(220, 180, 40), (190, 130, 100), (90, 90, 90)]]
)
CHART = PATCHES.repeat(32, axis=0).repeat(32, axis=1)
PRIMARIES = {  # the xy of red, green and blue
    "srgb": [(0.64, 0.33), (0.30, 0.60), (0.15, 0.06)],
    "adobe": [(0.64, 0.33), (0.21, 0.71), (0.15, 0.06)],
    "p3": [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)],
    "bt2020": [(0.708, 0.292), (0.17, 0.797), (0.131, 0.046)],
}
_D50 = 0.9642, 1.0, 0.8249
_D65_TO_D50 = [
    [1.04788, 0.02292, -0.05022],
    [0.02959, 0.99048, -0.01708],
    [-0.00923, 0.01507, 0.75168],
]


def get_patch_error(image, expected=PATCHES):
    """Return the largest error at the centers of the patches of `CHART`."""
    return np.abs(image[16::32, 16::32] - expected.astype(int)).max()


def compute_xyz_matrix(primaries):
    xyz = np.array(
        [(x / y, 1, (1 - x - y) / y) for x, y in [*PRIMARIES[primaries], (0.3127, 0.329)]]
    )
    return xyz[:3].T * np.linalg.solve(xyz[:3].T, xyz[3])


def decode_srgb(signal):
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def encode_color(rgb, primaries, transfer, gain=1):
    """Return the signal in 0..1. `transfer` is "srgb", "pq", "hlg" or a gamma."""
    matrix = np.linalg.solve(compute_xyz_matrix(primaries), compute_xyz_matrix("srgb"))
    light = gain * (decode_srgb(rgb / 255) @ matrix.T).clip(0, 1)
    if transfer == "srgb":
        return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    if transfer == "pq":
        power = (light * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == "hlg":  # with the system gamma per channel, as FFmpeg's zscale applies it
        scene = (light * 203 / 1000) ** (1 / 1.2)
        upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(min=1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    return light ** (1 / transfer)


def quantize_signal(signal, dtype=np.uint8):
    return np.rint(signal * np.iinfo(dtype).max).astype(dtype)


def make_profile(primaries, transfer):
    """Make an ICC version 2 display profile. It is for grayscale if `primaries` is None."""
    signal = np.linspace(0, 1, 1024)
    light = decode_srgb(signal) if transfer == "srgb" else signal**transfer
    curve = b"curv" + struct.pack(">4xI", 1024) + quantize_signal(light, ">u2").tobytes()
    if primaries is None:
        return _pack_profile(b"mntrGRAYXYZ ", {b"kTRC": curve})
    columns = (_D65_TO_D50 @ compute_xyz_matrix(primaries)).T
    tags = {c + b"XYZ": _pack_xyz(xyz) for c, xyz in zip((b"r", b"g", b"b"), columns, strict=True)}
    return _pack_profile(b"mntrRGB XYZ ", tags | dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve))


def make_cmyk_profile():
    """Make a profile for inks that each transmit ``(1 - ink) ** 3.5`` of one sRGB primary."""
    inks = np.indices((2,) * 4).reshape(4, -1).T
    xyz = ((1 - inks[:, :3]) * (1 - inks[:, 3:])) @ (_D65_TO_D50 @ compute_xyz_matrix("srgb")).T
    header = struct.pack(">4x3Bx9i2H", 4, 3, 2, *(65536 * np.eye(3, dtype=int)).flat, 256, 2)
    curves = np.tile(np.rint(65535 * (1 - np.linspace(1, 0, 256) ** 3.5)), 4)
    table = np.concatenate([curves, np.rint(32768 * xyz).ravel(), [0, 65535] * 3])
    return _pack_profile(
        b"prtrCMYKXYZ ", {b"A2B0": b"mft2" + header + table.astype(">u2").tobytes()}
    )


def _pack_xyz(xyz):
    return b"XYZ " + bytes(4) + np.rint(np.multiply(xyz, 65536)).astype(">i4").tobytes()


def _pack_profile(signatures, tags):
    tags = tags | {b"wtpt": _pack_xyz(_D50)}
    offset, table = 132 + 12 * len(tags), struct.pack(">I", len(tags))
    for name, content in tags.items():
        table += name + struct.pack(">II", offset, len(content))
        offset += len(content)
    header = struct.pack(">I4xI12s12x4s28x", offset, 0x02400000, signatures, b"acsp")
    return (header + _pack_xyz(_D50)[8:]).ljust(128, b"\0") + table + b"".join(tags.values())
