"""The fourth root of a small positive semidefinite matrix, by Newton-Schulz iteration.

Starting from ``Y = A`` and ``Z = I``, both are multiplied by ``T = (3 I - ZY) / 2`` until
``ZY = I``, when ``Y`` is the square root. Each step is scaled to maximize a known lower bound on
the eigenvalues (Chen and Chow, 2014). At 48 x 48 this takes a third of the time of ``eigh``.
"""

import numpy as np

from elmsight.compute.cpu.products import make_offsets, multiply_indexed
from elmsight.compute.jit import kernel

_RIDGE = 1e-6  # times the trace: float32's rounding error, which the root would amplify
_TOLERANCE = 1e-4
_MIN_SCALING_BOUND = 0.1  # scaling for a lower bound would cost the largest eigenvalues' precision


@kernel
def compute_fourth_root(A: np.ndarray) -> np.ndarray:
    """Return ``(A / trace(A) + ridge I)^(1/4)``, with a ridge of 1e-6 or more."""
    size, trace, ridge = len(A), 0.0, _RIDGE
    for i in range(size):
        trace += A[i, i]
    # Five matrices aligned to 64 bytes: a vector that straddles two cache lines takes two loads.
    memory = np.empty(5 * size * size + 16, np.float32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    work = memory[start : start + 5 * size * size].reshape(5, size, size)
    root = work[0]
    root[:] = 0
    while trace > 1e-30 and ridge < 1:
        for i in range(size):
            for j in range(size):
                root[i, j] = A[i, j] * np.float32(1 / trace)
            root[i, i] += ridge
        if _compute_square_root(work, ridge) and _compute_square_root(work, np.sqrt(ridge)):
            break
        ridge *= 4  # rounding made an eigenvalue negative
    return root


@kernel
def _compute_square_root(work: np.ndarray, min_eigenvalue: float) -> bool:
    """Replace ``work[0]``, whose eigenvalues are at most 1, by its root. True if it converged."""
    size, flat = work.shape[1], work.reshape(len(work), -1)
    rows, columns = make_offsets(size, size), make_offsets(size, 1)
    y, z, t, next_y, next_z = 0, 1, 2, 3, 4
    bound, is_first, trace = np.sqrt(min_eigenvalue), True, 0.0
    while bound < 1 - _TOLERANCE:
        scaling_bound = max(bound, _MIN_SCALING_BOUND)
        scale = np.sqrt(3 / (1 + scaling_bound + scaling_bound**2))
        slope, intercept = np.float32(-0.5 * scale**3), np.float32(1.5 * scale)
        bound *= intercept + slope * bound**2
        T, trace = flat[t], 0.0
        if is_first:
            _copy_values(flat[y], T)
        else:
            multiply_indexed(flat[z], rows, columns, work[y], work[t])
        for j in range(len(T)):
            T[j] *= slope
        for i in range(size):
            trace += work[t, i, i] / slope
            work[t, i, i] += intercept
        multiply_indexed(flat[y], rows, columns, work[t], work[next_y])
        if is_first:
            _copy_values(T, flat[next_z])
        elif bound < 1 - _TOLERANCE:
            multiply_indexed(T, rows, columns, work[z], work[next_z])
        y, z, next_y, next_z, is_first = next_y, next_z, y, z, False
    _copy_values(flat[y], flat[0])
    return abs(trace - size) < 0.5 + 0.03 * size


@kernel
def _copy_values(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(len(source)):
        target[j] = source[j]
