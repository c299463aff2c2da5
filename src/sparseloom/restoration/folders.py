"""Restore files into the same files elsewhere."""

import logging
import math
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.files import remove_partials
from sparseloom.core.progress import SHARE, Progress
from sparseloom.io.images import count_planes, naming, rewrite_image
from sparseloom.io.masks import read_mask
from sparseloom.io.stack import Index, PlaneAt, Restore, Stack
from sparseloom.restoration.api import Restorer
from sparseloom.restoration.pairing import Pair

RestoreFor = Callable[[Path], Restore]  # of an input

_log = logging.getLogger(__name__)


def inpainter(restorer: Restorer, mask_of: Callable[[Path], Path], marks: str | None, axes: str | None) -> RestoreFor:
    """A mask file has one plane for all of an image's, or one for each."""
    read = lru_cache(1)(read_mask)

    def for_file(path: Path) -> Restore:
        masks = read(mask_of(path), marks, axes)
        if len(masks) > 1 and (planes := count_planes(path, axes)) != len(masks):
            raise InputError(f"{path} has {planes} plane(s), but its mask has {len(masks)}")
        return restorer.inpainting(masks)

    return for_file


def _reporting(restore: Restore, size: int, report: Callable[[float], None]) -> Restore:
    """Report how many of a file's `size` bytes the finished planes stand for."""
    met = done = 0

    def counting(stack: Stack) -> PlaneAt:
        nonlocal met
        plane_at, plane_bytes = restore(stack), math.prod(stack.plane_shape) * stack.dtype.itemsize
        met += len(stack) * plane_bytes

        def counted(index: Index) -> np.ndarray:
            nonlocal done
            plane, done = plane_at(index), done + plane_bytes
            report(size * min(done / max(met, size), 1))
            return plane

        return counted

    return counting


def restore_files(
    pairs: list[Pair], restore_for: RestoreFor, axes: str | None, accept: Callable[[Pair, Path], object]
) -> list[str]:
    """Do every file that can be done, and return what was wrong with the others.

    `accept` sees each complete output before it takes its name, and may refuse it. What would stop every file,
    a full disk or a `ModelError`, is raised.
    """
    remove_partials(pair.target for pair in pairs)
    sizes = [pair.source.stat().st_size if pair.source.exists() else 0 for pair in pairs]
    failures, before, progress = [], 0, Progress("Restoring", sum(sizes), style=SHARE)
    for number, (pair, size) in enumerate(zip(pairs, sizes), 1):
        _log.info("[%d/%d] %s", number, len(pairs), pair.source)
        try:
            with naming(pair.source):
                restore = restore_for(pair.source)
            restore = _reporting(restore, size, lambda done: progress.update(before + done))  # noqa: B023
            rewrite_image(*pair, restore, axes, accept=partial(accept, pair))
        except InputError as error:
            failures.append(str(error))
        except MemoryError as error:
            failures.append(
                f"memory ran out while restoring {pair.source}: free some, or ask for more. {error}".strip()
            )
        before += size
    return failures
