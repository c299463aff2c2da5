"""Fill in the unknown pixels of one picture.

Networks oscillate on values far from the mean. So what lies beyond `LIMIT`, such as stars or beads on a dark
ground, is cut off, filled in at a scale of its own, and added back.
"""

import numpy as np
from scipy import ndimage

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.holes import fill_wide_holes
from sparseloom.arrays.range import USUAL_SPAN
from sparseloom.arrays.rounding import to_dtype
from sparseloom.arrays.tiling import tiles
from sparseloom.core.errors import InputError
from sparseloom.restoration.engine import Engine

MAX_SAMPLE = 2**18
OUTLIER_SHARE = 0.5  # per cent at each end
REACH, LIMIT = 0.5, 0.75  # from the mean, in unit range: of all but the outliers, and of anything that a model sees


def _unit_range(plane: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The picture less its means and over its scale, with zeros where unknown; then the means and the scale."""
    sample = plane[known]
    sample = sample[:: max(len(sample) // MAX_SAMPLE, 1)].astype(np.float64)
    low, high = np.percentile(sample, [OUTLIER_SHARE, 100 - OUTLIER_SHARE], axis=0)
    means = np.clip(sample, low, high).mean(axis=0)
    reach = np.maximum(high - means, means - low).max() if (high > low).any() else np.ptp(sample, axis=0).max()
    scale = float(max((high - low).max() / USUAL_SPAN, reach / REACH)) or 1.0
    unit = np.zeros(plane.shape, np.float32)
    for row, values, usable in zip(unit, plane, known):
        row[usable] = np.clip((values[usable] - means) / scale, -1e30, 1e30)
    return unit, means, scale


def _clip_hot_pixels(unit: np.ndarray) -> None:
    """A lone value beyond the limit says nothing about its neighbours."""
    beyond = (unit > LIMIT) | (unit < -LIMIT)
    if beyond.any():
        lone = beyond & (ndimage.correlate(beyond.view(np.uint8), np.ones((3, 3, 1)), mode="constant") == 1)
        unit[lone] = unit[lone].clip(-LIMIT, LIMIT)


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
    least, most = (2 * extreme(excess, (5, 5, 1)) for extreme in (ndimage.minimum_filter, ndimage.maximum_filter))
    beside = ((least < 0) | (most > 0)) & (np.abs(filled) > REACH) & wanted[..., None]
    if beside.any():
        scale = (peak - LIMIT) / REACH
        added = _fill(excess / scale, known, beside.any(axis=2), engine) * scale
        filled[beside] += added[beside].clip(least[beside].clip(max=0), most[beside].clip(min=0))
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
    _clip_hot_pixels(unit)
    given, peak = fill_wide_holes(unit, known), float(max(unit.max(), -unit.min()))
    for window, core, inner in tiles(known.shape, engine.halo, engine.multiple, engine.tile_pixels() // 2):
        wanted = np.zeros_like(known[window])
        wanted[inner] = ~known[core] if keep_known else True
        if wanted.any():
            filled = _fill_layers(unit[window], np.ascontiguousarray(given[window]), wanted, engine, peak)
            out[window][wanted] = to_dtype(filled[wanted] * np.float64(scale) + means, out.dtype)
    return out
