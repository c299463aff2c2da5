"""Find and remove results that no current variant uses."""

import fcntl
import shutil
from pathlib import Path
from typing import IO

from sparseloom.errors import InputError
from sparseloom.pipeline.job import RECORD, SPEC
from sparseloom.pipeline.locations import BY_NAME, RESULTS, VARIANTS
from sparseloom.pipeline.variant import stored_variants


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


def unused_folders(in_use: set[str]) -> list[Path]:
    return sorted(spec.parent for spec in RESULTS.glob(f"*/{'[0-9a-f]' * 16}/{SPEC}") if str(spec.parent) not in in_use)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def remove(folders: list[Path]) -> None:
    with hold_results(exclusive=True):
        for folder in folders:
            (folder / RECORD).unlink(missing_ok=True)  # first, so that half a folder never passes for a result
            shutil.rmtree(folder)
        for variant in stored_variants():
            if not all(Path(folder).exists() for folder in variant.stages.values()):
                (VARIANTS / f"{variant.key}.json").unlink()
        for link in [*RESULTS.iterdir(), *BY_NAME.glob("*/*")]:
            if link.is_symlink() and not link.exists():
                link.unlink()
        for named in BY_NAME.glob("*/"):
            if not any(named.iterdir()):
                named.rmdir()
