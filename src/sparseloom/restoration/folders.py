"""Restore files into the same files elsewhere."""

import logging
import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.files import remove_partials
from sparseloom.core.progress import SHARE, Progress
from sparseloom.io.images import count_planes, naming, rewrite_image
from sparseloom.io.masks import read_mask
from sparseloom.io.stack import Index, PlaneAt, Restore, Stack
from sparseloom.noise.findings import Tally
from sparseloom.restoration.accounts import Account, Work, describe_filling, describe_noise
from sparseloom.restoration.api import Restorer
from sparseloom.restoration.pairing import Pair

WorkFor = Callable[[Path], Work]  # of an input

_log = logging.getLogger(__name__)


def denoiser(restorer: Restorer, sigma: float | None, dtype: str | None, neighbours: bool) -> WorkFor:
    def for_file(path: Path) -> Work:
        tally = Tally()
        return Work(restorer.denoising(sigma, dtype, tally, neighbours), lambda: describe_noise(tally, sigma))

    return for_file


def inpainter(
    restorer: Restorer, mask_of: Callable[[Path], Path] | None, marks: str | None, axes: str | None
) -> WorkFor:
    """A mask file has one plane for all of an image's, or one for each."""
    read = lru_cache(1)(read_mask)

    def for_file(path: Path) -> Work:
        masks = read(mask_of(path), marks, axes) if mask_of else None
        if masks and len(masks) > 1 and (planes := count_planes(path, axes)) != len(masks):
            raise InputError(f"{path} has {planes} plane(s), but its mask has {len(masks)}")
        counts: list[int] = []
        return Work(restorer.inpainting(masks, counts), lambda: describe_filling(counts, masks is not None))

    return for_file


def log_account(account: Account) -> None:
    for line in account.lines:
        _log.info("  %s", line)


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
    pairs: list[Pair],
    work_for: WorkFor,
    axes: str | None,
    dtype: str | None,
    accept: Callable[[Pair, Path, Account], object],
) -> tuple[dict[Pair, Account], list[str]]:
    """Do every file that can be done. Returns their accounts, and what was wrong with the others.

    `accept` sees each complete output before it takes its name, and may refuse it. What would stop every file,
    a full disk or a `ModelError`, is raised.
    """
    remove_partials(pair.target for pair in pairs)
    sizes = [pair.source.stat().st_size if pair.source.exists() else 0 for pair in pairs]
    failures, before, progress = [], 0, Progress("Restoring", sum(sizes), style=SHARE)
    accounts = {}

    def restore_file(pair: Pair, size: int, before: int) -> Account:
        with naming(pair.source):
            work = work_for(pair.source)
        restore = _reporting(work, size, lambda done: progress.update(before + done))
        rewrite_image(*pair, restore, axes, dtype, lambda written: accept(pair, written, work.account()))
        return work.account()

    for number, (pair, size) in enumerate(zip(pairs, sizes), 1):
        _log.info("[%d/%d] %s", number, len(pairs), pair.source)
        try:
            accounts[pair] = restore_file(pair, size, before)
            log_account(accounts[pair])
        except InputError as error:
            failures.append(str(error))
        except MemoryError as error:
            failures.append(
                f"memory ran out while restoring {pair.source}: free some, or ask for more. {error}".strip()
            )
        before += size
    return accounts, failures
