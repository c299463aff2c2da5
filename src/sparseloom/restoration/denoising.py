"""Denoise one picture: make its noise uniform, bring it to the model's range, run it in tiles, and go back."""

import numpy as np

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.range import Levels, to_dtype, to_unit_range
from sparseloom.arrays.tiling import tiles
from sparseloom.core.threads import serial_blas
from sparseloom.noise.stabilised import Stabilised
from sparseloom.restoration.engine import Engine

LARGEST_CHANGE = 5.0  # in sigmas; Gaussian noise exceeds it at one pixel in two million
STRIP_PIXELS = 2**18


def _noise_share(removed: np.ndarray, sigma: float) -> np.ndarray:
    """A local Wiener gain: how much of what was removed is noise."""
    from scipy import ndimage

    power = ndimage.uniform_filter(removed * removed, (5, 5, 1))
    return sigma**2 / np.maximum(power, sigma**2)


def _denoise_tile(tile: np.ndarray, sigma: float, levels: list[Levels], engine: Engine) -> None:
    """In place. Only the change is applied, so outliers keep what the model did not see of them."""
    unit, scale = to_unit_range(tile, sigma, levels, engine.sigma_range)
    level = sigma / scale
    # A network knows no noise below its range: let it remove more, and give back what was detail.
    unit -= engine.denoise(unit, max(level, engine.sigma_range[0]))
    if level < 0.99 * engine.sigma_range[0]:
        unit *= _noise_share(unit, level)
    unit *= scale
    tile -= np.clip(unit, -LARGEST_CHANGE * sigma, LARGEST_CHANGE * sigma, out=unit)


def denoise_plane(plane: np.ndarray, sigma: float | None, engine: Engine) -> np.ndarray:
    """A grey model takes a colour picture's brightness and opponent colours in turn."""
    with serial_blas():
        stable, out = Stabilised(plane, sigma), plane.copy()
        if not any(stable.noisy):
            return out
        channels, sigmas = plane.shape[2], stable.opponent_sigmas()
        basis = None if engine.channels >= channels else cosine_basis(channels).astype(np.float32)
        levels = stable.levels(basis)
        for window, core, inner in tiles(plane.shape, engine.halo + 2, engine.multiple, engine.tile_pixels()):
            tile = stable.apply(plane[window])
            if basis is None:
                _denoise_tile(tile, max(*sigmas, 1.0), levels, engine)
            else:
                tile = tile @ basis.T
                for c in np.flatnonzero(sigmas):
                    _denoise_tile(tile[..., c : c + 1], sigmas[c], levels[c : c + 1], engine)
                tile = tile @ basis
            _put_back(tile[inner], stable, out[core])
        return out


def _put_back(tile: np.ndarray, stable: Stabilised, out: np.ndarray) -> None:
    """In strips, as the inverse works in double precision."""
    rows = max(STRIP_PIXELS // tile.shape[1], 1)
    for top in range(0, len(tile), rows):
        for c in np.flatnonzero(stable.noisy):
            out[top : top + rows, :, c] = to_dtype(stable.noises[c].restore(tile[top : top + rows, :, c]), out.dtype)
