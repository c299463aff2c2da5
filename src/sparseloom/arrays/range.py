"""Bring a picture into the range that networks are trained on, from its own content and never from its dtype.

A model sees a copy, and only what it changes in that copy is applied. So the copy may leave out whatever is too bright.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparseloom.arrays.smoothing import dilate, smooth

USUAL_SPAN = 0.78  # of the unit range: with this, networks do best on their training photographs
LARGEST_REACH = 0.95  # from the mean; not far beyond this, deep networks oscillate
OUTLIERS, HIGHLIGHTS = 0.05, 2  # per cent at each end
MODERATE_NOISE = 10 / 255  # at this level a network does nearly its best on any picture
TAMED_REACH, BAND_SHARE = 0.7, 0.3
STEPS = (1, 2, 4, 8)
MARGIN = 2 * sum(STEPS)
TAMING_REACH = 4 * MARGIN


class Levels(NamedTuple):
    low: float  # this and `high` leave out outliers
    mean: float
    high: float
    bulk: float  # the span without highlights too


def levels_of(sample: np.ndarray) -> Levels:
    low, dark, bright, high = np.percentile(sample, [OUTLIERS, HIGHLIGHTS, 100 - HIGHLIGHTS, 100 - OUTLIERS]).tolist()
    bulk = bright - dark
    mean = np.clip(sample, max(low, dark - bulk), min(high, bright + bulk)).mean(dtype=np.float64)
    return Levels(low, float(mean), high, bulk)


def block_medians(blocks: np.ndarray) -> np.ndarray:
    """Of (count, 3, 3) blocks: they pass over most noise and every lone outlier."""
    return np.partition(blocks.reshape(len(blocks), -1), blocks[0].size // 2)[:, blocks[0].size // 2]


def unit_scale(
    levels: list[Levels], sigma: float, sigma_range: tuple[float, float], largest_reach: float = LARGEST_REACH
) -> float:
    """The divisor that gives these channels a photograph's contrast, as far as the model's range of noise allows.

    A few highlights may not make the noise faint for the rest: they are left to `tamed`.
    """
    low, mean, high, bulks = np.transpose(levels)
    span, reach, bulk = (float(np.max(each)) for each in (high - low, [high - mean, mean - low], bulks))
    scale = max((span - 2 * sigma) / USUAL_SPAN, (reach - sigma) / largest_reach)
    if not sigma:
        return min(scale, 8 * bulk or scale) or 1.0
    scale = min(scale, max(bulk / USUAL_SPAN * 1.12, sigma / MODERATE_NOISE))
    return min(max(scale, sigma / min(sigma_range[1], 1)), sigma / sigma_range[0])


def lone_outliers(plane: np.ndarray, beyond: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The rows and columns of hot pixels, which say nothing about their neighbours; and their 3 × 3 blocks' medians."""
    rows, columns = np.nonzero(beyond & (smooth(beyond, 1) < 0.2))
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
    near = plane[(rows + down).clip(0, len(plane) - 1), (columns + across).clip(0, plane.shape[1] - 1)]
    median = np.median(near, axis=0)
    lone = (np.abs(near - median) > 0.5 * np.abs(near[4] - median)).sum(axis=0) == 1
    return (rows[lone], columns[lone]), median[lone]


def _bands(plane: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    """From fine to coarse, each with the steps that have smoothed it. The smoothest part is left out."""
    for count, step in enumerate(STEPS):
        coarser = smooth(plane, step)
        band, plane = plane - coarser, coarser
        if step == 1:  # split again: in a sharp, bright picture the finest half still holds signal
            rest = smooth(band, 1)
            yield band - rest, (1,)
            band = rest
        yield band, STEPS[: max(count, 1)]


def tamed(plane: np.ndarray) -> np.ndarray:
    """A copy of a (height, width) plane that stays in range, and is the plane's own detail wherever that is faint.

    Each band, from the finest, may take a share of the room that is left, and is scaled down where it needs more.
    The gain is smooth: clipping the values themselves would add edges.
    """
    padded = np.pad(plane, MARGIN, "reflect", reflect_type="odd")  # a slope goes on as a slope
    out, room = np.zeros_like(padded), np.full_like(padded, TAMED_REACH)
    for band, steps in _bands(padded):
        reach = smooth(dilate(np.abs(band), *steps), *steps)
        taken = np.minimum(reach, BAND_SHARE * room)
        room -= taken
        band *= taken
        band /= np.maximum(reach, 1e-20, out=reach)
        out += band
    return out[MARGIN:-MARGIN, MARGIN:-MARGIN]


def keep_in_range(plane: np.ndarray, sigma: float = 0.0, tame: bool = True) -> None:
    """In place, on a centred plane in unit range: hide hot pixels, and `tame` around all else that leaves it."""
    limit = LARGEST_REACH + 4 * sigma
    if max(plane.max(), -plane.min()) <= limit:
        return
    hot, medians = lone_outliers(plane, np.abs(plane) > limit)
    plane[hot] = medians
    beyond = np.abs(plane) > limit
    if tame and beyond.any():
        spans = (np.flatnonzero(beyond.any(axis=axis)) for axis in (1, 0))
        box = tuple(slice(max(span[0] - TAMING_REACH, 0), span[-1] + TAMING_REACH) for span in spans)
        share = smooth(dilate(beyond[box], *STEPS), *STEPS[:-1])
        plane[box] = share * tamed(plane[box]) + np.where(share > 0.9999, 0, (1 - share) * plane[box])
