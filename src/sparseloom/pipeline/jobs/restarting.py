"""A forced job starts from nothing, where any other takes up its checkpoints.

The main process marks the folders, and a folder's first job clears it and removes the mark. So a forced job that is
killed goes on like any other, and no model is lost before its own job starts.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from sparseloom.core.errors import InputError
from sparseloom.pipeline.jobs.ownership import RESTART, inputs_of, job_folders, results_in


def with_followers(roots: Iterable[Path], inputs: Mapping[Path, Iterable[Path]]) -> set[Path]:
    """These folders, and all that are made from them."""
    users = defaultdict(list)
    for folder, sources in inputs.items():
        for source in sources:
            users[source].append(folder)
    found, pending = set(), list(roots)
    while pending:
        if (folder := pending.pop()) not in found:
            found.add(folder)
            pending += users[folder]
    return found


def mark(forced: set[Path]) -> None:
    """Also what other runs made from these folders, for when they are next asked for."""
    inputs = {}
    for folder in job_folders() if forced else ():
        with suppress(InputError):  # a damaged spec of another run
            inputs[folder] = inputs_of(folder)
    for folder in with_followers(forced, inputs):
        (folder / RESTART).touch()


def is_marked(folder: Path) -> bool:
    return (folder / RESTART).exists()


def clear_if_marked(folder: Path) -> None:
    if is_marked(folder):
        with FileLock(folder / f"{RESTART}.lock"):
            if is_marked(folder):  # unless another part has done it meanwhile
                for path in results_in(folder):
                    path.unlink()
                (folder / RESTART).unlink()
