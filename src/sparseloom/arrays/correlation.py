"""How noise is correlated between neighbouring pixels, with no model of its strength."""

import numpy as np

BLOCK, FARTHEST = 16, 3
NEGLIGIBLE = 0.04


def _along_rows(plane: np.ndarray) -> list[float] | None:
    """High differences down the columns take most of the signal out, and leave the correlation along the rows."""
    rough = np.diff(plane, 4, axis=0)
    rows, columns = (side // BLOCK for side in rough.shape[:2])
    blocks = rough[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK, plane.shape[2])
    power = np.square(blocks).mean(axis=(1, 3))
    if not (usable := power > 0).any():
        return None
    found, doubt = [], 0.25 / usable.sum() ** 0.5  # twice the median's standard error
    for lag in range(1, FARTHEST + 1):
        shared = (blocks[:, :, :, lag:] * blocks[:, :, :, :-lag]).mean(axis=(1, 3))
        if abs(correlation := float(np.median(shared[usable] / power[usable]))) <= max(NEGLIGIBLE, doubt):
            break
        found.append(correlation)
    return found


def noise_correlations(plane: np.ndarray, counted: np.ndarray) -> list[list[float] | None]:
    """Down and across a (height, width, channels) plane: at distances from 1 for as long as there is any.

    None if the plane is too small or too empty to tell.
    """
    plane = np.where(counted, plane, np.nan)
    return [_along_rows(plane.swapaxes(0, 1)), _along_rows(plane)]
