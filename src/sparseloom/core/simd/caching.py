"""Keep compiled kernels on disk."""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from sparseloom.core.files import write_bytes

# Numba's cache notices edits to a kernel's own file only, and kernels inline these as well.
_ELSEWHERE = (
    "coding/blocks.py",
    "coding/coder.py",
    "coding/factor.py",
    "coding/lasso/pricing.py",
    "lista/executors/cpu_kernels.py",
)
_INLINED = [*sorted(Path(__file__).parent.glob("*.py")), *(Path(__file__).parents[2] / name for name in _ELSEWHERE)]
_REVISION = hashlib.sha256(b"".join(path.read_bytes() for path in _INLINED)).hexdigest()[:8]


class _CacheFiles:
    """A file for each compiled signature, named for all that it depends on.

    Numba's own are numbered in a shared index, so two processes can file one signature's code under another's.
    """

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self._folder, self._function = Path(folder), function
        self._source = hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(repr((key, self._source, numba.__version__, sys.version)).encode()).hexdigest()[:24]
        return self._folder / f"{self._function.__qualname__}-{name}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # it is compiled again
            return pickle.loads(self._path(key).read_bytes())

    def save(self, key: Any, compiled: Any) -> None:
        write_bytes(self._path(key), serialize.dumps(compiled))


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(self.cache_path, function)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process only time
            super().save_overload(signature, compiled)


@cache
def _say_uncached() -> None:
    logging.getLogger(__name__).warning("Kernels are compiled at every start: set NUMBA_CACHE_DIR to a writable folder")


def cached(dispatcher: Any) -> Any:
    dispatcher.py_func.__qualname__ += f"_{_REVISION}"
    try:
        dispatcher._cache = _Cache(dispatcher.py_func)
    except RuntimeError:  # Numba found no folder that it can write
        _say_uncached()
    return dispatcher
