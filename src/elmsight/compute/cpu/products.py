"""Small matrix products for kernels to call, without BLAS and so without a lock or thread pool.

The left operand is read through two tables of offsets. So one routine multiplies by a matrix, by
its transpose, or by all the patches of an image, without copying any of them.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from elmsight.compute.jit import CPU_FEATURES, kernel

_VECTOR_BYTES = 64 if "+avx512f" in CPU_FEATURES else 32 if "+avx" in CPU_FEATURES else 16
_TILE_ROWS, _TILE_VECTORS = (6 if _VECTOR_BYTES == 64 else 4), 3  # sums that stay in registers


@intrinsic
def _multiply_tile(
    context: Any, A: Any, rows: Any, steps: Any, B: Any, out: Any, top: Any, left: Any
) -> Any:
    """Compute the tile of `multiply_indexed` at ``out[top, left]``, with its indices clamped.

    Numba does not keep a block of sums in vector registers, so this loop is written in LLVM IR.
    """
    bits = out.dtype.bitwidth
    lanes, scalar = 8 * _VECTOR_BYTES // bits, ir.FloatType() if bits == 32 else ir.DoubleType()

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        A, rows, steps, B, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(5)
        )
        int64, vector, module = ir.IntType(64), ir.VectorType(scalar, lanes), builder.module
        zero, first_lane = vector(None), ir.VectorType(ir.IntType(32), lanes)(None)
        width = builder.extract_value(B.shape, 1)
        fma = cgutils.get_or_insert_function(
            module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f{bits}"
        )

        def clamp_indices(start: Any, count: int, step: int, length: Any) -> list[Any]:
            last = builder.sub(length, int64(step))
            indices = (builder.add(start, int64(n * step)) for n in range(count))
            return [builder.select(builder.icmp_signed("<", n, last), n, last) for n in indices]

        def load_element(pointer: Any, index: Any) -> Any:
            return builder.load(builder.gep(pointer, [index]))

        def get_pointer(matrix: Any, row: Any, column: Any) -> Any:
            pointer = builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])
            return builder.bitcast(pointer, vector.as_pointer())

        tile_rows = clamp_indices(arguments[5], _TILE_ROWS, 1, rows.nitems)
        columns = clamp_indices(arguments[6], _TILE_VECTORS, lanes, width)
        starts = [builder.gep(A.data, [load_element(rows.data, row)]) for row in tile_rows]
        totals = [[cgutils.alloca_once_value(builder, zero) for _ in columns] for _ in tile_rows]
        with cgutils.for_range(builder, steps.nitems) as loop:
            step = load_element(steps.data, loop.index)
            right = [builder.load(get_pointer(B, loop.index, j), align=4) for j in columns]
            for start, sums in zip(starts, totals, strict=True):
                value = builder.insert_element(zero, load_element(start, step), int64(0))
                broadcast = builder.shuffle_vector(value, zero, first_lane)
                for b, total in zip(right, sums, strict=True):
                    builder.store(builder.call(fma, [broadcast, b, builder.load(total)]), total)
            latch = builder.basic_block
        # If the loop is unrolled, the sums spill from AVX2's 16 registers, which halves its speed.
        hints = ir.MDValue(module, [], str(len(module.metadata)))
        hints.operands = hints, module.add_metadata(["llvm.loop.unroll.disable"])
        latch.terminator.set_metadata("llvm.loop", hints)
        for row, sums in zip(tile_rows, totals, strict=True):
            for column, total in zip(columns, sums, strict=True):
                builder.store(builder.load(total), get_pointer(out, row, column), align=4)

    if not all(array.layout == "C" and array.dtype == out.dtype for array in (A, B, out)):
        return None
    return numba.void(A, rows, steps, B, out, numba.int64, numba.int64), generate_code


@kernel
def multiply_indexed(
    A: np.ndarray, rows: np.ndarray, steps: np.ndarray, B: np.ndarray, out: np.ndarray
) -> None:
    """Compute ``out[i, j] = sum over k of A[rows[i] + steps[k]] B[k, j]``, for a flat `A`."""
    width, lanes = B.shape[1], _VECTOR_BYTES // out.itemsize
    if width >= lanes:
        for left in range(0, width, _TILE_VECTORS * lanes):
            for top in range(0, len(rows), _TILE_ROWS):
                _multiply_tile(A, rows, steps, B, out, top, left)
        return
    for i in range(len(rows)):
        for j in range(width):
            total = out.dtype.type(0)
            for k in range(len(steps)):
                total += A[rows[i] + steps[k]] * B[k, j]
            out[i, j] = total


@kernel
def make_offsets(count: int, step: int) -> np.ndarray:
    """Return ``step * arange(count)``, an offset table for `multiply_indexed`."""
    table = np.empty(count, np.int64)
    for i in range(count):
        table[i] = i * step
    return table


@kernel
def multiply_matrices(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """Compute ``out = A @ B``, for contiguous matrices."""
    if A.shape[1] != len(B) or len(out) != len(A) or out.shape[1] != B.shape[1]:
        raise ValueError("Shape mismatch: A, B and out must be (m, k), (k, n) and (m, n).")
    rows, steps = make_offsets(len(A), len(B)), make_offsets(len(B), 1)
    multiply_indexed(A.reshape(A.size), rows, steps, B, out)


@kernel
def filter_planes(vertical: np.ndarray, planes: np.ndarray, horizontal: np.ndarray) -> np.ndarray:
    """Compute ``vertical @ planes @ horizontal``, for `planes` of shape (n, c, height, width)."""
    image_count, channel_count, _, width = planes.shape
    out = np.empty((image_count, channel_count, len(vertical), horizontal.shape[1]), np.float32)
    intermediate = np.empty((len(vertical), width), np.float32)
    for i in range(image_count):
        for channel in range(channel_count):
            multiply_matrices(vertical, planes[i, channel], intermediate)
            multiply_matrices(intermediate, horizontal, out[i, channel])
    return out
