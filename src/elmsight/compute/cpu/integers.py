"""Matrix products in int16, which an x86 core multiplies at twice the rate of float32.

In each group of 512 rows, the columns are scaled to norm 32,700 and rounded. By Cauchy-Schwarz no
sum of products can then overflow int32, so ``A'B`` is exact for the rounded matrices. In a Gram
matrix the rounding acts as a ridge of 4e-8 of the diagonal, less than float32 sums would add.
No BLAS that NumPy ships has an integer product.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from elmsight.compute import thread_pool
from elmsight.compute.jit import CPU_FEATURES, kernel

AVAILABLE = "+avx2" in CPU_FEATURES and numba.config.ENABLE_AVX and not numba.config.DISABLE_JIT
_LANES = 16 if "+avx512bw" in CPU_FEATURES else 8
_PMADDWD = "llvm.x86.avx512.pmaddw.d.512" if _LANES == 16 else "llvm.x86.avx2.pmadd.wd"

GROUP_ROWS = 512  # rows that share a scale; a panel of them fits the L1 cache
PANEL_COLUMNS = 2 * _LANES  # stored contiguously, with two rows in each 32-bit word
_PANEL_WORDS = GROUP_ROWS // 2 * PANEL_COLUMNS
_TILE_ROWS = _LANES // 2  # _TILE_ROWS x PANEL_COLUMNS sums fill half the vector registers
BAND_ROWS = 64  # output rows computed together; their panels fit the L2 cache


class QuantizedMatrix:
    """A float32 matrix stored as int16 `panels` times `scales`, and filled one tile at a time."""

    def __init__(self, row_count: int, width: int) -> None:
        self.shape, panel_shape = (row_count, width), (GROUP_ROWS // 2, PANEL_COLUMNS)
        shape = (-(-row_count // GROUP_ROWS), -(-width // PANEL_COLUMNS), *panel_shape)
        memory = np.empty(math.prod(shape) + 16, np.int32)
        start = -memory.ctypes.data % 64 // 4  # a vector that straddles cache lines loads twice
        self.panels = memory[start : start - 16].reshape(shape)
        self.scales = np.zeros((shape[0], shape[1] * PANEL_COLUMNS), np.float32)

    @classmethod
    def from_array(cls, matrix: np.ndarray) -> "QuantizedMatrix":
        packed, tops = cls(*matrix.shape), range(0, len(matrix), GROUP_ROWS)
        thread_pool.run_all(
            lambda top: packed.store_tile(top, matrix[top:][:GROUP_ROWS].copy()), tops
        )
        return packed

    def store_tile(self, top: int, tile: np.ndarray) -> np.ndarray:
        """Round `tile` in place and store it from row `top`, a multiple of `GROUP_ROWS`."""
        for group, start in enumerate(range(0, len(tile), GROUP_ROWS), top // GROUP_ROWS):
            _quantize_rows(tile[start : start + GROUP_ROWS], self.panels[group], self.scales[group])
        return tile

    def add_inner(self, B: "QuantizedMatrix", depth: int, top: int, out: Any, stop: int) -> None:
        """Add ``(self[:depth]' B[:depth])[top : top + BAND_ROWS, :stop]`` to `out`."""
        _add_band((self.panels, self.scales), (B.panels, B.scales), depth, top, out, stop)


def multiply_quantized(X: np.ndarray, weights: QuantizedMatrix) -> np.ndarray:
    """Compute ``X @ weights``, with an error of about 3e-4 of a typical element."""
    (depth, width), left = weights.shape, QuantizedMatrix.from_array(X.T)
    if X.shape[1] != depth:
        raise ValueError(f"X has {X.shape[1]} columns; expected {depth}, the rows of weights.")
    out = np.zeros((len(X), width), np.float32)
    for top in range(0, len(X), BAND_ROWS):
        left.add_inner(weights, depth, top, out[top : top + BAND_ROWS], width)
    return out


@intrinsic
def _multiply_tile(context: Any, A: Any, a: Any, B: Any, b: Any, pairs: Any, sums: Any) -> Any:
    """Compute ``sums[i, j] = sum over k < pairs of A.flat[a + k P + i] . B.flat[b + k P + j]``.

    P is `PANEL_COLUMNS`. Numba cannot express pmaddwd, so this loop is written in LLVM IR.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data
            for i in (0, 2, 5)
        )
        int32s, int16s = (ir.VectorType(ir.IntType(bits), 32 * _LANES // bits) for bits in (32, 16))
        madd_type = ir.FunctionType(int32s, [int16s, int16s])
        madd = cgutils.get_or_insert_function(builder.module, madd_type, _PMADDWD)
        int64, zero = ir.IntType(64), int32s(None)

        def get_pointer(base: Any, offset: int) -> Any:
            return builder.bitcast(builder.gep(base, [int64(offset)]), int32s.as_pointer())

        totals = [cgutils.alloca_once_value(builder, zero) for _ in range(2 * _TILE_ROWS)]
        with cgutils.for_range(builder, arguments[4]) as loop:
            row = builder.mul(loop.index, int64(PANEL_COLUMNS))
            a = builder.gep(left, [builder.add(row, arguments[1])])
            b = builder.gep(right, [builder.add(row, arguments[3])])
            loaded = [builder.load(get_pointer(b, half * _LANES), align=4) for half in range(2)]
            for n, total in enumerate(totals):
                word = builder.load(builder.gep(a, [int64(n // 2)]))
                first_lane = builder.insert_element(zero, word, int64(0))
                broadcast = builder.shuffle_vector(first_lane, zero, zero)
                pair = [builder.bitcast(vector, int16s) for vector in (broadcast, loaded[n % 2])]
                builder.store(builder.add(builder.load(total), builder.call(madd, pair)), total)
        for n, total in enumerate(totals):
            builder.store(builder.load(total), get_pointer(out, n * _LANES), align=4)

    return numba.void(A, numba.int64, B, numba.int64, numba.int64, sums), generate_code


@kernel
def _quantize_rows(H: np.ndarray, panels: np.ndarray, scales: np.ndarray) -> None:
    row_count, width = H.shape
    squares = np.zeros(width, np.float32)
    for k in range(row_count):
        for j in range(width):
            squares[j] += H[k, j] * H[k, j]
    scales[:width] = np.sqrt(squares + np.float32(1e-30)) / np.float32(32_700)
    inverse = np.float32(1) / scales[:width]
    words = np.zeros(len(scales), np.int32)
    for k in range(row_count + row_count % 2):
        if k < row_count:
            shift = np.int32(16 * (k % 2))
            for j in range(width):
                rounded = np.rint(H[k, j] * inverse[j])
                H[k, j] = rounded * scales[j]
                words[j] |= np.int32((np.int32(rounded) & 0xFFFF) << shift)
        if k % 2:
            for p in range(len(panels)):
                for j in range(PANEL_COLUMNS):
                    panels[p, k // 2, j] = words[np.uint64(p * PANEL_COLUMNS + j)]
            words[:] = 0


@kernel
def _add_band(left: tuple, right: tuple, depth: int, top: int, out: np.ndarray, stop: int) -> None:
    (A, a_scales), (B, b_scales) = left, right
    group_count, P, u = -(-depth // GROUP_ROWS), PANEL_COLUMNS, np.uint64
    sums, totals = np.empty((_TILE_ROWS, P), np.int32), np.empty((BAND_ROWS, P), np.float32)
    for start in range(0, group_count, 8):
        for p in range(-(-stop // P)):
            totals[:] = 0
            for group in range(start, min(start + 8, group_count)):
                pairs = (min(depth - group * GROUP_ROWS, GROUP_ROWS) + 1) // 2
                for first in range(0, len(out), _TILE_ROWS):
                    row = top + first
                    a = (group * A.shape[1] + row // P) * _PANEL_WORDS + row % P
                    _multiply_tile(A, a, B, (group * B.shape[1] + p) * _PANEL_WORDS, pairs, sums)
                    for i in range(_TILE_ROWS):
                        row_scale = a_scales[group, row + i]
                        for j in range(P):
                            scale = row_scale * b_scales[group, u(p * P + j)]
                            totals[u(first + i), j] += np.float32(sums[i, j]) * scale
            for i in range(len(out)):
                for j in range(min(P, stop - p * P)):
                    out[i, u(p * P + j)] += totals[i, j]
