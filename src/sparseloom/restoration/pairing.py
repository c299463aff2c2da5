"""Give each input its output, so that no spelling of a path and no link can harm an input."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sparseloom.core.errors import InputError
from sparseloom.io.discovery import KINDS, Survey, survey, why_unreadable


class Pair(NamedTuple):
    source: Path
    target: Path


def _real(path: Path) -> Path:
    """Also through folders that do not exist yet, as in `absent/../a.png`."""
    return Path(os.path.realpath(path))


def _identity(path: Path) -> tuple[int, int] | Path:
    """The same for every name of a file or folder: a link, another case, another mount."""
    try:
        status = _real(path).stat()
    except OSError:
        return _real(path)
    return status.st_dev, status.st_ino


def output_path(given: Path) -> Path:
    """Without `..`, so that what is checked is what is written, and no folder is made on the way."""
    if ".." not in given.parts:
        return given
    return _real(given) if given.name == ".." else _real(given.parent) / given.name


def pair_files(source: Path, target: Path) -> tuple[list[Pair], Survey]:
    """`target` comes from `output_path`."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if not source.is_dir():
        if cause := why_unreadable(source):
            raise InputError(f"{source}: {cause}")
        target = target / source.name if target.is_dir() or not target.suffix else target
        if KINDS[source.suffix.lower()] != KINDS.get(target.suffix.lower()):
            raise InputError(f"{target} must be the same kind of file as {source}")
        return [Pair(source, target)], Survey([Path(source.name)], [], [])
    if target.is_file():
        raise InputError(f"the output {target} is a file, but the input is a folder")
    found = survey(source)
    pairs = [Pair(source / name, target / name) for name in found.images]
    # Subfolders count too, as either side's may be links.
    read = {_identity(source / folder) for name in found.images for folder in name.parents[:1]} | {_identity(source)}
    for folder in sorted({target, *(pair.target.parent for pair in pairs)}):
        if any(_identity(each) in read for each in (_real(folder), *_real(folder).parents)):
            raise InputError(f"the output {folder} is inside the input folder {source}: choose a folder outside it")
    return pairs, found


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse what would be unsafe even with leave to overwrite."""
    protected = set(map(_identity, inputs))
    claimed: dict[str, Path] = {}
    for output in outputs:
        if _identity(output) in protected:
            raise InputError(f"{output} is an input, and inputs are never overwritten")
        if output.exists() and not output.is_file():
            raise InputError(f"{output} exists and is not a regular file")
        # Compared as the file systems of macOS and Windows do, where the output may well end up.
        rival = claimed.setdefault(unicodedata.normalize("NFC", str(_real(output))).casefold(), output)
        if rival != output:
            raise InputError(f"the outputs {rival} and {output} could overwrite each other: rename one's input")
