"""The decorator that compiles every CPU kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import FunctionCache

# The features of Numba's target. NUMBA_CPU_NAME=generic sets them to the empty string.
_override, _host = numba.config.CPU_FEATURES, binding.get_host_cpu_features
CPU_FEATURES = (_host().flatten() if _override is None else _override).split(",")

# The flags that allow vectorization, without those that assume no NaN or infinity.
_FASTMATH_FLAGS = {"contract", "reassoc", "arcp", "nsz"}


class _BestEffortCache(FunctionCache):
    """Numba's disk cache, with a corrupt, unreadable or unwritable file treated as a miss."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling corrupt data can raise any exception
            with suppress(OSError):
                self.flush()  # reset the index, so that the recompiled kernel can be saved
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # saving reads the index, which may still be corrupt
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` to release the GIL, and cache it on disk where possible.

    The cache misses edits to a callee in another file: after one, delete the ``*.nbi`` files.
    """
    dispatcher = numba.njit(function, nogil=True, fastmath=_FASTMATH_FLAGS, error_model="numpy")
    with suppress(RuntimeError, OSError):  # no cache directory is writable
        dispatcher._cache = _BestEffortCache(function)
    return dispatcher
