"""Smooth filling of holes that are wider than a sparse model can bridge."""

import numpy as np
from scipy import ndimage

REACH = 2


def _smooth_fill(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Push-pull interpolation of (height, width) values that are zero where their weight is."""
    if weights.all() or max(weights.shape) == 1:
        return values / np.maximum(weights, 1e-30)
    blurred = (ndimage.gaussian_filter(array, 1.0, truncate=2.0)[::2, ::2] for array in (values, weights))
    coarse = _smooth_fill(*blurred)
    fine = ndimage.uniform_filter(coarse.repeat(2, 0).repeat(2, 1)[: len(values), : values.shape[1]], 3)
    trust = np.minimum(2 * weights, 1)
    return trust * values / np.maximum(weights, 1e-30) + (1 - trust) * fine


def fill_wide_holes(picture: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill, in place, the pixels of (height, width, channels) far from any known one. Returns the new mask."""
    deep = ~ndimage.maximum_filter(known, 2 * REACH + 1)
    if deep.any():
        for channel in np.moveaxis(picture, 2, 0):
            channel[deep] = _smooth_fill(channel * known, known.astype(np.float32))[deep]
    return known | deep
