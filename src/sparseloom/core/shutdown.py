"""Leaving a process quickly, and tidily."""

import atexit
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def _freeze() -> None:
    if "triton" not in sys.modules:  # whose bindings would print every uncollected object as a leak
        gc.freeze()


def skip_final_collection() -> None:
    """For entry points: Python's last garbage collection takes tenths of a second once Numba or MLflow is loaded."""
    atexit.register(_freeze)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """A scheduler's SIGTERM or a closed terminal's SIGHUP then runs `finally` blocks, as Ctrl-C does."""
    fatal = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda received, frame: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
