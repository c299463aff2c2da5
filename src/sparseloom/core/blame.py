"""Failures of users' own code, told by their own file and line."""

import inspect
import os
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sparseloom.core.errors import ModelError

_NOT_THEIRS = [str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]


def place(file: str | Path, line: int | None) -> str:
    shown = os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file
    return f"{shown}, line {line}"


def definition(function: Callable[..., Any]) -> str:
    """Where a function, a class or a callable object is written."""
    for each in (function, vars(function).get("__init__") if inspect.isclass(function) else type(function).__call__):
        if code := getattr(inspect.unwrap(each) if each else None, "__code__", None):
            return place(code.co_filename, code.co_firstlineno)
    return repr(function)


def _is_theirs(file: str) -> bool:
    return Path(file).is_file() and not any(Path(file).is_relative_to(folder) for folder in _NOT_THEIRS)


@contextmanager
def blaming(culprit: Callable[..., Any] | str) -> Iterator[None]:
    """Raise `ModelError` with the last line of the user's that ran, or else with the culprit's name or definition."""
    try:
        yield
    except (MemoryError, ModelError):
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_theirs(frame.filename)]
        where = culprit if isinstance(culprit, str) else definition(culprit)
        where = place(frames[-1].filename, frames[-1].lineno) if frames else where
        raise ModelError(f"{where}: {type(error).__name__}: {error}") from error
