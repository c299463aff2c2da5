"""One thread pool for all CPU kernels. Work is cut into the same pieces whatever the thread count."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_state = threading.local()
_limiting = threading.Lock()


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
    os.register_at_fork(before=_limiting.acquire, after_in_parent=_limiting.release, after_in_child=_limiting.release)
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


class OneThread:
    """Keeps a library to one thread, for callers that may overlap and end in any order.

    The count from before the first comes back when the last ends; or, if `per_thread`, as each thread's last ends.
    """

    def __init__(self, get_count: Callable[[], Any], set_count: Callable[[int], Any], per_thread: bool) -> None:
        self._get, self._set, self._per_thread = get_count, set_count, per_thread
        self._holds: Counter[int] = Counter()

    @contextmanager
    def held(self) -> Iterator[None]:
        me = threading.get_ident()
        with _limiting:
            count = self._get()  # in every thread, since PyTorch sets up a thread's own count on its first reading
            if not self._holds:
                self._before = count
            self._holds[me] += 1
            self._set(1)
        try:
            yield
        finally:
            with _limiting:
                self._holds -= Counter([me])
                if not self._holds or (self._per_thread and me not in self._holds):
                    self._set(self._before)


@cache
def _blas_limits() -> list[OneThread]:
    blas = ThreadpoolController().select(user_api="blas")
    no_library = blas.select(user_api=[])

    def limit_for(library: Any) -> OneThread:
        def set_count(count: int) -> None:
            # threadpoolctl ignores all other threads from the moment that one sets a count until it leaves a block.
            with no_library.limit():
                library.set_num_threads(count)

        per_thread = library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"
        return OneThread(library.get_num_threads, set_count, per_thread)

    return [limit_for(library) for library in blas.lib_controllers]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its idle workers spin on our cores, and its sums depend on their number."""
    with _limiting:  # two first calls must get the same limits
        limits = _blas_limits()
    with ExitStack() as stack:
        for limit in limits:
            stack.enter_context(limit.held())
        yield
