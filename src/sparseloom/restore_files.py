"""Restore a file or a folder into the same files elsewhere, without ever harming an input."""

import sys
import unicodedata
from collections.abc import Callable
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np

from sparseloom.errors import InputError
from sparseloom.image_formats.stack import Index, PlaneAt, Restore, Stack
from sparseloom.images import KINDS, count_planes, find_images, read_mask, rewrite_image
from sparseloom.restore import Restorer

Pair = tuple[Path, Path]


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def pair_files(source: Path, target: Path, overwrite: bool, other_inputs: tuple[Path, ...] = ()) -> list[Pair]:
    """Each input with its output. Anything unsafe is refused before the first is written."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if source.is_dir():
        if target.resolve().is_relative_to(source.resolve()):
            raise InputError(f"the output {target} is inside the input folder {source}: choose a folder outside it")
        if target.is_file():
            raise InputError(f"the output {target} is a file, but the input is a folder")
        pairs = [(source / name, target / name) for name in find_images(source)]
    else:
        target = target / source.name if target.is_dir() or not target.suffix else target
        if KINDS.get(source.suffix.lower()) != KINDS.get(target.suffix.lower()):
            raise InputError(f"{target} must be the same kind of file as {source}")
        pairs = [(source, target)]
    inputs = {_identity(path) for path in (*(path for path, _ in pairs), *other_inputs) if path.exists()}
    claimed: dict[str, Path] = {}
    for path, output in pairs:
        # Compared as the file systems of macOS and Windows do, where the output may well end up.
        rival = claimed.setdefault(unicodedata.normalize("NFC", str(output.resolve())).casefold(), path)
        if rival != path:
            raise InputError(f"{rival} and {path} could overwrite each other's output: rename one")
        if output.exists() and _identity(output) in inputs:
            raise InputError(f"{output} is an input, and inputs are never overwritten")
        if output.exists() and not overwrite:
            raise InputError(f"{output} exists: pass --overwrite to replace existing outputs")
    return pairs


def denoiser(restorer: Restorer, sigma: float | None) -> Callable[[Path], Restore]:
    return lambda path: restorer.denoising(sigma)


def inpainter(restorer: Restorer, mask_of: Callable[[Path], Path], axes: str | None) -> Callable[[Path], Restore]:
    """A mask file has one plane for all of an image's, or one for each."""

    def for_file(path: Path) -> Restore:
        masks = read_mask(mask_of(path))
        if len(masks) > 1 and (planes := count_planes(path, axes)) != len(masks):
            raise InputError(f"{path} has {planes} plane(s), but its mask has {len(masks)}")
        remaining = cycle(masks)

        def restore(stack: Stack) -> PlaneAt:
            own = list(islice(remaining, len(stack)))
            return lambda index: restorer.inpaint(stack[index], own[stack.number(index)])

        return restore

    return for_file


def _restore_file(source: Path, target: Path, restore: Restore, axes: str | None) -> None:
    numbers = count(1)

    def with_progress(stack: Stack) -> PlaneAt:
        plane_at = restore(stack)

        def counted(index: Index) -> np.ndarray:
            if (number := next(numbers)) % 20 == 0:
                print(f"  plane {number}", file=sys.stderr, flush=True)
            return plane_at(index)

        return counted

    rewrite_image(source, target, with_progress, axes)


def restore_files(pairs: list[Pair], function_for: Callable[[Path], Restore], axes: str | None) -> list[str]:
    """Do every file that can be done, and return what was wrong with the others."""
    failures = []
    for number, (source, target) in enumerate(pairs, 1):
        print(f"[{number}/{len(pairs)}] {source}", file=sys.stderr, flush=True)
        try:
            _restore_file(source, target, function_for(source), axes)
        except InputError as error:
            failures.append(str(error))
    return failures
