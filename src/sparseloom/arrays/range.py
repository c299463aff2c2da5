"""Bring a picture to a model's range from its own content. No range is ever taken from a dtype."""

from typing import NamedTuple

import numpy as np

USUAL_SPAN = 0.87  # of the unit range, in the photographs that networks are trained on
LARGEST_REACH = 0.95  # from the mean; not far beyond this, deep networks oscillate


class Levels(NamedTuple):
    low: float
    mean: float
    high: float


def levels_of(values: np.ndarray) -> Levels:
    low, high = np.percentile(values, [0.05, 99.95])
    return Levels(float(low), float(np.clip(values, low, high).mean(dtype=np.float64)), float(high))


def block_levels(blocks: np.ndarray) -> Levels:
    """From (count, 3, 3) blocks, whose medians pass over most noise and every lone outlier."""
    return levels_of(np.partition(blocks.reshape(len(blocks), -1), blocks[0].size // 2)[:, blocks[0].size // 2])


def _flatten_lone_outliers(picture: np.ndarray, outliers: np.ndarray) -> None:
    """Give each the median of its 3 × 3 block: even clipped, a hot pixel would ring into its neighbours."""
    if outliers.any():
        rows, columns, channels = np.nonzero(outliers)
        down, across = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
        near = (rows + down).clip(0, len(picture) - 1), (columns + across).clip(0, picture.shape[1] - 1), channels
        picture[outliers] = np.median(picture[near], axis=0)


def to_unit_range(
    picture: np.ndarray, sigma: float, levels: list[Levels], sigma_range: tuple[float, float]
) -> tuple[np.ndarray, float]:
    """Centre and divide so that the contrast and, if possible, the noise are as in training; clip outliers.

    Returns the new picture and the divisor. `levels` are each channel's.
    """
    low, mean, high = np.array(levels, np.float32).T
    span, reach = max(float((high - low).max()) - 2 * sigma, 0), float(np.maximum(high - mean, mean - low).max())
    in_range = min(max(span / USUAL_SPAN, sigma / sigma_range[1]), sigma / sigma_range[0])
    scale = max(in_range, (reach - sigma) / LARGEST_REACH) or sigma
    limit = LARGEST_REACH * scale + 4 * sigma
    unit = np.clip(picture, mean - limit, mean + limit)
    _flatten_lone_outliers(unit, unit != picture)
    unit -= mean
    unit /= scale
    return unit, scale


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round and saturate, never wrap."""
    if dtype.kind == "b":
        return values >= 0.5
    if dtype.kind == "f":
        return np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    limits = np.iinfo(dtype)
    top = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return np.clip(np.rint(values), limits.min, top).astype(dtype)
