"""One thread pool for all CPU kernels. Work is cut into the same pieces whatever the thread count."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_state = threading.local()


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which Snakemake sets for each job, or else every core we may use."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    if stated.isdigit() and int(stated) > 0:
        return int(stated)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="sparseloom")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in order, over threads. A nested call runs in the thread that makes it."""
    work = list(items)
    workers = min(thread_count(), len(work))
    if workers <= 1 or getattr(_state, "busy", False):
        return [function(item) for item in work]
    results: list[Any] = [None] * len(work)
    pending = iter(range(len(work)))

    def drain() -> None:
        _state.busy = True
        try:
            for index in pending:
                results[index] = function(work[index])
        finally:
            _state.busy = False
            list(pending)  # after an error or Ctrl-C, leave the others nothing to start

    helpers = [_pool().submit(drain) for _ in range(workers - 1)]
    try:
        drain()
    finally:
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results


def parallel_stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `parallel_map`, but holds only a few items and results for each thread."""
    remaining = iter(items)
    while group := list(islice(remaining, 10 * thread_count())):
        yield from parallel_map(function, group)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread: its idle workers spin on our cores, and its sums depend on their number."""
    return _blas().limit(limits=1, user_api="blas")
