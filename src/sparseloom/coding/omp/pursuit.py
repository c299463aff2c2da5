"""Batch-OMP as a Numba kernel.

Row t of `basis` holds every atom's component along the t-th orthonormal direction of the chosen atoms.
One pass over it makes the next row, updates all correlations and finds the largest. It is stored as
strips of one wide vector's atoms, so that this pass reads memory in order.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.blocks import Block, fill_block, list_entries, scale_block
from sparseloom.coding.coder import Codes, Limits
from sparseloom.coding.omp.screening import Screen, pursue_screened
from sparseloom.core.simd.vectors import (
    WIDE,
    Pointer,
    aligned_zeros,
    at,
    equal_bits,
    helper,
    kernel,
    lanes,
    largest,
    load,
    lowest_bit,
    magnitude,
    multiply_add,
    prefetch,
    store,
    zeros,
)

MOST_SCALED = 2  # beyond this, subtracting the unknown entries from the Gram matrix would cancel too many digits


class Tables(NamedTuple):
    """One problem's atoms, in each layout that is needed."""

    atoms: np.ndarray
    panels: np.ndarray
    gram: np.ndarray
    strips: np.ndarray  # these two only with masks
    square_panels: np.ndarray


class Scratch(NamedTuple):
    basis: np.ndarray
    small: np.ndarray
    listed: np.ndarray


def new_scratch(tables: Tables, most: int) -> Scratch:
    length, dtype = tables.atoms.shape[1], tables.atoms.dtype
    basis = aligned_zeros((most, tables.gram.shape[1]), dtype)
    return Scratch(basis, np.zeros((3, length), dtype), np.empty(length + 1, np.int64))


@helper
def _normalise(scales: Pointer, width: int, correlations: Pointer) -> float:
    """Apply the scales, and return the largest."""
    top = scales[0] - scales[0]
    for k in range(0, width, lanes(scales, WIDE)):
        store(correlations, k, load(correlations, k, WIDE) * load(scales, k, WIDE))
        top = max(top, largest(load(scales, k, WIDE)))
    return top


@helper
def _column(basis: Pointer, most: int, atom: int) -> Pointer:
    """One atom's components, a wide vector apart."""
    lane = atom & (lanes(basis, WIDE) - 1)
    return at(basis, (atom - lane) * most + lane)


@helper
def _back_substitute(basis: Pointer, most: int, inverse: Pointer, support: Pointer, count: int, x: Pointer) -> None:
    for u in range(count - 1, -1, -1):
        solved, along = x[u] * inverse[u], _column(basis, most, support[u])
        x[u] = solved
        for v in range(u):
            x[v] -= along[v * lanes(basis, WIDE)] * solved


@kernel
def pursue(
    signals: np.ndarray,
    masks: np.ndarray | None,
    tables: Tables,
    screen: Screen | None,
    scratch: Scratch,
    limits: Limits,
    block: Block,
    codes: Codes,
) -> None:
    """With masks, each signal has its own Gram matrix, whose rows are made from `strips` as needed.

    They are sums over the known entries or, if that is shorter, `gram` less a sum over the unknown ones.
    Numba compiles one version for each way in which `masks` and `screen` are None.
    """
    (atoms, panels, gram, strips, square_panels), (most, bound, min_pivot, min_correlation) = tables, limits[:4]
    support, values, counts, energies, errors = codes
    length, width, masked = signals.shape[1], gram.shape[1], masks is not None
    basis, listed, weights = at(scratch.basis, 0), at(scratch.listed, 0), at(scratch.small, 0)
    inverse, against = at(weights, length), at(weights, 2 * length)
    wide, one, upcoming = lanes(basis, WIDE), signals.dtype.type(1), 0
    while upcoming < len(signals):
        size, upcoming = fill_block(block, upcoming, signals, panels, limits, codes)
        if masks is not None:
            scale_block(block, size, masks, square_panels, min_pivot)
        for member in range(size):
            i, c, scale = (
                block.members[member],
                at(block.correlations, member * width),
                at(block.scales, member * width),
            )
            chosen, x, error, n_listed = at(support, i * most), at(values, i * most), energies[i], 0
            if screen is not None:
                counts[i], errors[i] = pursue_screened(screen, gram, c, error, bound, chosen, x)
                if counts[i]:
                    continue
            floor, from_gram = min_correlation * np.sqrt(error), True
            if masks is not None:
                most_scaled = _normalise(scale, width, c)
                n_listed = list_entries(at(masks, i * length), length, 0, listed)
                from_gram = 2 * n_listed < length and most_scaled < MOST_SCALED
                if not from_gram:
                    n_listed = list_entries(at(masks, i * length), length, 1, listed)
            top, where, t = one - one, 0, 0
            for k in range(0, width, wide):
                peak = largest(magnitude(load(c, k, WIDE)))
                where, top = (k if peak > top else where), max(top, peak)
            while floor < top < np.inf:
                j = where + lowest_bit(equal_bits(magnitude(load(c, where, WIDE)), top))
                if from_gram:
                    prefetch(at(gram, j * width), width - wide if t & 1 else 0)
                pivot, repeated, along = one, False, _column(basis, most, j)
                for u in range(t):
                    against[u] = -along[u * wide]
                    pivot -= against[u] * against[u]
                    repeated |= chosen[u] == j
                if repeated or not pivot > min_pivot:
                    break
                inverse[t] = one / np.sqrt(pivot)
                step = c[j] * inverse[t]
                chosen[t], x[t] = j, step
                error -= np.float64(step) ** 2
                t += 1
                if t == most or (error <= bound and bound > 0):
                    break
                row = at(gram, j * width)
                for d in range(n_listed):
                    weights[d] = at(atoms, j * length)[listed[d]] * (-one if from_gram else one)
                top, where = one - one, 0
                # Back and forth, so that each pass starts on the strips that are still in the first-level cache.
                first, hop = (0, wide) if t & 1 else (width - wide, -wide)
                for turn in range(width // wide):
                    k = first + turn * hop
                    direction, strip = zeros(row, WIDE), at(basis, k * most)
                    if from_gram:
                        prefetch(row, k + hop)
                    if masks is not None:
                        if from_gram:
                            direction = load(row, k, WIDE)
                        entries = at(strips, k * length)
                        for d in range(n_listed):
                            direction = multiply_add(weights[d], load(entries, listed[d] * wide, WIDE), direction)
                        direction = direction * load(scale, k, WIDE) * scale[j]
                    for u in range(t - 1):
                        direction = multiply_add(against[u], load(strip, u * wide, WIDE), direction)
                    if not masked:  # last, to give it time to arrive
                        direction = direction + load(row, k, WIDE)
                    direction = direction * inverse[t - 1]
                    store(strip, (t - 1) * wide, direction)
                    remaining = multiply_add(-step, direction, load(c, k, WIDE))
                    store(c, k, remaining)
                    peak = largest(magnitude(remaining))
                    where, top = (k if peak > top else where), max(top, peak)
            _back_substitute(basis, most, inverse, chosen, t, x)
            if masked:
                for u in range(t):
                    x[u] *= scale[chosen[u]]
            counts[i], errors[i] = t, max(error, 0.0)
