"""Remove the runs that the user names, and the results that no other run refers to."""

import fcntl
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

from sparseloom.core.errors import InputError
from sparseloom.pipeline.jobs.job import SPEC
from sparseloom.pipeline.jobs.links import unlink_results
from sparseloom.pipeline.jobs.ownership import inputs_of, job_folders, written_in
from sparseloom.pipeline.jobs.plan import Plan
from sparseloom.pipeline.jobs.stamps import SUFFIX
from sparseloom.pipeline.jobs.variant import Variant, stored_variants
from sparseloom.pipeline.locations import RESULTS


def hold_results(exclusive: bool) -> IO[str]:
    """Runs share this lock, and cleaning takes it alone. It lasts until the file is closed."""
    RESULTS.mkdir(exist_ok=True)
    file = (RESULTS / ".in-use.lock").open("a+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
    except BlockingIOError:
        file.close()
        raise InputError("a run is going on in this folder: clean when it has ended") from None
    return file


def _run_named(name: str, runs: list[Variant]) -> Variant:
    found = [run for run in runs if name in (run.key, run.name)]
    if not found:
        raise InputError(f"there is no run {name!r}: `sparseloom clean` lists them")
    if len(found) > 1:
        raise InputError(f"{len(found)} runs are named {name!r}: choose from {', '.join(run.key for run in found)}")
    return found[0]


def _size(files: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in files)


def _remove(folder: Path, files: list[Path]) -> None:
    # Records go first, so that half a folder never passes for a result; lists and spec last, to find the rest again.
    for path in sorted(files, key=lambda path: (path == folder / SPEC, path.suffix == SUFFIX, path.suffix != ".json")):
        path.unlink()
    parents = {parent for path in files for parent in path.parents if parent.is_relative_to(folder)}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # it holds something of the user's
            parent.rmdir()


class Cleaning:
    """What would go: the runs `names` (keys or names), and all that neither the plan nor another run needs."""

    def __init__(self, plan: Plan, names: Iterable[str] = ()) -> None:
        self._plan, self._inputs = plan, cache(self._inputs_of)
        runs = stored_variants()
        named = {run.key: run for run in (_run_named(name, runs) for name in names)}
        self.named, self.remaining = list(named.values()), [run for run in runs if run.key not in named]
        self._needs = {run.key: self._needed_by(run) for run in (*runs, *plan.variants) if run.key not in named}
        self._users = Counter(folder for folders in self._needs.values() for folder in folders)
        self._folders = set(job_folders())
        self.unused = {folder: written_in(folder) for folder in sorted(self._folders) if not self._is_kept(folder)}

    def _inputs_of(self, folder: Path) -> list[Path]:
        job = self._plan.jobs.get(str(folder))
        return inputs_of(folder) if job is None else [Path(each) for each in job.inputs.values()]

    def _needed_by(self, run: Variant) -> set[Path]:
        needed, pending = set(), [Path(folder) for folder in run.stages.values()]
        while pending:
            if (folder := pending.pop()) not in needed:
                needed.add(folder)
                pending += self._inputs(folder)
        return needed

    def _is_kept(self, folder: Path) -> bool:
        if folder.parent.name == "report":  # no run lists it: it stays as long as all that it shows
            return all(each in self._users for each in self._inputs(folder))
        return folder in self._users

    def unused_bytes(self) -> dict[Path, int]:
        return {folder: _size(files) for folder, files in self.unused.items()}

    def own_bytes(self, run: Variant) -> int:
        """Of what this remaining run alone needs."""
        own = (folder for folder in self._needs[run.key] & self._folders if self._users[folder] == 1)
        return sum(_size(written_in(folder)) for folder in own)

    def carry_out(self) -> None:
        for run in self.named:
            run.manifest.unlink()  # first, so that the next cleaning finishes an interrupted one
        for folder, files in self.unused.items():
            _remove(folder, files)
        unlink_results(self.named, self.remaining)
