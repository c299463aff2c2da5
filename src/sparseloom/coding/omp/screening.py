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
STRIP, BITS = WIDE // 2, 128  # atoms in a wide vector; and the bytes of as many as an integer has bits
MIN_CLEARANCE = 32  # of the best correlation over its error; below it, too few atoms are ruled out
RESOLUTION = 1000  # times the rounding: a squared residual under this is known too vaguely to serve as a unit
SKEW = LINE // 2  # ends each row, so that rows spread over the cache's sets
MIN_SAVING = 32 * 1024  # bytes of a pass; with less, the plain pursuit is as fast
MAX_GROWTH = {4: 1e3, 8: 1e6}  # of a squared row of the factor; beyond it, substitution is more accurate


class Tables(NamedTuple):
    panels: np.ndarray
    gram: np.ndarray
    rough_gram: np.ndarray
    max_growth: float


class Scratch(NamedTuple):
    factor: np.ndarray
    by_place: np.ndarray
    rough: np.ndarray
    listed: np.ndarray


class Parts(NamedTuple):
    """Of the signal at hand."""

    start: Pointer  # its correlations
    chosen: Pointer
    x: Pointer
    anchored: Pointer  # the coefficients at some earlier step
    anchors: Pointer  # and the rough correlations then
    rough: Pointer  # the magnitudes of the present ones
    weights: Pointer
    listed: Pointer  # the atoms that are not ruled out
    spare: Pointer  # two rows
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
    rows = aligned_zeros((2, pitch, pitch), dtype), aligned_zeros((5, pitch), dtype)
    return Scratch(*rows, aligned_zeros((2 * width + pitch,), np.int16), np.zeros(width, np.int32))


@helper
def _parts(scratch: Scratch, start: Pointer, chosen: Pointer) -> Parts:
    pitch, width, x, anchors = (
        scratch.by_place.shape[1],
        len(scratch.listed),
        at(scratch.by_place, 0),
        at(scratch.rough, 0),
    )
    factor = Factor(at(scratch.factor, 0), at(scratch.factor, pitch * pitch), pitch, at(x, 4 * pitch))
    whole_numbers = anchors, at(anchors, width), at(anchors, 2 * width), at(scratch.listed, 0)
    return Parts(start, chosen, x, at(x, pitch), *whole_numbers, at(x, 2 * pitch), factor)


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
def _weigh(parts: Parts, t: int, unit: float) -> float:
    """How the coefficients have changed since the anchor, as whole numbers. Returns the largest before rounding."""
    sizes = zeros(parts.x, LINE)
    for u in range(0, t, lanes(parts.x, LINE)):
        changes = multiply_add(-1.0, load(parts.x, u, LINE), load(parts.anchored, u, LINE)) * (2 * unit)
        store(parts.weights, u, to_short(changes))
        sizes = larger(magnitude(changes), sizes)
    return largest(sizes)


@helper
def _screen(tables: Tables, parts: Parts, t: int) -> int:
    """Set the rough correlations, and return the largest."""
    rough_gram = tables.rough_gram
    pitch, width, top = rough_gram.shape[1], rough_gram.shape[1] - SKEW, zeros(parts.rough, WIDE)
    first, hop = (width - STRIP, -STRIP) if t & 1 else (0, STRIP)  # to start on what is still in the cache
    for turn in range(width // STRIP):
        k = first + turn * hop
        for line in range(k, k + STRIP if t else k, lanes(parts.x, LINE)):  # `_extend` will read it here and there
            prefetch_line(at(tables.gram, parts.chosen[t - 1] * tables.gram.shape[1]), line)
        running = load(parts.anchors, k, WIDE) + t // 2  # products are rounded down. Sums may wrap round on the way
        for u in range(t):
            running = running + high_product(load(at(rough_gram, parts.chosen[u] * pitch), k, WIDE), parts.weights[u])
        store(parts.rough, k, magnitude(running))
        top = larger(top, magnitude(running))
    return largest(top)


@helper
def _shortlist(tables: Tables, parts: Parts, t: int, unit: float, error: float) -> tuple[int, float]:
    """List the atoms that may be the best: none, if rounding hides them all. Returns their number, and the unit."""
    top, doubt, count, heaviest = 0, 0, 0, _weigh(parts, t, unit)
    if t and heaviest < ONE - 1:
        top = _screen(tables, parts, t)
        doubt = 2 + int(t * (0.75 + heaviest / (2 * ONE)))  # a term's rounding: of product, weight and Gram matrix
    if top <= MIN_CLEARANCE * doubt:
        unit, doubt = FULL / np.sqrt(error), 1
        _anchor(tables.gram, parts, t, unit)
        top = _screen(tables, parts, 0)
    for k in range(0, tables.gram.shape[1] if top > MIN_CLEARANCE * doubt else 0, lanes(parts.rough, BITS)):
        count = list_bits(at_least_bits(load(parts.rough, k, BITS), top - 2 * doubt), k, parts.listed, count)
    return count, unit


@helper
def _extend(tables: Tables, parts: Parts, t: int, n_listed: int, min_pivot: float) -> float:
    """Add the best of the listed atoms, and refit. Returns the energy explained, or 0 if that is ill-conditioned."""
    chosen, x, listed, factor = parts.chosen, parts.x, parts.listed, parts.factor
    overlaps, trial, best = parts.spare, at(parts.spare, factor.pitch), x[0] - x[0]
    for n in range(n_listed):
        column, correlation = at(tables.gram, listed[n]), parts.start[listed[n]]
        for u in range(t):
            keep_scalar()
            overlap = trial[u] = column[chosen[u] * tables.gram.shape[1]]
            correlation -= overlap * x[u]
        if abs(correlation) > abs(best):
            best, chosen[t], overlaps, trial = correlation, listed[n], trial, overlaps
    if best == 0 or append(factor, t, overlaps, np.float32(1), False, min_pivot):
        return 0.0
    row = at(factor.by_direction, t * factor.pitch)
    step = best * row[t]
    for u in range(0, t + 1, lanes(x, LINE)):
        store(x, u, multiply_add(step, load(row, u, LINE), load(x, u, LINE)))
    return np.float64(step) ** 2 if inner(row, row, t + 1) < tables.max_growth else 0.0


@kernel
def pursue(signals: np.ndarray, tables: Tables, scratch: Scratch, limits: Limits, block: Block, codes: Codes) -> None:
    """A signal that needs the plain pursuit gets the count -1."""
    upcoming = 0
    while upcoming < len(signals):
        size, upcoming = fill_block(block, upcoming, signals, tables.panels, limits, codes)
        for member in range(size):
            i, start = block.members[member], at(block.correlations, member * tables.gram.shape[1])
            parts = _parts(scratch, start, at(codes.support, i * limits.most))
            error, unit, t, codes.counts[i] = codes.energy[i], 0.0, 0, -1
            while error > RESOLUTION * limits.min_correlation * codes.energy[i]:
                n_listed, unit = _shortlist(tables, parts, t, unit, error)
                explained = _extend(tables, parts, t, n_listed, limits.min_pivot)
                error, t = error - explained, t + 1
                if not explained > 0:
                    break
                if t == limits.most or (error <= limits.bound and limits.bound > 0):
                    copy_to(parts.x, t, at(codes.values, i * limits.most))
                    codes.counts[i], codes.error[i] = t, max(error, 0.0)
                    break
            reset(parts.factor, t)
            erase(parts.x, 2 * parts.factor.pitch)
