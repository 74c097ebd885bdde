import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from elmsight.compute import thread_pool


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_results_are_ordered_and_blas_threads_are_restored():
    before = threadpool_info()
    results = thread_pool.map_ordered(lambda i: time.sleep(0.002 * (i % 3)) or i, range(20))
    assert list(results) == list(range(20))
    with pytest.raises(ZeroDivisionError):
        thread_pool.run_all(lambda i: 1 / i, range(-5, 5))
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_gets_a_working_pool():
    script = """
import os
from elmsight.compute import thread_pool
thread_pool.run_all(abs, range(9))
if os.fork() == 0:
    os._exit(sum(thread_pool.map_ordered(abs, range(9))))
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60).strip() == b"36"


@pytest.mark.parametrize(("setting", "expected"), [("1", 1), ("3", 3), ("2,1", 2)])
def test_omp_num_threads_applies_without_a_known_blas(monkeypatch, setting, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(thread_pool._get_blas_limit(), "libraries", [])
    ids = thread_pool.map_ordered(lambda _: time.sleep(0.01) or threading.get_ident(), range(20))
    assert len(set(ids)) == expected


def test_blas_limit_returns_after_the_last_overlapping_restore():
    first, second = thread_pool.restore_blas_threads(), thread_pool.restore_blas_threads()
    with threadpool_limits(2), thread_pool.limit_blas_threads():
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}


def test_worker_thread_cannot_restore_blas_threads():
    get_restored_counts = thread_pool.restore_blas_threads()(lambda _: get_blas_thread_counts())
    with threadpool_limits(2):
        assert list(thread_pool.map_ordered(get_restored_counts, range(2))) == [{1}, {1}]


def test_priority_pool_runs_while_the_default_pool_is_full():
    started, released = threading.Barrier(3, timeout=30), threading.Event()

    def wait_for_release(_):
        started.wait()
        return released.wait(30)

    with threadpool_limits(2), ThreadPoolExecutor(1) as executor:
        long_job = executor.submit(list, thread_pool.map_ordered(wait_for_release, range(2)))
        started.wait()
        with thread_pool.use_priority_pool():
            assert list(thread_pool.map_ordered(abs, [-1, -2])) == [1, 2]
        released.set()
        assert long_job.result() == [True, True]
