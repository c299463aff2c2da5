"""Leaving a process quickly."""

import atexit
import gc
import sys


def _freeze() -> None:
    if "triton" not in sys.modules:  # whose bindings would print every uncollected object as a leak
        gc.freeze()


def skip_final_collection() -> None:
    """For entry points: Python's last garbage collection takes tenths of a second once Numba or MLflow is loaded."""
    atexit.register(_freeze)
