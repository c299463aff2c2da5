"""What each job wrote, with sizes and digests, listed in a hidden file beside its record."""

import hashlib
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sparseloom.core.files import PARTIAL_PREFIX, file_digest, read_json, write_bytes, write_json

SUFFIX = ".files"


class Stamp(NamedTuple):
    size: int
    modified: int  # while this holds, the file need not be read
    digest: str


def _listing(record: Path) -> Path:
    return record.with_name(f".{record.stem}{SUFFIX}")


def _read(listing: Path) -> dict[str, Stamp]:
    """Empty if the list itself is missing or damaged."""
    try:
        return {name: Stamp(*stamp) for name, stamp in read_json(listing).items()}
    except (FileNotFoundError, AttributeError, TypeError, ValueError):
        return {}


def listed_in(folder: Path) -> set[str]:
    """The names of what the folder's jobs wrote."""
    return {name for listing in folder.glob(f".*{SUFFIX}") for name in _read(listing)}


_watchers: list[set[Path]] = []


@cache
def _watch_renames() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.rename" and PARTIAL_PREFIX in str(arguments[0]):
            for written in _watchers:
                written.add(Path(arguments[1]).absolute())

    sys.addaudithook(note)


@contextmanager
def noting_writes() -> Iterator[set[Path]]:
    """The files that `core.files` puts in place meanwhile. Comparing a folder's contents would take in a user's too."""
    _watch_renames()
    _watchers.append(set())
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


def write_record(record: Path, content: dict[str, Any], products: Iterable[Path]) -> None:
    """Stamp the products, which lie in the record's folder, and then write the record."""
    text = json.dumps(content, indent=1).encode()
    stamps = {record.name: Stamp(len(text), 0, hashlib.sha256(text).hexdigest())}
    for path in sorted(products):
        status = path.stat()
        stamps[path.relative_to(record.parent).as_posix()] = Stamp(
            status.st_size, status.st_mtime_ns, file_digest(path)
        )
    write_json(_listing(record), stamps)
    write_bytes(record, text)


def faults_of(record: Path, remember: bool = False) -> list[Path]:
    """The files of a finished job that are missing or differ. `remember` spares the next check reading the others."""
    stamps, faults, touched = _read(_listing(record)), [], {}
    if record.name not in stamps:
        return [_listing(record)]
    for name, stamp in stamps.items():
        path = record.parent / name
        if not path.is_file() or (status := path.stat()).st_size != stamp.size:
            faults.append(path)
        elif status.st_mtime_ns != stamp.modified:
            if file_digest(path) == stamp.digest:
                touched[name] = stamp._replace(modified=status.st_mtime_ns)
            else:
                faults.append(path)
    if remember and touched:
        write_json(_listing(record), stamps | touched)
    return faults
