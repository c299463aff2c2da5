"""Files appear whole or not at all."""

import errno
import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PARTIAL_PREFIX = ".partial-"
_PARTIAL_NAME = re.compile(rf"({re.escape(PARTIAL_PREFIX)}[0-9a-f]{{12}})-[0-9a-f]{{12}}(\.[^.]*)?")


def _partial_stem(path: Path) -> str:
    return PARTIAL_PREFIX + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]


@contextmanager
def naming_output(path: Path, *stand_ins: Path) -> Iterator[None]:
    """A failed write names no file, or only a stand-in."""
    try:
        yield
    except OSError as error:
        if error.filename in map(str, stand_ins) or (error.errno in NO_ROOM and error.filename is None):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of `path` to write; it takes the name only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_partial_stem(path)}-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        with naming_output(path, partial):
            partial.touch(exist_ok=False)
            yield partial
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):  # which would hide the cause, as on a read-only disk
            partial.unlink()


def remove_partials(paths: Iterable[Path]) -> None:
    """Remove what killed processes left while writing these files, and nothing of any other file."""
    stems = {path.with_name(_partial_stem(path)) for path in paths}
    for folder in {stem.parent for stem in stems}:
        for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
            if (match := _PARTIAL_NAME.fullmatch(partial.name)) and folder / match[1] in stems:
                partial.unlink(missing_ok=True)


class _CheckedFile(io.BufferedRandom):
    """Given a descriptor, NumPy and Pillow write to it from C, and miss that a full disk took only part."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def open_checked(path: Path) -> BinaryIO:
    """Open a new file for an encoder, so that every failed write raises."""
    return _CheckedFile(io.FileIO(path, "w+"))


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as partial, open_checked(partial) as file:
        yield file


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=1).encode())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_digest(path: Path) -> str:
    if path.exists() and not path.is_file():  # a pipe would wait for ever
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
