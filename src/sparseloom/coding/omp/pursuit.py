"""Batch-OMP as a Numba kernel.

Row t of a basis holds every atom's product with the t-th chosen atom, once that is made orthogonal to the earlier
ones. One pass over the basis makes the next row, updates all correlations and finds the largest. It is stored as
strips of one wide vector's atoms, so that this pass reads memory in order.

Choosing an atom is a chain of dependent steps. A few signals go in step, so that the processor overlaps their chains.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.blocks import Block, fill_block, list_entries, scale_block
from sparseloom.coding.coder import Codes, Limits
from sparseloom.core.simd.vectors import (
    WIDE,
    Pointer,
    aligned_zeros,
    at,
    equal_bits,
    helper,
    keep_scalar,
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
BASES_BYTES, MOST_IN_STEP = 24 * 1024, 8  # all bases together should stay in the first-level cache

PROGRESS = np.dtype([("member", "i8"), ("best", "i8"), ("n_listed", "i8"), ("from_gram", "i8"), ("error", "f8")])


class Tables(NamedTuple):
    """One problem's atoms, in each layout that is needed."""

    atoms: np.ndarray
    panels: np.ndarray
    gram: np.ndarray
    strips: np.ndarray  # these two only with masks
    square_panels: np.ndarray


class Scratch(NamedTuple):
    """But for the last two, with a part for each signal in step."""

    progress: np.ndarray
    bases: np.ndarray
    factors: np.ndarray  # row t: how the earlier rows of the basis enter its row t, then 1 over that row's own entry
    listed: np.ndarray
    going: np.ndarray
    weights: np.ndarray


class Parts(NamedTuple):
    """Those of one signal."""

    number: int
    correlations: Pointer
    scales: Pointer
    basis: Pointer
    factor: Pointer
    listed: Pointer  # with masks: the entries that its own Gram matrix is made from
    chosen: Pointer
    x: Pointer


def new_scratch(tables: Tables, limits: Limits, masked: bool) -> Scratch:
    """A masked signal goes alone, as the atoms' entries that it needs fill the cache."""
    length, dtype, most = tables.atoms.shape[1], tables.atoms.dtype, limits.most
    count = 1 if masked else min(max(BASES_BYTES // (limits.usual * tables.gram[0].nbytes), 1), MOST_IN_STEP)
    return Scratch(
        np.zeros(count, PROGRESS),
        aligned_zeros((count, most, tables.gram.shape[1]), dtype),
        np.zeros((count, most, most), dtype),
        np.zeros((count, length + 1), np.int64),
        np.zeros(count, np.int64),
        np.zeros(length, dtype),
    )


@helper
def _normalise(scales: Pointer, width: int, correlations: Pointer) -> float:
    """Apply the scales, and return the largest."""
    top = scales[0] - scales[0]
    for k in range(0, width, lanes(scales, WIDE)):
        store(correlations, k, load(correlations, k, WIDE) * load(scales, k, WIDE))
        top = max(top, largest(load(scales, k, WIDE)))
    return top


@helper
def _locate(c: Pointer, strip: int, top: float) -> int:
    return strip + lowest_bit(equal_bits(magnitude(load(c, strip, WIDE)), top))


@helper
def _first_atom(c: Pointer, width: int) -> int:
    top, where = c[0] - c[0], 0
    for k in range(0, width, lanes(c, WIDE)):
        peak = largest(magnitude(load(c, k, WIDE)))
        where, top = (k if peak > top else where), max(top, peak)
    return _locate(c, where, top)


@helper
def _parts(scratch: Scratch, slot: int, block: Block, codes: Codes) -> Parts:
    member, (_, most, width) = scratch.progress[slot].member, scratch.bases.shape
    number = block.members[member]
    return Parts(
        number,
        at(block.correlations, member * width),
        at(block.scales, member * width),
        at(scratch.bases, slot * most * width),
        at(scratch.factors, slot * most * most),
        at(scratch.listed, slot * scratch.listed.shape[1]),
        at(codes.support, number * most),
        at(codes.values, number * most),
    )


@helper
def _begin_masked(own: np.void, parts: Parts, masks: np.ndarray, width: int) -> None:
    """Its Gram matrix is a sum over the known entries or, if that is shorter, the whole less the unknown ones."""
    length, most_scaled = masks.shape[1], _normalise(parts.scales, width, parts.correlations)
    own["n_listed"] = list_entries(at(masks, parts.number * length), length, 0, parts.listed)
    own["from_gram"] = 2 * own["n_listed"] < length and most_scaled < MOST_SCALED
    if not own["from_gram"]:
        own["n_listed"] = list_entries(at(masks, parts.number * length), length, 1, parts.listed)


@helper
def _take(own: np.void, parts: Parts, t: int, limits: Limits, energy: float) -> bool:
    """Make the best atom the t-th, unless it adds nothing to the others."""
    wide, most, j, (basis, factor, _, chosen, x) = lanes(parts.x, WIDE), limits.most, own["best"], parts[3:]
    column, pivot, repeated = at(basis, (j & -wide) * most + (j & (wide - 1))), np.float32(1), False
    for u in range(t):
        keep_scalar()
        weight = factor[t * most + u] = -column[u * wide] * factor[u * most + u]
        pivot += weight * column[u * wide]
        repeated |= chosen[u] == j
    correlation = np.float64(parts.correlations[j])
    if repeated or not (pivot > limits.min_pivot and correlation**2 > limits.min_correlation**2 * energy):
        return False
    factor[t * most + t] = np.float32(1) / pivot
    chosen[t], x[t] = j, parts.correlations[j] * factor[t * most + t]
    own["error"] -= correlation * x[t]
    return True


@helper
def _back_substitute(parts: Parts, most: int, count: int, masked: bool) -> None:
    for u in range(count - 1, -1, -1):
        solved = parts.x[u]
        for v in range(u):
            keep_scalar()
            parts.x[v] += parts.factor[u * most + v] * solved
        if masked:
            parts.x[u] *= parts.scales[parts.chosen[u]]


@helper
def _advance(own: np.void, parts: Parts, t: int, most: int, tables: Tables, weights: Pointer | None) -> int:
    """Make row t of the basis, update the correlations, and find the next atom. `weights` is scratch for masks."""
    (_, length), width, j, c = tables.atoms.shape, tables.gram.shape[1], own["best"], parts.correlations
    row, against, step, listed = at(tables.gram, j * width), at(parts.factor, t * most), parts.x[t], parts.listed
    wide, top, where, from_gram, n_listed = lanes(c, WIDE), step - step, 0, own["from_gram"], own["n_listed"]
    if weights is not None:
        for d in range(n_listed):
            weights[d] = at(tables.atoms, j * length)[listed[d]] * np.float32(-1 if from_gram else 1)
    # Back and forth, so that each pass starts on the strips that are still in the first-level cache.
    first, hop = (width - wide, -wide) if t & 1 else (0, wide)
    for turn in range(width // wide):
        k = first + turn * hop
        strip = at(parts.basis, k * most)
        prefetch(row, k + 2 * hop)
        direction = load(row, k, WIDE) if weights is None or from_gram else zeros(row, WIDE)
        if weights is not None:
            for d in range(n_listed):
                direction = multiply_add(
                    weights[d], load(at(tables.strips, k * length), listed[d] * wide, WIDE), direction
                )
            direction = direction * load(parts.scales, k, WIDE) * parts.scales[j]
        for u in range(t):
            direction = multiply_add(against[u], load(strip, u * wide, WIDE), direction)
        store(strip, t * wide, direction)
        remaining = multiply_add(-step, direction, load(c, k, WIDE))
        store(c, k, remaining)
        peak = largest(magnitude(remaining))
        where, top = (k if peak > top else where), max(top, peak)
    return _locate(c, where, top)


@kernel
def pursue(
    signals: np.ndarray,
    masks: np.ndarray | None,
    tables: Tables,
    scratch: Scratch,
    limits: Limits,
    block: Block,
    codes: Codes,
) -> None:
    width, most, going, upcoming = tables.gram.shape[1], limits.most, at(scratch.going, 0), 0
    while upcoming < len(signals):
        size, upcoming = fill_block(block, upcoming, signals, tables.panels, limits, codes)
        if masks is not None:
            scale_block(block, size, masks, tables.square_panels, limits.min_pivot)
        for first in range(0, size, len(scratch.progress)):
            n_going, t = min(len(scratch.progress), size - first), 0
            for slot in range(n_going):
                own = scratch.progress[slot]
                going[slot], own.member = slot, first + slot
                parts = _parts(scratch, slot, block, codes)
                if masks is not None:
                    _begin_masked(own, parts, masks, width)
                own.best, own.error = _first_atom(parts.correlations, width), codes.energy[parts.number]
            while n_going:
                n_before, n_going = n_going, 0
                for place in range(n_before):
                    own, parts = scratch.progress[going[place]], _parts(scratch, going[place], block, codes)
                    count = t + _take(own, parts, t, limits, codes.energy[parts.number])
                    if t < count < most and (own.error > limits.bound or limits.bound == 0):
                        going[n_going], n_going = going[place], n_going + 1
                    else:
                        _back_substitute(parts, most, count, masks is not None)
                        codes.counts[parts.number], codes.error[parts.number] = count, max(own.error, 0.0)
                for place in range(n_going):
                    own, parts = scratch.progress[going[place]], _parts(scratch, going[place], block, codes)
                    if masks is None:
                        own.best = _advance(own, parts, t, most, tables, None)
                    else:
                        own.best = _advance(own, parts, t, most, tables, at(scratch.weights, 0))
                t += 1
