"""Read and rewrite image files. Restoration and training both read through here."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from sparseloom.core.errors import InputError, ModelError
from sparseloom.core.files import NO_ROOM, replacing
from sparseloom.io.discovery import KINDS, why_unreadable
from sparseloom.io.stack import Restore, Stack

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _format(path: Path) -> ModuleType:
    if cause := why_unreadable(path):
        raise InputError(cause)
    from sparseloom.io.formats import npy, photo
    from sparseloom.io.formats.tiff import file as tiff  # late, as arrays need no decoder

    return {"PNG": photo, "JPEG": photo, "TIFF": tiff, "NumPy": npy}[KINDS[path.suffix.lower()]]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into one error that names the file. What is no fault of the file passes."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{path}:", f"{path} ")):
            raise
        raise InputError(f"{path}: {error}") from error
    except (ModelError, MemoryError):
        raise
    except Exception as error:
        if (code := getattr(error, "errno", None)) in NO_ROOM:
            raise
        if code == errno.ENOMEM:  # from mapping a file
            raise MemoryError from error
        raise InputError(f"{path}: cannot be processed ({type(error).__name__}: {error})") from error


def check_pixels(pixels: np.ndarray, known: np.ndarray | bool = True) -> None:
    if pixels.dtype.kind not in "biuf" or pixels.size == 0:
        raise InputError(f"an image must hold real numbers, not {pixels.dtype} of shape {pixels.shape}")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all(where=known):
        raise InputError("the image contains NaN or infinity; inpaint those pixels first")


def read_stacks(path: Path, axes: str | None) -> Iterator[Stack]:
    """Each can be read until the next is asked for. Use it within `naming`."""
    return _format(path).read(path, axes)


def read_planes(path: Path, axes: str | None = None) -> Iterator[np.ndarray]:
    """Each upright (height, width, 1 or 3) picture in a file, with every bit of its values."""
    with naming(path):
        for stack in read_stacks(path, axes):
            for plane in stack:
                check_pixels(plane)
                yield plane


def count_planes(path: Path, axes: str | None) -> int:
    with naming(path):
        return sum(map(len, read_stacks(path, axes)))


def rewrite_image(
    source: Path,
    target: Path,
    restore: Restore,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    accept: Callable[[Path], object] = lambda written: None,
) -> None:
    """Copy a file with its layout and metadata, and with the planes that `restore` gives for each of its stacks.

    `accept` sees the complete copy before it takes its name.
    """
    dtype = None if dtype is None else np.dtype(dtype)
    with replacing(target) as partial:
        with naming(source):
            _format(source).rewrite(source, partial, restore, axes, dtype, target.name)
        accept(partial)
