"""Fill in the unknown pixels of one picture."""

import numpy as np

from sparseloom.cosines import cosine_basis
from sparseloom.engine import Engine
from sparseloom.errors import InputError
from sparseloom.intensity import USUAL_SPAN, levels_of, to_dtype
from sparseloom.tiling import tiles

MAX_SAMPLE = 2**18
OUTLIER_SHARE = 0.5  # per cent at each end


def _unit_range(plane: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The picture less its means and over its scale, with zeros where unknown; then the means and the scale."""
    sample = plane[known]
    sample = sample[:: max(len(sample) // MAX_SAMPLE, 1)].astype(np.float64)
    low, high = np.percentile(sample, [OUTLIER_SHARE, 100 - OUTLIER_SHARE], axis=0)
    scale = float((high - low).max() or np.ptp(sample, axis=0).max()) / USUAL_SPAN or 1.0
    low, high = low - scale / 2, high + scale / 2
    means = np.array([levels_of(channel).mean for channel in np.clip(sample, low, high).T])
    unit = np.zeros(plane.shape, np.float32)
    for row, values, usable in zip(unit, plane, known):
        row[usable] = (np.clip(values[usable], low, high) - means) / scale
    return unit, means, scale


def inpaint_plane(plane: np.ndarray, known: np.ndarray, engine: Engine, keep_known: bool = True) -> np.ndarray:
    """`plane` is (height, width, channels) and `known` (height, width). A grey model takes opponent colours.

    Without `keep_known`, the model's own estimate stands at known pixels too.
    """
    from sparseloom.holes import fill_wide_holes

    if not known.any():
        raise InputError("the mask has no known pixel: it must be true, or bright, where pixels are known")
    out = plane.copy()
    if known.all() and keep_known:
        return out
    unit, means, scale = _unit_range(plane, known)
    given, basis = fill_wide_holes(unit, known), cosine_basis(plane.shape[2]).astype(np.float32)
    gain = np.float32(plane.shape[2] ** 0.5)  # of brightness, in that basis
    for window, core, inner in tiles(known.shape, engine.halo, engine.multiple, engine.tile_pixels() // 2):
        tile, mask = unit[window], np.ascontiguousarray(given[window])
        wanted = np.zeros_like(mask)
        wanted[inner] = ~known[core] if keep_known else True
        if not wanted.any():
            continue
        if engine.channels == plane.shape[2]:
            filled = engine.inpaint(np.ascontiguousarray(tile), mask, wanted)
        else:
            parts = [engine.inpaint((tile @ row / gain)[..., None], mask, wanted) for row in basis]
            filled = np.concatenate(parts, axis=2) @ basis * gain
        out[window][wanted] = to_dtype(filled[wanted] * np.float64(scale) + means, out.dtype)
    return out
