"""Double-precision OMP for wide dictionaries, where the pass over all atoms is bound by the bytes that it reads.

Here that pass reads 16-bit integers and gives rough correlations, with a bound on their error. They only rule
atoms out: the choice among those left, and the coefficients, are in double precision.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.core.simd.products import padded_length
from sparseloom.core.simd.vectors import (
    WIDE,
    Pointer,
    aligned_zeros,
    at,
    at_least_bits,
    helper,
    interleave,
    lanes,
    largest,
    load,
    lowest_bit,
    magnitude,
    multiply_add,
    pair_products,
    prefetch,
    round_up,
    store,
    to_single,
    zeros,
)

MIN_ATOMS = 512  # with fewer, the plain pursuit is as fast
STRIP, STRIP_BYTES = WIDE // 4, WIDE // 2  # atoms in a wide vector of float32, and their size as int16
ONE = 32767
ROUNDING = 5 * 2.0**-24  # what single precision can add to the error in one update
MIN_CLEARANCE = 16  # of the best correlation over its error; below it, too few atoms are ruled out
MAX_GROWTH = 1e3  # of a row of the inverse Cholesky factor; beyond it, substitution is more accurate


class Screen(NamedTuple):
    """The Gram matrix in units of 1 / `ONE`, and one thread's scratch."""

    gram: np.ndarray
    rough: np.ndarray  # the correlations over the signal's norm
    peaks: np.ndarray  # their largest magnitude in each strip
    rows: np.ndarray  # of `gram` for the chosen atoms: strip by strip, in interleaved pairs
    changes: np.ndarray  # to the coefficients, as whole numbers
    applied: np.ndarray  # the coefficients that `rough` stands for
    factors: np.ndarray  # the inverse of the chosen atoms' Cholesky factor, and its transpose
    spare: np.ndarray


def quantised(gram: np.ndarray) -> np.ndarray:
    table = aligned_zeros((*gram.shape[:-1], round_up(gram.shape[-1], STRIP)), np.int16)
    np.rint(gram * ONE, out=table[..., : gram.shape[-1]], casting="unsafe")
    return table


def new_screen(gram: np.ndarray, most: int) -> Screen:
    width, pitch = gram.shape[1], padded_length(most, np.dtype(np.float64))
    return Screen(
        gram,
        rough=aligned_zeros((width,), np.float32),
        peaks=np.zeros(width // STRIP, np.float32),
        rows=aligned_zeros((width // STRIP, most + most % 2, STRIP), np.int16),
        changes=np.zeros(most + 1, np.int16),
        applied=np.zeros(most),
        factors=aligned_zeros((2, most, pitch), np.float64),
        spare=aligned_zeros((2, pitch), np.float64),
    )


@helper
def _start(screen: Screen, c: Pointer, count: int, unit: float) -> np.float32:
    rough, peaks, top = at(screen.rough, 0), at(screen.peaks, 0), np.float32(0)
    for k in range(count):
        rough[k] = c[k] * unit
    for strip in range(len(screen.peaks)):
        peaks[strip] = largest(magnitude(load(rough, strip * STRIP, WIDE)))
        top = max(top, peaks[strip])
    return top


@helper
def _best_atom(
    screen: Screen, cut: np.floating, gram: np.ndarray, c: Pointer, chosen: Pointer, x: Pointer, t: int
) -> tuple[int, float]:
    """Among the atoms whose rough correlation reaches `cut`; with its exact correlation."""
    width, j, best = len(screen.rough), 0, 0.0
    for strip in range(len(screen.peaks)):
        if at(screen.peaks, 0)[strip] >= cut:
            bits = at_least_bits(magnitude(load(at(screen.rough, 0), strip * STRIP, WIDE)), cut)
            while bits:
                k = strip * STRIP + lowest_bit(bits)
                prefetch(at(screen.gram, k * width), width - 2 * STRIP if t & 1 else 0)
                value, bits = c[k], bits & (bits - 1)
                for u in range(t):
                    value -= at(gram, k * gram.shape[1])[chosen[u]] * x[u]
                if abs(value) > abs(best):
                    j, best = k, value
    return j, best


@helper
def _times_matrix(weights: Pointer, count: int, matrix: Pointer, pitch: int, out: Pointer) -> None:
    """out[:count] = weights[:count] @ matrix[:count, :count]"""
    for column in range(0, count, lanes(out, WIDE)):
        running = zeros(out, WIDE)
        for u in range(count):
            running = multiply_add(weights[u], load(matrix, u * pitch + column, WIDE), running)
        store(out, column, running)


@helper
def _add_atom(screen: Screen, gram_row: Pointer, correlation: float, chosen: Pointer, x: Pointer, t: int) -> float:
    """Extend the factors and refit `x`. Returns the energy that this explains, or 0 if it is ill-conditioned."""
    _, most, pitch = screen.factors.shape
    inverse, transposed = at(screen.factors, 0), at(screen.factors, most * pitch)
    overlaps, along, row = at(screen.spare, 0), at(screen.spare, pitch), at(inverse, t * pitch)
    for u in range(t):
        overlaps[u] = gram_row[chosen[u]]
    _times_matrix(overlaps, t, transposed, pitch, along)
    _times_matrix(along, t, inverse, pitch, row)
    pivot, growth = 1.0, 1.0
    for u in range(t):
        pivot -= along[u] * along[u]
        growth += abs(row[u])
    if not pivot * MAX_GROWTH**2 > growth**2:
        return 0.0
    scale = 1 / np.sqrt(pivot)
    row[t], x[t], step = -1.0, 0.0, correlation * scale
    for u in range(t + 1):
        row[u] = transposed[u * pitch + t] = -row[u] * scale
        x[u] += step * row[u]
    return step * step


@helper
def _round_changes(screen: Screen, x: Pointer, t: int) -> tuple[float, float]:
    """The size of one unit of `changes`, and the most by which all rounding to integers can move a correlation.

    What one step's rounding leaves is carried into the next, so errors do not pile up.
    """
    changes, applied, peak, total = at(screen.changes, 0), at(screen.applied, 0), 0.0, 0.0
    applied[t], changes[t + 1] = 0.0, 0
    for u in range(t + 1):
        peak = max(peak, abs(x[u] - applied[u]))
    grain, per_grain = peak / ONE, ONE / peak
    for u in range(t + 1):
        whole = np.rint((x[u] - applied[u]) * per_grain)
        changes[u] = whole
        applied[u] += whole * grain
        total += abs(applied[u])
    return grain, 0.51 * ((t + 1) * grain + total / ONE)


@helper
def _update(screen: Screen, chosen: Pointer, t: int, factor: float) -> np.float32:
    """Add `factor` times `changes` times the chosen rows to the rough correlations, and return the largest."""
    width, rough, changes, top = len(screen.rough), at(screen.rough, 0), at(screen.changes, 0), np.float32(0)
    pair = t & ~1
    even, odd = at(screen.gram, chosen[pair] * width), at(screen.gram, chosen[t] * width)
    k, hop = (width - STRIP, -STRIP) if t & 1 else (0, STRIP)
    for _ in range(width // STRIP):
        rows = at(screen.rows, k * screen.rows.shape[1])
        prefetch(odd, k + 2 * hop)
        newest = interleave(load(even, k, STRIP_BYTES), load(odd, k, STRIP_BYTES))
        store(rows, pair * STRIP, newest)
        change = pair_products(newest, load(changes, pair, 4))
        for u in range(0, pair, 2):
            change = change + pair_products(load(rows, u * STRIP, WIDE), load(changes, u, 4))
        remaining = multiply_add(factor, to_single(change), load(rough, k, WIDE))
        store(rough, k, remaining)
        peak = at(screen.peaks, 0)[k // STRIP] = largest(magnitude(remaining))
        top, k = max(top, peak), k + hop
    return top


@helper
def pursue_screened(
    screen: Screen, gram: np.ndarray, c: Pointer, energy: float, bound: float, chosen: Pointer, x: Pointer
) -> tuple[int, float]:
    """Code the signal whose correlations are `c`. Returns the number of atoms and the squared residual.

    0 atoms means that it needs the plain pursuit. `c` is left as it was.
    """
    unit, error, doubt, t = 1 / np.sqrt(energy), energy, ROUNDING, 0
    top = _start(screen, c, gram.shape[1], unit)
    while top > MIN_CLEARANCE * doubt:
        j, correlation = _best_atom(screen, top - 2 * doubt, gram, c, chosen, x, t)
        chosen[t], explained = j, _add_atom(screen, at(gram, j * gram.shape[1]), correlation, chosen, x, t)
        if not explained > 0:
            break
        error -= explained
        if t + 1 == len(screen.applied) or (error <= bound and bound > 0):
            return t + 1, max(error, 0.0)
        grain, moved = _round_changes(screen, x, t)
        top, doubt = _update(screen, chosen, t, -grain * unit / ONE), moved * unit + (t + 2) * ROUNDING
        t += 1
    return 0, energy
