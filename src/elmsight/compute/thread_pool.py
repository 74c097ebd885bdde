"""Run tiles of work on all cores.

A tile is small enough to stay in cache, and its matrix products use one BLAS thread, so that the
elementwise operations between the products run in parallel too.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads the two BLAS libraries for the controller to find)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread_state = threading.local()


def split_range(length: int, max_size: int) -> list[slice]:
    """Split ``range(length)`` into the fewest near-equal slices of at most `max_size` items."""
    return _split_evenly(length, -(-length // max(max_size, 1)))


def split_for_threads(length: int, max_size: int, min_size: int = 1) -> list[slice]:
    """Split as `split_range` does, but into a multiple of the thread count if `min_size` allows."""
    min_count = -(-length // max(max_size, 1))
    balanced_count = min_count + -min_count % get_thread_count()
    return _split_evenly(length, max(min(balanced_count, length // min_size), min_count))


def _split_evenly(length: int, count: int) -> list[slice]:
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def map_ordered(
    function: Callable[[Item], Result], items: Sequence[Item], max_workers: int | None = None
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, computing a bounded number of items ahead.

    The order makes sums reproducible. The thread count is BLAS's, or `max_workers` if lower, so
    limits set by joblib, Dask, ``threadpool_limits`` or ``OMP_NUM_THREADS`` apply here too.
    """
    is_serial = len(items) < 2 or is_worker_thread()
    with nullcontext(1) if is_serial else _get_blas_limit() as thread_count:
        if thread_count == 1:
            yield from map(function, items)
            return
        thread_count = min(thread_count, max_workers or thread_count)
        pool = _get_pool(os.getpid(), thread_count, getattr(_thread_state, "has_priority", False))
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def run_all(function: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `function` on all `items` in parallel, for its side effects."""
    list(map_ordered(function, items))


def is_worker_thread() -> bool:
    """Return whether this thread belongs to a pool, and so is limited to one core."""
    return getattr(_thread_state, "is_worker", False)


def get_thread_count() -> int:
    """Return the number of threads that `map_ordered` uses."""
    with _get_blas_limit() as thread_count:
        return thread_count


@contextmanager
def use_priority_pool() -> Iterator[None]:
    """Send this thread's tiles to a second pool, so that they do not queue behind a long job."""
    previous, _thread_state.has_priority = getattr(_thread_state, "has_priority", False), True
    try:
        yield
    finally:
        _thread_state.has_priority = previous


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread: waking its threads between tiles costs more than they save."""
    with _get_blas_limit():
        yield


@contextmanager
def restore_blas_threads() -> Iterator[None]:
    """Suspend `limit_blas_threads` for a large call that cannot be split into tiles."""
    with _get_blas_limit(), nullcontext() if is_worker_thread() else _get_blas_limit().suspension:
        yield


class SharedSetting:
    """A process-wide setting that the first thread to enter applies and the last to exit reverts.

    ``apply(stack)`` pushes the callbacks that revert it, and returns the value of the ``with``.
    """

    def __init__(self, apply: Callable[[ExitStack], Any]) -> None:
        self.apply, self.stack, self.lock, self.depth = apply, ExitStack(), threading.Lock(), 0

    def __enter__(self) -> Any:
        with self.lock:
            if not self.depth:
                self.value = self.apply(self.stack)
            self.depth += 1
            return self.value

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.depth -= 1
            if not self.depth:
                self.stack.close()


class _BlasLimit(SharedSetting):
    """Limits BLAS to one thread. Its value is the thread count that was allowed before."""

    def __init__(self) -> None:
        super().__init__(lambda stack: self.set_thread_count(stack, 1) or _get_core_count())
        self.suspension = SharedSetting(lambda stack: self.set_thread_count(stack, self.value))
        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def set_thread_count(self, stack: ExitStack, count: int) -> int:
        # threadpoolctl's own `limit` takes longer than recognizing a face.
        previous_counts = [library.num_threads for library in self.libraries]
        for library, previous in zip(self.libraries, previous_counts, strict=True):
            if previous != count:
                library.set_num_threads(count)
                stack.callback(library.set_num_threads, previous)
        return min(previous_counts, default=0)


def _get_core_count() -> int:
    """Return the thread count for a BLAS unknown to threadpoolctl, such as Apple's Accelerate."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (int(outermost) if outermost.isdecimal() else 0) or os.cpu_count() or 1


# Limits and pools are keyed by process ID: a forked child inherits no threads and no usable lock.
_blas_limits: dict[int, _BlasLimit] = {}


def _get_blas_limit() -> _BlasLimit:
    return _blas_limits.get(os.getpid()) or _blas_limits.setdefault(os.getpid(), _BlasLimit())


@cache
def _get_pool(process_id: int, thread_count: int, has_priority: bool) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, "elmsight", setattr, (_thread_state, "is_worker", True))
