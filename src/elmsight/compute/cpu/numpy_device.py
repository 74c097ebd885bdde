"""The array operations that differ by device, and their NumPy implementation."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from elmsight.compute import thread_pool
from elmsight.compute.cpu import integers, kernels, triangular
from elmsight.compute.thread_pool import Item, Result

Array: TypeAlias = Any  # a NumPy array, a SciPy sparse array or a PyTorch tensor

_MIN_PARALLEL_MULTIPLICATIONS = 2**27  # a smaller matrix product runs in one thread


class Device(AbstractContextManager):
    """NumPy on the CPU. Algorithms are written once, against these methods and `xp`.

    Run them inside ``with device:``, which overrides the caller's precision settings.
    """

    xp: Any = np
    tile_elements = 2**20  # elements in the widest matrix of a tile, which should stay in cache
    block_elements = 2**24  # elements of hidden output in memory at once during a fit
    frames_per_batch = 1

    def __exit__(self, *error: object) -> None:
        pass

    def to_device(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        """Convert a host or device array to a device array of `dtype`."""
        return array if dtype is None else array.astype(dtype, copy=False)

    def to_host(self, array: Array) -> np.ndarray:
        """Convert a device array to a host array."""
        return array

    def load_arrays(self, model: Item) -> Item:
        """Move the arrays in nested dataclasses, dicts and tuples to this device."""
        return model

    def acquire_lock(self) -> AbstractContextManager:
        """Serialize threads on a device where they would only compete for memory."""
        return nullcontext()

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.zeros(shape, dtype)

    def map_tiles(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Map `function` over tiles, in order."""
        return thread_pool.map_ordered(function, items)

    def get_tile_height(self, width: int) -> int:
        """Return the number of rows of `width` elements in a tile."""
        # Far below 1,024 rows, reading the weights and Python's overhead become significant.
        return max(self.tile_elements // width, min(1024, 2**25 // width), 1)

    def pack_weights(self, weights: Array) -> Array:
        """Convert `weights` to the fastest format for `multiply_matrices` on many dense rows."""
        is_float32 = type(weights) is np.ndarray and weights.dtype == np.float32
        if is_float32 and integers.AVAILABLE and len(weights) >= 128 and weights.shape[1] >= 512:
            return integers.QuantizedMatrix.from_array(weights)
        return weights

    def multiply_matrices(self, X: Array, weights: Array) -> Array:
        """Compute ``X @ weights`` as a dense matrix; either operand may be sparse."""
        if isinstance(weights, integers.QuantizedMatrix):
            return integers.multiply_quantized(X, weights)
        if type(X) is type(weights) is np.ndarray and X.ndim == 2:
            if len(X) == 1:
                return X.dot(weights)  # less overhead than matmul, which matters for one row
            is_large = len(X) * weights.size > _MIN_PARALLEL_MULTIPLICATIONS
            if is_large and not thread_pool.is_worker_thread():
                out = np.empty((len(X), weights.shape[1]), np.result_type(X, weights))
                spans = thread_pool.split_for_threads(len(X), 1024, 32)
                list(self.map_tiles(lambda span: np.matmul(X[span], weights, out=out[span]), spans))
                return out
            # With few output columns, BLAS takes longer to repack X than to multiply it.
            is_thin = len(X) > 64 and X.shape[1] == len(weights) >= 512 and weights.shape[1] <= 32
            if is_thin and X.dtype == weights.dtype and X.flags.c_contiguous:
                out = np.empty((len(X), weights.shape[1]), X.dtype)
                kernels.multiply_few_columns(X, np.ascontiguousarray(weights.T), out)
                return out
        return np.ascontiguousarray(to_dense(X @ weights))

    def apply_activation(
        self, Z: Array, name: str, bias: Array, offset: Array, *radial: Array
    ) -> Array:
        """Compute ``g(Z + bias) - offset``, possibly in place.

        For "rbf", `radial` is ``gamma, norms``. Each row has one squared norm, or M of them, of
        which neuron ``j`` uses number ``j % M``.
        """
        if not (Z.shape[1],) == bias.shape == offset.shape:
            raise ValueError(f"{bias.shape=} and {offset.shape=} must be ({Z.shape[1]},).")
        by_metric = radial and radial[1].ndim == 2
        (kernels.rbf_by_metric if by_metric else getattr(kernels, name))(Z, bias, offset, *radial)
        return Z

    def to_half_precision(self, H: Array) -> Array:
        """Convert `H` to float16 if it is float32 and this device has tensor cores."""
        return H

    def to_full_precision(self, H: Array) -> Array:
        """Convert `H` to a dtype in which `inner` is as accurate as the solver assumes."""
        return H

    def inner(self, A: Array, B: Array) -> Array:
        """Compute ``A' B`` in at least float32."""
        return A.T @ B

    def outer(self, H: Array) -> Array:
        """Compute ``H H'`` as a dense matrix."""
        if type(H) is not np.ndarray or len(H) * H.size < _MIN_PARALLEL_MULTIPLICATIONS:
            return to_dense(H @ H.T)
        out = np.empty((len(H), len(H)), H.dtype)

        def compute_strip(rows: slice) -> None:
            np.matmul(H[rows], H[: rows.stop].T, out=out[rows, : rows.stop])
            out[: rows.start, rows] = out[rows, : rows.start].T

        thread_pool.run_all(compute_strip, thread_pool.split_range(len(H), 192)[::-1])
        return out

    def cholesky(self, gram: Array, ridge: float) -> Array | None:
        return triangular.compute_cholesky(gram, ridge)

    def solve_lower(self, lower: Array, B: Array, transposed: bool = False) -> Array:
        return triangular.solve_lower(lower, B, transposed)

    def invert_lower(self, lower: Array) -> Array:
        return triangular.invert_lower(lower)

    def extract_patches(self, maps: Array, size: int) -> Array:
        """Return each `size` x `size` window of (n, height, width) `maps` as a row, in C order."""
        map_count, height, width = maps.shape
        out = np.empty((map_count * (height - size + 1) * (width - size + 1), size**2), np.float32)
        kernels.extract_patches(np.ascontiguousarray(maps), size, out)
        return out


CPU = Device()


def to_dense(array: Array) -> Array:
    """Convert a sparse `array` to a dense one, and return any other unchanged."""
    return array.toarray() if issparse(array) else array


def map_arrays(function: Callable[[Array], Array], value: Any) -> Any:
    """Copy nested dataclasses, dicts and tuples, applying `function` to each array in them."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(value, **map_arrays(function, vars(value)))
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map_arrays(function, item) for item in value)
    return function(value) if getattr(value, "ndim", 0) else value
