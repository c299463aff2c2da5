"""Restoration patch by patch (Mukherjee and Seelamantula, section 3.2.2), one block of patches at a time.

Images are (height, width, channels) float32, on the same device as the atoms.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from sparseloom.backend import Array, array_module
from sparseloom.coding.coder import Coder
from sparseloom.coding.omp import coder_for, spread
from sparseloom.dictionary.bound import noise_bound
from sparseloom.patches import all_patches, coverage, remove_means, sum_patches
from sparseloom.threads import serial_blas

INPAINTING_SPARSITY = 8

Window = tuple[slice, slice]


def _box_sums(values: Array, size: int) -> Array:
    """Spread each (row, column) value over its patch."""
    xp = array_module(values)
    for _ in range(2):
        spread_out = xp.zeros((len(values) + size - 1, *values.shape[1:]), values.dtype)
        for shift in range(size):
            spread_out[shift : shift + len(values)] += values
        values = spread_out.swapaxes(0, 1)
    return values


def _average(coder: Coder, image: Array, size: int, estimate: Callable[[Window], tuple[Array, Array]]) -> Array:
    """Average the overlapping (centred patches, means) that `estimate` gives for each window."""
    xp, (height, width, channels) = array_module(image), image.shape
    columns = min(width - size + 1, coder.chunk)
    rows = max(coder.chunk // columns, 1)

    def restore_block(corner: tuple[int, int]) -> tuple[Window, Array]:
        window = np.s_[corner[0] : corner[0] + rows + size - 1, corner[1] : corner[1] + columns + size - 1]
        (patches, means), shape = estimate(window), image[window].shape
        means = means.reshape(shape[0] - size + 1, -1, channels)
        return window, sum_patches(patches, size, shape) + _box_sums(means, size)

    total = xp.zeros_like(image)
    corners = product(range(0, height - size + 1, rows), range(0, width - size + 1, columns))
    for window, block in spread(coder, restore_block, corners):
        total[window] += block
    total /= xp.asarray(coverage(height, size))[:, None, None]
    total /= xp.asarray(coverage(width, size))[:, None]
    return total


def denoise_patches(image: Array, atoms: Array, size: int, sigma: float) -> Array:
    """Code every patch until its residual is no larger than the noise."""

    def estimate(window: Window) -> tuple[Array, Array]:
        patches = all_patches(image[window], size)
        means = remove_means(patches, image.shape[2])
        return coder.decode(coder.encode(patches[None], None, noise_bound(coder.length, sigma)))[0], means

    with serial_blas():
        coder = coder_for(atoms[None])
        return _average(coder, image, size, estimate)


def inpaint_patches(image: Array, mask: Array, atoms: Array, size: int, tolerance: float) -> Array:
    """Code the known pixels of every patch, to within `tolerance` a pixel. `mask` is like `image`, of 0 and 1."""
    xp, channels = array_module(image), image.shape[2]

    def estimate(window: Window) -> tuple[Array, Array]:
        patches, known = all_patches(image[window], size), all_patches(mask[window], size)
        means = remove_means(patches, channels, known)
        codes = coder.encode(patches[None], INPAINTING_SPARSITY * channels, bound, known[None])
        return coder.decode(codes)[0], means

    # The mean of the known pixels is not the patch's, so constant atoms may correct it.
    constants = xp.tile(xp.eye(channels, dtype=atoms.dtype), (1, size * size)) / size
    bound = tolerance * math.sqrt(atoms.shape[1] / 2)
    with serial_blas():
        coder = coder_for(xp.concatenate([constants, atoms])[None])
        return _average(coder, image, size, estimate)
