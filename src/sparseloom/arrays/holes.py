"""Pixels with no value, and smooth filling of holes that are wider than a sparse model can bridge."""

import numpy as np

REACH = 2
RELAXATIONS = 10


def declared_missing(plane: np.ndarray, no_data: float | None) -> np.ndarray:
    """Where a plane has the value that its file declares to mean "no data"."""
    if no_data is None:
        return np.zeros(plane.shape, bool)
    return np.asarray(np.isnan(plane) if np.isnan(no_data) else plane == no_data)


def missing_pixels(plane: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """NaN, infinity, a masked array's mask and the no-data value."""
    values = np.ma.getdata(plane)
    return np.asarray(np.ma.getmaskarray(plane) | ~np.isfinite(values) | declared_missing(values, no_data))


def nearest_fill(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    return np.asarray(values[*ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)])


def _halved(values: np.ndarray) -> np.ndarray:
    even = np.pad(values, [(0, side % 2) for side in values.shape])
    return even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]


def smooth_fill(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Harmonic interpolation of (height, width) values, relaxed from coarse to fine."""
    if known.all():
        return values
    from scipy import ndimage  # late, as most pictures need none of it

    counts = _halved(known.astype(np.float32))
    coarse = smooth_fill(_halved(values * known) / np.maximum(counts, 1), counts > 0)
    filled = coarse.repeat(2, 0).repeat(2, 1)[: len(values), : values.shape[1]]
    for _ in range(RELAXATIONS):
        np.copyto(filled, values, where=known)
        filled = ndimage.uniform_filter(filled, 3)
    return np.where(known, values, filled)


def fill_wide_holes(picture: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill, in place, the pixels of (height, width, channels) far from any known one. Returns the new mask."""
    from scipy import ndimage

    deep = ~ndimage.maximum_filter(known, 2 * REACH + 1)
    if deep.any():
        for channel in np.moveaxis(picture, 2, 0):
            channel[deep] = smooth_fill(channel, known)[deep]
    return known | deep
