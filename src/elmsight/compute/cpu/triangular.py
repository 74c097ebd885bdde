"""Cholesky factorization and triangular solves, in tiles on the thread pool.

NumPy and SciPy each bring a set of BLAS threads, which spin for a while after each call. Between
the other steps of a fit they would compete for the cores, and more so the more cores there are.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from elmsight.compute.thread_pool import run_all, split_for_threads, split_range

_PANEL_COLUMNS = 384  # factorized in one step
_TILE_ROWS = 192
_MIN_SOLVE_ROWS = 32  # with fewer, a tile's time is dominated by reading the factor


def compute_cholesky(gram: np.ndarray, ridge: float) -> np.ndarray | None:
    """Factorize ``gram + ridge I``, using lower triangles only. Return None if not definite."""
    size, lower, status = len(gram), np.zeros(gram.shape, gram.dtype), ctypes.c_int()

    def copy_rows(rows: slice) -> None:
        lower[rows, : rows.stop] = gram[rows, : rows.stop]

    def solve_panel(panel: slice, rows: slice) -> None:
        _solve_rows(lower[panel, panel], lower[rows, panel])

    def update_trailing_rows(panel: slice, rows: slice) -> None:
        columns = slice(panel.stop, rows.stop)
        A, B, C = lower[rows, panel], lower[columns, panel], lower[rows, columns]
        _call_routine("gemm", b"T", b"N", len(B), *A.shape, -1.0, B, A, 1.0, C)  # C -= A B'

    panels = split_range(size, _PANEL_COLUMNS if size > 2 * _PANEL_COLUMNS else size)
    run_all(copy_rows, panels)
    lower.reshape(-1)[:: size + 1] += ridge
    for panel in panels:
        _call_routine("potrf", b"U", panel.stop - panel.start, lower[panel, panel], status)
        if status.value:
            return None
        # The longest strip goes first, so that the threads finish together.
        spans = reversed(split_range(size - panel.stop, _TILE_ROWS))
        strips = [slice(panel.stop + span.start, panel.stop + span.stop) for span in spans]
        run_all(partial(solve_panel, panel), strips)
        run_all(partial(update_trailing_rows, panel), strips)
    return lower


def solve_lower(lower: np.ndarray, B: np.ndarray, transposed: bool = False) -> np.ndarray:
    """Solve ``lower X = B``, or ``lower' X = B`` if `transposed`."""
    if len(B) != len(lower):
        raise ValueError(f"B has {len(B)} rows; expected {len(lower)}, as in lower.")
    rows, spans = np.array(B.T, lower.dtype, order="C"), [slice(None)]
    if len(rows) * lower.size >= 2**26:
        spans = split_for_threads(len(rows), 4 * _TILE_ROWS, _MIN_SOLVE_ROWS)
    run_all(lambda span: _solve_rows(lower, rows[span], transposed), spans)
    return rows.T


def invert_lower(lower: np.ndarray) -> np.ndarray:
    """Invert a triangular factor. Skipping zeros makes this a third of the work of a solve."""
    rows, spans = np.eye(len(lower), dtype=lower.dtype), split_range(len(lower), _TILE_ROWS)
    run_all(lambda s: _solve_rows(lower[s.start :, s.start :], rows[s, s.start :]), spans)
    return rows.T


def _solve_rows(lower: np.ndarray, rows: np.ndarray, transposed: bool = False) -> None:
    """Replace each row ``b`` by the solution of ``lower x = b``, or of ``lower' x = b``."""
    operation = b"N" if transposed else b"T"
    _call_routine("trsm", b"L", b"U", operation, b"N", len(lower), len(rows), 1.0, lower, rows)


def _call_routine(name: str, *arguments: Any) -> None:
    """Call BLAS or LAPACK in place on blocks of C-ordered matrices, which Fortran sees transposed.

    SciPy's wrappers copy such blocks and hold the GIL, so this calls its Cython API by ctypes.
    """
    dtype = next(argument.dtype for argument in arguments if isinstance(argument, np.ndarray))
    pointers: list[object] = []
    for value in arguments:
        if isinstance(value, np.ndarray):  # passed as its address, then its leading dimension
            if value.dtype != dtype or (value.strides[1] != dtype.itemsize and value.shape[1] > 1):
                raise ValueError(f"{name} needs matrices of {dtype} with contiguous rows.")
            pointers.append(ctypes.c_void_p(value.__array_interface__["data"][0]))
            value = max(value.strides[0] // dtype.itemsize, value.shape[1], 1)
        if isinstance(value, float):
            value = (ctypes.c_float if dtype.char == "f" else ctypes.c_double)(value)
        elif isinstance(value, int):
            value = ctypes.c_int(value)
        pointers.append(value if isinstance(value, bytes) else ctypes.byref(value))
    _load_routine({"f": "s", "d": "d"}[dtype.char] + name)(*pointers)


@cache
def _load_routine(name: str) -> Callable[..., None]:
    module = "scipy.linalg.cython_" + ("lapack" if name.endswith("potrf") else "blas")
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(module, name))
