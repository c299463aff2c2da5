"""What was done to a file, for the log, the records and the preview."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparseloom.io.images import naming, read_stacks
from sparseloom.io.stack import Index, PlaneAt, Restore, Stack
from sparseloom.noise.findings import Tally, findings_of
from sparseloom.noise.series import StackNoise


class Account(NamedTuple):
    changed: bool  # whether any pixel did
    lines: list[str]
    figures: dict[str, Any]


Description = tuple[list[str], dict[str, Any]]  # an account's lines and figures


def _differ(before: np.ndarray, after: np.ndarray) -> bool:
    return not np.array_equal(before.astype(after.dtype, copy=False), after, equal_nan=after.dtype.kind == "f")


class Work:
    """The restoration of one file: a `Restore` that can afterwards give its account."""

    def __init__(self, restore: Restore, describe: Callable[[], Description]) -> None:
        self._restore, self._describe, self._changed = restore, describe, False

    def __call__(self, stack: Stack) -> PlaneAt:
        plane_at = self._restore(stack)

        def compared(index: Index) -> np.ndarray:
            plane = plane_at(index)
            self._changed = self._changed or _differ(stack[index], plane)
            return plane

        return compared

    def account(self) -> Account:
        return Account(self._changed, *self._describe())


def describe_noise(tally: Tally, sigma: float | None) -> Description:
    channels = tally.estimate().channels
    lines = [each.line(label, given=sigma is not None) for label, each in channels.items()]
    return lines, {"noise": [{"channel": label, **each._asdict()} for label, each in channels.items()]}


def describe_filling(counts: list[int], masked: bool) -> Description:
    why_none = "the mask marks no pixel as missing" if masked else "no pixel is NaN or no-data, and there is no --mask"
    return [f"filled in {sum(counts):,} pixel(s)" if any(counts) else f"nothing filled in: {why_none}"], {
        "filled": sum(counts)
    }


def account_of_denoised(source: Path, target: Path, sigma: float | None, axes: str | None) -> Account:
    """From the two files, for an output whose own account was lost with an interrupted job."""
    tally, changed = Tally(), False
    with naming(source):
        for before, after in zip(read_stacks(source, axes), read_stacks(target, axes)):
            noises = StackNoise(before, sigma)
            for index in before.indices():
                tally.add(noises.label_of(index), list(findings_of(*noises[index], after[index])))
                changed = changed or _differ(before[index], after[index])
    return Account(changed, *describe_noise(tally, sigma))


def count_unchanged(accounts: Iterable[Account]) -> int:
    return sum(not account.changed for account in accounts)


def unchanged_clause(accounts: Iterable[Account]) -> str:
    """The end of a closing line."""
    count = count_unchanged(accounts)
    return f", but {count} left unchanged" if count else ""
