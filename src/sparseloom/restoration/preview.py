"""One self-contained page with each file before, after and their difference.

Shrinking would hide the noise, so a part of each picture is shown pixel for pixel. The more files, the smaller.
"""

import math
from base64 import b64encode
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

import imagecodecs
import jinja2
import numpy as np

from sparseloom.arrays.holes import missing_pixels
from sparseloom.core.errors import InputError
from sparseloom.core.files import writing
from sparseloom.io.images import naming, read_stacks
from sparseloom.io.stack import Index, Stack
from sparseloom.noise.counting import counted_pixels
from sparseloom.noise.picture import Window
from sparseloom.noise.series import SEQUENCES
from sparseloom.restoration.accounts import Account, unchanged_clause
from sparseloom.restoration.pairing import Pair

PAGE_PIXELS = 2**22  # of all parts together; each costs at most 13 bytes
SMALLEST_SIDE, LARGEST_SIDE = 96, 384
MOST_PLANES = 4  # of one file
OUTLIERS = 0.2  # per cent at each end
DIFFERENCE_REACH = 3  # times its root mean square
NO_VALUE = (255, 0, 255)


def _shown_planes(stack: Stack) -> Iterator[Index]:
    """Each channel's middle plane."""
    return product(*([n // 2] if letter in SEQUENCES else range(n) for letter, n in zip(stack.axes, stack.shape)))


def _usable(part: np.ndarray, no_data: float | None) -> np.ndarray:
    """Where pixels may set the contrast: without padding and saturation, if anything else is there."""
    counted = counted_pixels(part, no_data)
    return counted if counted is not None and counted.any() else ~missing_pixels(part, no_data)


def _busiest_window(plane: np.ndarray, side: int, no_data: float | None) -> Window:
    """Of at most 25, the one whose values vary most."""

    def contrast(window: Window) -> float:
        values = plane[window][_usable(plane[window], no_data)].astype(np.float64)
        return float(np.abs(values - values.mean()).sum()) if values.size else 0.0

    starts = (np.unique(np.linspace(0, max(n - side, 0), 5, dtype=int)).tolist() for n in plane.shape[:2])
    return max((np.s_[y : y + side, x : x + side] for y, x in product(*starts)), key=contrast)


def _limits(part: np.ndarray, stack: Stack) -> tuple[float, float]:
    """The values that show as black and as white."""
    values = part[_usable(part, stack.no_data)].astype(np.float64)
    low, high = np.percentile(values, [OUTLIERS, 100 - OUTLIERS]) if values.size else (0, 0)
    low, high = (values.min(), values.max()) if low == high and values.size else (low, high)
    return (high, low) if stack.white_is_zero else (low, high)


def _png(part: np.ndarray, black: float, white: float, no_data: float | None = None) -> str:
    missing = missing_pixels(part, no_data).any(axis=2, keepdims=True)
    values = np.where(missing, black, part.astype(np.float64)).clip(min(black, white), max(black, white))
    pixels = np.rint(255 * ((values - black) / (white - black) if white != black else 0 * values + 0.5))
    if missing.any():
        pixels = np.where(missing, NO_VALUE, pixels)
    return "data:image/png;base64," + b64encode(imagecodecs.png_encode(pixels.astype(np.uint8, order="C"))).decode()


def _row(source: Stack, target: Stack, index: Index, side: int) -> dict[str, Any]:
    whole, no_data = target[index], source.no_data
    window = _busiest_window(whole, side, no_data)
    before, after = source[index][window], whole[window]
    difference = np.subtract(before, after, np.zeros(before.shape), where=~missing_pixels(before, no_data), dtype=float)
    reach = DIFFERENCE_REACH * math.sqrt(np.square(difference[difference != 0]).mean()) if difference.any() else 0.0
    limits, step = _limits(before, source), math.ceil(3 * max(whole.shape[:2]) / side)
    small = whole[::step, ::step]
    places = (f"{letter} {at + 1} of {n}" for letter, at, n in zip(source.axes, index, source.shape) if n > 1)
    return {
        "plane": ", ".join(places),
        "before": _png(before, *limits, no_data),
        "after": _png(after, *limits, no_data),
        "difference": _png(difference, -reach, reach),
        "overview": _png(small, *_limits(small, source), no_data),
        "limits": limits,
        "reach": reach,
        "size": whole.shape[:2],
        "corner": [each.start for each in window],
        "part": before.shape[:2],
    }


def _pictures(pair: Pair, axes: str | None, pixels: int) -> dict[str, Any]:
    """The rows of one file, which have this many pixels between them, or why it has none."""
    most = min(pixels // SMALLEST_SIDE**2, MOST_PLANES)
    try:
        with naming(pair.source):
            count = sum(1 for stack in read_stacks(pair.source, axes) for _ in _shown_planes(stack))
            side = min(math.isqrt(pixels // min(count, most)), LARGEST_SIDE)
            stacks = zip(read_stacks(pair.source, axes), read_stacks(pair.target, axes))
            rows = (_row(before, after, index, side) for before, after in stacks for index in _shown_planes(before))
            note = f"Only the first {most} of its {count} channels or series are shown." if count > most else ""
            return {"rows": list(islice(rows, most)), "note": note}
    except (InputError, MemoryError) as error:
        return {"note": f"It cannot be shown: {str(error) or 'memory ran out'}"}


def write_preview(page: Path, accounts: dict[Pair, Account], failures: list[str], axes: str | None) -> None:
    """A file at a time. Of very many, all are listed, and an even spread has pictures."""
    step = math.ceil(len(accounts) / (PAGE_PIXELS // SMALLEST_SIDE**2)) or 1
    pixels = PAGE_PIXELS // (math.ceil(len(accounts) / step) or 1)
    files = (
        {"name": str(pair.source), "account": account} | ({} if number % step else _pictures(pair, axes, pixels))
        for number, (pair, account) in enumerate(accounts.items())
    )
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    pieces = environment.get_template("preview.html.jinja").generate(
        files=files, count=len(accounts), unchanged=unchanged_clause(accounts.values()), failures=failures, step=step
    )
    with writing(page) as file:
        file.writelines(piece.encode(errors="replace") for piece in pieces)  # a file's name need not be Unicode
