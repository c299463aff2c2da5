"""Find, read and rewrite image files. Restoration and training both read through here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from sparseloom.errors import InputError
from sparseloom.files import NO_ROOM, replacing
from sparseloom.image_formats.stack import Restore

KINDS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".npy": "NumPy"}
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, relative to it. Hidden and other files are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found, seen = [], set()
    for parent, subfolders, names in os.walk(folder, followlinks=True, onerror=_refuse):
        seen.add(Path(parent).resolve())
        visible = (name for name in subfolders if not name.startswith((".", "__MACOSX")))
        subfolders[:] = sorted(name for name in visible if Path(parent, name).resolve() not in seen)
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path.relative_to(folder) for path in paths if path.suffix.lower() in KINDS]
    if not found:
        raise InputError(f"{folder} has no images ({', '.join(KINDS)})")
    return sorted(found)


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def _format(path: Path) -> ModuleType:
    if path.suffix.lower() not in KINDS:
        raise InputError(f"not a supported kind of image ({', '.join(KINDS)})")
    from sparseloom.image_formats import npy, photo, tiff  # late, as arrays need no decoder

    return {"PNG": photo, "JPEG": photo, "TIFF": tiff, "NumPy": npy}[KINDS[path.suffix.lower()]]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into one error that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:
        if getattr(error, "errno", None) in NO_ROOM:
            raise
        raise InputError(f"{path}: cannot be processed ({type(error).__name__}: {error})") from error


def check_pixels(pixels: np.ndarray, known: np.ndarray | bool = True) -> None:
    if pixels.dtype.kind not in "biuf" or pixels.size == 0:
        raise InputError(f"an image must hold real numbers, not {pixels.dtype} of shape {pixels.shape}")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all(where=known):
        raise InputError("the image contains NaN or infinity; inpaint those pixels first")


def read_planes(path: Path, axes: str | None = None) -> Iterator[np.ndarray]:
    """Each upright (height, width, 1 or 3) picture in a file, with every bit of its values."""
    with naming(path):
        for stack in _format(path).read(path, axes):
            for plane in stack:
                check_pixels(plane)
                yield plane


def count_planes(path: Path, axes: str | None) -> int:
    with naming(path):
        return sum(map(len, _format(path).read(path, axes)))


def read_mask(path: Path) -> list[np.ndarray]:
    """(height, width) planes that are true where a pixel is known: where the file is bright, not dark."""
    greys = [plane.max(axis=2) for plane in read_planes(path)]
    middle = max(float(grey.max()) for grey in greys) / 2
    return [grey > middle for grey in greys]


def rewrite_image(
    source: Path, target: Path, restore: Restore, axes: str | None = None, dtype: DTypeLike | None = None
) -> None:
    """Copy a file with its layout and metadata, and with the planes that `restore` gives for each of its stacks."""
    with replacing(target) as partial, naming(source):
        _format(source).rewrite(source, partial, restore, axes, None if dtype is None else np.dtype(dtype), target.name)
