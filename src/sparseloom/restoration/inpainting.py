"""Fill in the unknown pixels of one picture.

Networks oscillate on values far from the mean. So what lies beyond `LIMIT`, such as stars or beads on a dark
ground, is cut off, filled in at a scale of its own, and added back.
"""

import math

import numpy as np
from scipy import ndimage

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.holes import fill_wide_holes, nearest_fill
from sparseloom.arrays.range import levels_of, lone_outliers, unit_scale
from sparseloom.arrays.rounding import to_dtype
from sparseloom.arrays.tiling import tiles
from sparseloom.core.errors import InputError
from sparseloom.noise.counting import counted_pixels
from sparseloom.restoration.engine import Engine

MAX_SAMPLE = 2**16
REACH, LIMIT = 0.5, 0.75  # from the mean, in unit range: of all but the outliers, and of anything that a model sees
HOT = 2 * LIMIT  # a lone value that is nearer may be fine detail


def _sample(plane: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(count, channels) known values. Padding and saturation are left out, unless they are all that varies."""
    step = math.ceil(math.sqrt(known.size / MAX_SAMPLE))
    y, x = np.unravel_index(known.argmax(), known.shape)
    some = np.s_[y % step :: step, x % step :: step]
    values, known = plane[some], known[some]
    counted = counted_pixels(nearest_fill(values, known))  # holes would break up the flat areas
    if counted is not None:
        live = counted.any(axis=(0, 1))
        if len(rest := values[known & counted.all(axis=2, where=live)]) and (rest != rest[0]).any():
            return np.asarray(rest, np.float64)
    return np.asarray(values[known], np.float64)


def _unit_range(plane: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The picture less its means and over its scale, with zeros where unknown; then the means and the scale."""
    levels = [levels_of(channel) for channel in _sample(plane, known).T]
    if all(each.low == each.high for each in levels):  # a few specks on a flat ground
        levels = [each._replace(low=float(v.min()), high=float(v.max())) for each, v in zip(levels, plane[known].T)]
    means, scale = np.array([each.mean for each in levels]), unit_scale(levels, 0.0, (0.0, math.inf), REACH)
    unit = np.zeros(plane.shape, np.float32)
    for top in range(0, len(plane), rows := max(MAX_SAMPLE // plane.shape[1], 1)):  # in strips, as it takes float64
        strip = np.s_[top : top + rows]
        unit[strip] = np.clip((np.where(known[strip, :, None], plane[strip], means) - means) / scale, -1e30, 1e30)
    return unit, means, scale


def _without_hot_pixels(unit: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The known pixels that a model is given. The others are zeroed in place."""
    given = known.copy()
    for channel in np.moveaxis(unit, 2, 0):
        if (beyond := np.abs(channel) > LIMIT).any():
            (rows, columns), _ = lone_outliers(channel, beyond)
            far = np.abs(channel[rows, columns]) > HOT
            given[rows[far], columns[far]] = False
    if not given.any():
        return known
    unit[~given] = 0
    return given


def _fill(tile: np.ndarray, known: np.ndarray, wanted: np.ndarray, engine: Engine) -> np.ndarray:
    if engine.channels == tile.shape[2]:
        return engine.inpaint(tile, known, wanted)
    basis, gain = cosine_basis(tile.shape[2]).astype(np.float32), np.float32(tile.shape[2] ** 0.5)  # of brightness
    parts = [engine.inpaint((tile @ row / gain)[..., None], known, wanted) for row in basis]
    return np.concatenate(parts, axis=2) @ basis * gain


def _fill_layers(tile: np.ndarray, known: np.ndarray, wanted: np.ndarray, engine: Engine, peak: float) -> np.ndarray:
    """`peak` is the largest magnitude in the whole picture."""
    within = tile.clip(-LIMIT, LIMIT)
    filled = _fill(within, known, wanted, engine)
    if peak <= LIMIT:
        return filled
    excess = tile - within
    # The second layer's errors are as large as its scale, so it counts only beside an excess, and within reason.
    low = ndimage.minimum_filter(np.where(known[..., None], tile, np.inf), (5, 5, 1))
    high = ndimage.maximum_filter(np.where(known[..., None], tile, -np.inf), (5, 5, 1))
    bright = (np.abs(filled) > REACH) | (low > LIMIT) | (high < -LIMIT)
    beside = ((low < -LIMIT) | (high > LIMIT)) & bright & wanted[..., None]
    if beside.any():
        scale = (peak - LIMIT) / REACH
        added = _fill(excess / scale, known, beside.any(axis=2), engine) * scale
        low, high = low[beside], high[beside]
        added = added[beside].clip(2 * (low + LIMIT).clip(max=0), 2 * (high - LIMIT).clip(min=0))
        filled[beside] = (filled[beside] + added).clip(2 * low - high, 2 * high - low)  # so padding is filled flat
    return filled


def inpaint_plane(plane: np.ndarray, known: np.ndarray, engine: Engine, keep_known: bool = True) -> np.ndarray:
    """`plane` is (height, width, channels) and `known` (height, width). A grey model takes opponent colours.

    Without `keep_known`, the model's own estimate stands at known pixels too.
    """
    if not known.any():
        raise InputError("the mask has no known pixel: it must be true, or bright, where pixels are known")
    out = plane.copy()
    if known.all() and keep_known:
        return out
    unit, means, scale = _unit_range(plane, known)
    given = fill_wide_holes(unit, _without_hot_pixels(unit, known))
    peak = float(max(unit.max(), -unit.min()))
    for window, core, inner in tiles(known.shape, engine.halo, engine.multiple, engine.tile_pixels() // 2):
        wanted = np.zeros_like(known[window])
        wanted[inner] = ~known[core] if keep_known else True
        if wanted.any():
            filled = _fill_layers(unit[window], np.ascontiguousarray(given[window]), wanted, engine, peak)
            out[window][wanted] = to_dtype(filled[wanted] * np.float64(scale) + means, out.dtype)
    return out
