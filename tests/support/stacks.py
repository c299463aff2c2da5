"""Synthetic films and volumes, from 0 to 255, as (planes, side, side)."""

import numpy as np
import skimage.data
from scipy import ndimage


def _field(random, shape, width):
    field = ndimage.gaussian_filter(random.normal(size=shape), width, mode="wrap")
    return field / field.std()


def film(planes=10, side=96, step=(0.0, 0.0)):
    """A photograph that drifts by this many pixels a frame."""
    photograph, grid = (
        skimage.data.camera().astype(float),
        np.indices((side, side)) + np.array([90, 200])[:, None, None],
    )
    shifts = np.arange(planes)[:, None, None, None] * np.array(step)[:, None, None]
    return np.stack([ndimage.map_coordinates(photograph, grid + shift, mode="mirror") for shift in shifts])


def volume(planes=10, side=96, seed=0):
    """Three kinds of tissue, with folded borders."""
    field = _field(np.random.default_rng(seed), (planes + 16, side, side), 4.5)
    return ndimage.gaussian_filter(40.0 + 70 * (field > -1.1) + 50 * (field > 0) + 40 * (field > 0.5), 1)[8:-8]


def unrelated(side=96):
    names = "camera", "coins", "moon", "text", "page", "clock", "brick"
    return np.stack([getattr(skimage.data, name)()[60 : 60 + side, 150 : 150 + side] for name in names]).astype(float)
