"""OMP for problems whose basis would outgrow the cache, so that the pass over all atoms is bound by what it reads.

Here that pass reads the Gram matrix as 16-bit integers, and gives rough correlations with a bound on their error.
They only rule atoms out: the choice among those left, and the coefficients, have the signals' own precision.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.blocks import Block, fill_block, list_bits
from sparseloom.coding.coder import Codes, Limits
from sparseloom.coding.factor import Factor, append, erase, inner, reset
from sparseloom.core.simd.products import copy_to
from sparseloom.core.simd.vectors import (
    LINE,
    PANEL,
    WIDE,
    Pointer,
    aligned_zeros,
    at,
    at_least_bits,
    helper,
    high_product,
    keep_scalar,
    kernel,
    lanes,
    larger,
    largest,
    load,
    magnitude,
    multiply_add,
    prefetch_line,
    round_up,
    store,
    to_short,
    zeros,
)

ONE = 2**15  # in the rough Gram matrix
FULL = 2**14 - 2**8  # what a residual's norm is in rough correlations; a weight may then be as large as that norm
SPAN = 4 * PANEL  # bytes of a row that are read together: eight registers
STRIP, BITS = SPAN // 2, 128  # their atoms; and the bytes of as many atoms as an integer has bits
MIN_CLEARANCE = 32  # of the best correlation over its error; below it, too few atoms are ruled out
RESOLUTION = 1000  # times the rounding: a squared residual under this is known too vaguely to serve as a unit
SKEW = LINE // 2  # ends each row, so that rows spread over the cache's sets
MIN_SAVING = 48 * 1024  # bytes of a pass; with less, the plain pursuit is as fast
IN_STEP = 2  # signals: one works while the other waits for memory
MAX_GROWTH = {4: 1e3, 8: 1e6}  # of a squared row of the factor; beyond it, substitution is more accurate

PROGRESS = np.dtype([("member", "i8"), ("n_listed", "i8"), ("error", "f8"), ("unit", "f8")])


class Tables(NamedTuple):
    panels: np.ndarray
    gram: np.ndarray
    rough_gram: np.ndarray
    max_growth: float


class Scratch(NamedTuple):
    """But for the last two, with a part for each signal in step."""

    progress: np.ndarray
    factors: np.ndarray
    coefficients: np.ndarray
    anchors: np.ndarray
    listed: np.ndarray
    spare: np.ndarray
    rough: np.ndarray


class Parts(NamedTuple):
    """Those of one signal."""

    number: int
    start: Pointer  # its correlations
    chosen: Pointer
    x: Pointer
    anchored: Pointer  # the coefficients at some earlier step
    anchors: Pointer  # and the rough correlations then
    listed: Pointer  # the atoms that are not ruled out
    factor: Factor


def pays(gram: np.ndarray, n_chosen: int) -> bool:
    return n_chosen * gram.shape[-1] * (gram.itemsize - 2) >= MIN_SAVING


@kernel
def _quantise(gram: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(gram)):
        row, rough = at(gram, j * gram.shape[1]), at(out, j * out.shape[1])
        for k in range(0, gram.shape[1], lanes(row, WIDE)):
            store(rough, k, to_short(load(row, k, WIDE) * ONE))


def quantised(gram: np.ndarray) -> np.ndarray:
    table = aligned_zeros((*gram.shape[:-1], round_up(gram.shape[-1], STRIP) + SKEW), np.int16)
    for problem, out in zip(gram, table):
        _quantise(problem, out)
    return table


def new_scratch(tables: Tables, most: int) -> Scratch:
    dtype, width = tables.gram.dtype, tables.rough_gram.shape[1] - SKEW
    pitch = round_up(most, LINE // dtype.itemsize)
    return Scratch(
        np.zeros(IN_STEP, PROGRESS),
        aligned_zeros((IN_STEP, 2, pitch, pitch), dtype),
        aligned_zeros((IN_STEP, 2, pitch), dtype),
        aligned_zeros((IN_STEP, width), np.int16),
        np.zeros((IN_STEP, width), np.int32),
        aligned_zeros((3, pitch), dtype),
        aligned_zeros((width + pitch,), np.int16),
    )


@helper
def _parts(scratch: Scratch, slot: int, block: Block, codes: Codes) -> Parts:
    member, pitch, width = scratch.progress[slot].member, scratch.spare.shape[1], scratch.anchors.shape[1]
    x, factors = at(scratch.coefficients, 2 * slot * pitch), at(scratch.factors, 2 * slot * pitch * pitch)
    return Parts(
        block.members[member],
        at(block.correlations, member * block.correlations.shape[1]),
        at(codes.support, block.members[member] * codes.support.shape[1]),
        x,
        at(x, pitch),
        at(scratch.anchors, slot * width),
        at(scratch.listed, slot * width),
        Factor(factors, at(factors, pitch * pitch), pitch, at(scratch.spare, 2 * pitch)),
    )


@helper
def _anchor(gram: np.ndarray, parts: Parts, t: int, unit: float) -> None:
    """Round the true correlations, in this unit."""
    copy_to(parts.x, t, parts.anchored)
    for k in range(0, gram.shape[1], lanes(parts.x, WIDE)):
        running = load(parts.start, k, WIDE)
        for u in range(t):
            running = multiply_add(-parts.x[u], load(at(gram, parts.chosen[u] * gram.shape[1]), k, WIDE), running)
        store(parts.anchors, k, to_short(running * unit))


@helper
def _weigh(parts: Parts, t: int, unit: float, weights: Pointer) -> float:
    """How the coefficients have changed since the anchor, as whole numbers. Returns the largest before rounding."""
    sizes = zeros(parts.x, LINE)
    for u in range(0, t, lanes(parts.x, LINE)):
        changes = multiply_add(-1.0, load(parts.x, u, LINE), load(parts.anchored, u, LINE)) * (2 * unit)
        store(weights, u, to_short(changes))
        sizes = larger(magnitude(changes), sizes)
    return largest(sizes)


@helper
def _screen(rough_gram: np.ndarray, parts: Parts, weights: Pointer, t: int, out: Pointer) -> int:
    """The magnitudes of the rough correlations. Returns the largest."""
    pitch, width, top = rough_gram.shape[1], rough_gram.shape[1] - SKEW, zeros(out, SPAN)
    first, hop = (width - STRIP, -STRIP) if t & 1 else (0, STRIP)  # to start on what is still in the cache
    for turn in range(width // STRIP):
        k = first + turn * hop
        running = load(parts.anchors, k, SPAN) + t // 2  # products are rounded down. Sums may wrap round on the way
        for u in range(t):
            running = running + high_product(load(at(rough_gram, parts.chosen[u] * pitch), k, SPAN), weights[u])
        store(out, k, magnitude(running))
        top = larger(top, magnitude(running))
    return largest(top)


@helper
def _shortlist(own: np.void, parts: Parts, t: int, tables: Tables, scratch: Scratch) -> int:
    """List the atoms that may be the best, and ask for what is needed of them. None, if rounding hides them all."""
    width, top, doubt, count = scratch.anchors.shape[1], 0, 0, 0
    rough, weights = at(scratch.rough, 0), at(scratch.rough, width)
    heaviest = _weigh(parts, t, own["unit"], weights)
    if t and heaviest < ONE - 1:
        top = _screen(tables.rough_gram, parts, weights, t, rough)
        doubt = 2 + int(t * (0.75 + heaviest / (2 * ONE)))  # a term's rounding: of product, weight and Gram matrix
    if top <= MIN_CLEARANCE * doubt:
        own["unit"], doubt = FULL / np.sqrt(own["error"]), 1
        _anchor(tables.gram, parts, t, own["unit"])
        top = _screen(tables.rough_gram, parts, weights, 0, rough)
    for k in range(0, width if top > MIN_CLEARANCE * doubt else 0, lanes(rough, BITS)):
        count = list_bits(at_least_bits(load(rough, k, BITS), top - 2 * doubt), k, parts.listed, count)
    for n in range(count):
        for u in range(t):
            prefetch_line(at(tables.gram, parts.listed[n] * tables.gram.shape[1]), parts.chosen[u])
    return count


@helper
def _extend(own: np.void, parts: Parts, t: int, tables: Tables, scratch: Scratch, min_pivot: float) -> bool:
    """Add the best of the listed atoms, and refit. Returns whether that was well conditioned."""
    _, start, chosen, x, _, _, listed, factor = parts
    overlaps, trial, best = at(scratch.spare, 0), at(scratch.spare, factor.pitch), x[0] - x[0]
    for n in range(own["n_listed"]):
        row, correlation = at(tables.gram, listed[n] * tables.gram.shape[1]), start[listed[n]]
        for u in range(t):
            keep_scalar()
            overlap = trial[u] = row[chosen[u]]
            correlation -= overlap * x[u]
        if abs(correlation) > abs(best):
            best, chosen[t], overlaps, trial = correlation, listed[n], trial, overlaps
    if best == 0 or append(factor, t, overlaps, np.float32(1), False, min_pivot):
        return False
    row = at(factor.by_direction, t * factor.pitch)
    step = best * row[t]
    for u in range(0, t + 1, lanes(x, LINE)):
        store(x, u, multiply_add(step, load(row, u, LINE), load(x, u, LINE)))
    own["error"] -= np.float64(step) ** 2
    return inner(row, row, t + 1) < tables.max_growth


@kernel
def pursue(signals: np.ndarray, tables: Tables, scratch: Scratch, limits: Limits, block: Block, codes: Codes) -> None:
    """A signal that needs the plain pursuit gets the count -1."""
    upcoming = 0
    while upcoming < len(signals):
        size, upcoming = fill_block(block, upcoming, signals, tables.panels, limits, codes)
        for first in range(0, size, IN_STEP):
            n_slots = n_going = min(IN_STEP, size - first)
            for slot in range(n_slots):
                own = scratch.progress[slot]
                own.member, own.error = first + slot, codes.energy[block.members[first + slot]]
            t = 0  # atoms that each has after this turn
            while n_going:
                for slot in range(n_slots):
                    own = scratch.progress[slot]
                    if own.member < 0:
                        continue
                    parts = _parts(scratch, slot, block, codes)
                    sound = t == 0 or _extend(own, parts, t - 1, tables, scratch, limits.min_pivot)
                    if sound and t < limits.most and (own.error > limits.bound or limits.bound == 0):
                        if own.error > RESOLUTION * limits.min_correlation * codes.energy[parts.number]:
                            own.n_listed = _shortlist(own, parts, t, tables, scratch)
                            continue
                        sound = False
                    copy_to(parts.x, t, at(codes.values, parts.number * limits.most))
                    codes.counts[parts.number], codes.error[parts.number] = t if sound else -1, max(own.error, 0.0)
                    reset(parts.factor, t)
                    erase(parts.x, 2 * parts.factor.pitch)
                    own.member, n_going = -1, n_going - 1
                t += 1
