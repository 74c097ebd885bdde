"""The compiled kernels of the NumPy device."""

import math

import numpy as np

from elmsight.compute.jit import kernel

_f32 = np.float32
_LOG2_E = math.log2(math.e)
_EXP2_COEFFICIENTS = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))


@kernel
def _compute_exp(x: float) -> float:
    # 2^n 2^f with a polynomial for 2^f: Numba does not vectorize libm's exp.
    # The lower bound keeps later products from being subnormal, which is very slow.
    if isinstance(x, np.float32):
        t = min(max(x * _f32(_LOG2_E), _f32(-60)), _f32(60))
        n, p = np.floor(t + _f32(0.5)), _f32(0)
        for term in _EXP2_COEFFICIENTS[6:]:
            p = p * (t - n) + _f32(term)
        return p * np.int32((np.int32(n) + 127) << 23).view(np.float32)
    u = min(max(x * _LOG2_E, -500.0), 500.0)
    m, q = np.floor(u + 0.5), 0.0
    for term in _EXP2_COEFFICIENTS:
        q = q * (u - m) + term
    return q * np.int64((np.int32(m) + 1023) << 52).view(np.float64)


@kernel
def logistic(z: float) -> float:
    return _f32(1) / (_f32(1) + _compute_exp(-z))


@kernel
def radial(exponent: float) -> float:
    """Compute ``exp(exponent)``, clipping an `exponent` that rounding has made positive."""
    return _compute_exp(min(exponent, _f32(0)))


@kernel
def sigmoid(Z: np.ndarray, bias: np.ndarray, offset: np.ndarray) -> None:
    for i in range(Z.shape[0]):
        for j in range(Z.shape[1]):
            Z[i, j] = logistic(Z[i, j] + bias[j]) - offset[j]


@kernel
def tanh(Z: np.ndarray, bias: np.ndarray, offset: np.ndarray) -> None:
    for i in range(Z.shape[0]):
        for j in range(Z.shape[1]):
            Z[i, j] = _f32(2) * logistic(_f32(2) * (Z[i, j] + bias[j])) - _f32(1) - offset[j]


@kernel
def relu(Z: np.ndarray, bias: np.ndarray, offset: np.ndarray) -> None:
    for i in range(Z.shape[0]):
        for j in range(Z.shape[1]):
            Z[i, j] = max(Z[i, j] + bias[j], _f32(0)) - offset[j]


@kernel
def rbf(
    Z: np.ndarray, bias: np.ndarray, offset: np.ndarray, gamma: np.ndarray, norms: np.ndarray
) -> None:
    for i in range(Z.shape[0]):
        norm = norms[i]
        for j in range(Z.shape[1]):
            Z[i, j] = radial(Z[i, j] + bias[j] - gamma[j] * norm) - offset[j]


@kernel
def rbf_by_metric(
    Z: np.ndarray, bias: np.ndarray, offset: np.ndarray, gamma: np.ndarray, norms: np.ndarray
) -> None:
    width, period = Z.shape[1], norms.shape[1]
    for i in range(Z.shape[0]):
        for start in range(0, width, period):
            for m in range(min(period, width - start)):
                j = np.uint64(start + m)
                Z[i, j] = radial(Z[i, j] + bias[j] - gamma[j] * norms[i, m]) - offset[j]


@kernel
def scale_columns(
    X: np.ndarray, center: np.ndarray, factor: np.ndarray, limits: np.ndarray, out: np.ndarray
) -> None:
    """Compute ``out = (X - center) * factor``, clipped to the two rows of `limits`."""
    if not (X.shape[1],) == center.shape == factor.shape == limits.shape[1:]:
        raise ValueError("Shape mismatch: center, factor and limits must be as wide as X.")
    for i in range(len(X)):
        for j in range(X.shape[1]):
            out[i, j] = min(max((X[i, j] - center[j]) * factor[j], limits[0, j]), limits[1, j])


@kernel
def _clamp_four_indices(first: int, length: int) -> tuple[int, ...]:
    last = length - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@kernel
def _multiply_add(sums: tuple, x: float, ys: tuple) -> tuple:
    return sums[0] + x * ys[0], sums[1] + x * ys[1], sums[2] + x * ys[2], sums[3] + x * ys[3]


@kernel
def multiply_few_columns(H: np.ndarray, C: np.ndarray, out: np.ndarray) -> None:
    """Compute ``out = H @ C.T`` in tiles of 4 x 4 sums, and of 1 x 4 for the remaining rows.

    `C` may hold integers. A tile that extends past its end repeats its last row.
    """
    if H.shape[1] != C.shape[1] or out.shape != (len(H), len(C)):
        raise ValueError("Shape mismatch: H, C and out must be (m, k), (n, k) and (m, n).")
    real, tiled_rows = out.dtype.type, len(H) // 4 * 4
    zeros = (real(0), real(0), real(0), real(0))
    for i in range(0, tiled_rows, 4):
        for left in range(0, len(C), 4):
            k = _clamp_four_indices(left, len(C))
            a = b = c = d = zeros
            for j in range(H.shape[1]):
                ys = real(C[k[0], j]), real(C[k[1], j]), real(C[k[2], j]), real(C[k[3], j])
                a, b = _multiply_add(a, H[i, j], ys), _multiply_add(b, H[i + 1, j], ys)
                c, d = _multiply_add(c, H[i + 2, j], ys), _multiply_add(d, H[i + 3, j], ys)
            for n in range(4):
                out[i, k[n]], out[i + 1, k[n]] = a[n], b[n]
                out[i + 2, k[n]], out[i + 3, k[n]] = c[n], d[n]
    for left in range(0, len(C), 4):
        k = _clamp_four_indices(left, len(C))
        for i in range(tiled_rows, len(H)):
            a = zeros
            for j in range(H.shape[1]):
                ys = real(C[k[0], j]), real(C[k[1], j]), real(C[k[2], j]), real(C[k[3], j])
                a = _multiply_add(a, H[i, j], ys)
            for n in range(4):
                out[i, k[n]] = a[n]


@kernel
def extract_patches(maps: np.ndarray, size: int, out: np.ndarray) -> None:
    """Copy every `size` x `size` window of (n, height, width) maps to a row of `out`."""
    map_count, height, width = maps.shape
    source, target = maps.reshape(-1), out.reshape(-1)
    length, position = np.uint64(size), np.uint64(0)  # unsigned indices skip the wraparound check
    for i in range(map_count):
        for top in range(height - size + 1):
            for left in range(width - size + 1):
                for row in range(top, top + size):
                    start = np.uint64((i * height + row) * width + left)
                    for k in range(length):
                        target[position + k] = source[start + k]
                    position += length
