"""Restoration patch by patch (Mukherjee and Seelamantula, section 3.2.2), one block of patches at a time.

Images are (height, width, channels) float32, on the same device as the atoms.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from sparseloom.arrays.patches import all_patches, channel_members, coverage, remove_means, sum_patches
from sparseloom.coding.coder import Coder, Objective
from sparseloom.coding.dispatch import coder_for, spread
from sparseloom.core.devices import Array, array_module
from sparseloom.core.threads import serial_blas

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


def _sum_blocks(coder: Coder, total: Array, size: int, sums_in: Callable[[Window], Array]) -> Array:
    """Add what `sums_in` gives for windows that together hold every patch once."""
    height, width, _ = total.shape[-3:]
    columns = min(width - size + 1, coder.chunk)
    rows = max(coder.chunk // columns, 1)
    corners = product(range(0, height - size + 1, rows), range(0, width - size + 1, columns))
    windows = [np.s_[top : top + rows + size - 1, left : left + columns + size - 1] for top, left in corners]
    for window, block in zip(windows, spread(coder, sums_in, windows)):
        total[..., window[0], window[1], :] += block
    return total


def denoise_patches(image: Array, atoms: Array, size: int, bound: float, depth: int = 1) -> Array:
    """Code every patch until its residual is within `bound`, and average.

    The last axis holds the channels of `depth` planes in turn, which share each channel's mean.
    """
    xp, (height, width, _), channels = array_module(image), image.shape, image.shape[2] // depth

    def sums_in(window: Window) -> Array:
        patches, shape = all_patches(image[window], size), image[window].shape
        means = remove_means(patches, channels).reshape(shape[0] - size + 1, -1, channels)
        estimates = coder.decode(coder.encode(patches[None], Objective(bound=bound)))[0]
        levels = _box_sums(means, size)
        return sum_patches(estimates, size, shape) + (xp.tile(levels, (1, 1, depth)) if depth > 1 else levels)

    with serial_blas():
        coder = coder_for(atoms[None])
        total = _sum_blocks(coder, xp.zeros_like(image), size, sums_in)
    total /= xp.asarray(coverage(height, size))[:, None, None]
    total /= xp.asarray(coverage(width, size))[:, None]
    return total


def _worth_coding(wanted: Array, size: int) -> Array:
    """By top left corner, the patches that hold a wanted pixel and lie on the border or on a chequerboard."""
    height, width = wanted.shape
    chosen = _box_sums(wanted, size)[size - 1 : height, size - 1 : width].copy()
    if size > 1:
        chosen[1:-1:2, 2:-1:2] = chosen[2:-1:2, 1:-1:2] = False
    return chosen


def inpaint_patches(image: Array, mask: Array, wanted: Array, atoms: Array, size: int, tolerance: float) -> Array:
    """Code the known pixels of patches, to within `tolerance` a pixel, and average with the best fits weighted most.

    `mask` is like `image`, of 0 and 1. The result holds only where the (height, width) `wanted` is true.
    """
    xp, channels, chosen = array_module(image), image.shape[2], _worth_coding(wanted, size)

    def sums_in(window: Window) -> Array:
        shape = image[window].shape
        places = xp.flatnonzero(chosen[window][: shape[0] - size + 1, : shape[1] - size + 1])
        if not len(places):
            return 0
        patches, known = (all_patches(source[window], size, places) for source in (image, mask))
        means = remove_means(patches, channels, known)
        codes = coder.encode(patches[None], Objective(INPAINTING_SPARSITY * channels, bound), known[None])
        counts = xp.maximum(known @ xp.ones(coder.length, known.dtype), 0.01)
        weights = (counts / (codes.error[0] / counts + tolerance**2)).astype(image.dtype)[:, None]
        estimates = coder.decode(codes)[0]
        estimates += means @ members
        estimates *= weights
        shares = xp.broadcast_to(weights, estimates.shape)
        return xp.stack([sum_patches(part, size, shape, places) for part in (estimates, shares)])

    # The mean of the known pixels is not the patch's, so constant atoms may correct it.
    # They displace the least used atoms of an overcomplete dictionary: 257 cost as much as 320.
    members = channel_members(atoms, channels).T
    atoms = xp.concatenate([members / size, atoms[: max(len(atoms) - channels, atoms.shape[1])]])
    bound = tolerance * math.sqrt(atoms.shape[1] / 2)
    with serial_blas():
        coder = coder_for(atoms[None])
        total, shares = _sum_blocks(coder, xp.zeros((2, *image.shape), image.dtype), size, sums_in)
    return total / xp.maximum(shares, 1e-30)
