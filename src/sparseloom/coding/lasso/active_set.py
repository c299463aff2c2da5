"""An active-set method as a Numba kernel (Osborne, Presnell and Turlach, 2000; Lawson and Hanson, 1974).

The atom whose correlation most exceeds its penalty joins, with that correlation's sign. The coefficients then move
to the optimum for their signs, and an atom that reaches zero on the way leaves. Correlations are computed afresh
from the coefficients each time, so rounding does not pile up. With no penalty and only positive signs, stopping
early makes this the non-negative pursuit.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.blocks import Block, fill_block, list_entries, scale_block
from sparseloom.coding.coder import FIRST_LEVEL, NEXT_LEVEL, PATIENCE, SETTLED, Codes, Limits
from sparseloom.coding.factor import Factor, append, erase, inner, remove, reset, solve
from sparseloom.coding.lasso.pricing import (
    Masked,
    Prices,
    excess_of,
    find_overlaps,
    price,
    scale_of,
    set_level,
    shortlist,
    square_of,
    take_best,
)
from sparseloom.core.simd.products import copy_to
from sparseloom.core.simd.vectors import (
    LINE,
    Pointer,
    aligned_zeros,
    at,
    helper,
    keep_scalar,
    kernel,
    lanes,
    larger,
    largest,
    load,
    multiply_add,
    round_up,
    store,
    zeros,
)

# The lasso's solution does not depend on the order, so several atoms may join after one pass over all.
PER_PASS = 8
SHORTLISTED = np.float32(0.35)  # of the largest excess


class Tables(NamedTuple):
    """One problem's atoms, in each layout that is needed."""

    rows: np.ndarray
    panels: np.ndarray
    gram: np.ndarray
    penalties: np.ndarray
    columns: np.ndarray  # these two only with masks
    square_panels: np.ndarray


class Scratch(NamedTuple):
    factor: np.ndarray
    by_place: np.ndarray
    by_atom: np.ndarray
    by_entry: np.ndarray
    chosen: np.ndarray
    known: np.ndarray
    listed: np.ndarray


class Active(NamedTuple):
    """By place in the active set."""

    chosen: Pointer
    x: Pointer
    signs: Pointer
    slopes: Pointer  # correlation less signed penalty, which is 0 at the optimum
    move: Pointer
    overlaps: Pointer  # with the atom that is to join


def new_scratch(tables: Tables, most: int) -> Scratch:
    """With room for one atom too many, which then pushes another out."""
    dtype, length = tables.rows.dtype, tables.rows.shape[1]
    pitch = round_up(most + 1, LINE // dtype.itemsize)
    shapes = (2, pitch, pitch), (6, pitch), (3, tables.gram.shape[1]), (2, length)
    return Scratch(
        *(aligned_zeros(shape, dtype) for shape in shapes),
        *(np.zeros(n, np.int32) for n in (pitch, length + 1, tables.gram.shape[1])),
    )


@helper
def _first_zero(active: Active, count: int) -> tuple[int, float]:
    """The place whose coefficient the move first takes to zero, and after what share of it; or -1 and 1."""
    x, signs, move, worst = active.x, active.signs, active.move, zeros(active.x, LINE)
    for u in range(0, count, lanes(x, LINE)):
        worst = larger((load(x, u, LINE) + load(move, u, LINE)) * load(signs, u, LINE) * -1.0, worst)
    place, share = -1, x[0] - x[0] + np.float32(1)
    if largest(worst) > 0:
        for u in range(count):
            keep_scalar()
            own = x[u] / -move[u] if (x[u] + move[u]) * signs[u] < 0 else np.float32(2)
            place, share = (u if own <= share else place), min(own, share)
    return place, share


@helper
def _descend(active: Active, factor: Factor, count: int, most: int) -> int:
    """Go to the optimum of those atoms that can keep their signs, and return how many they are.

    With more than `most`, none had to leave, and nothing has moved.
    """
    chosen, x, signs, slopes, move, _ = active
    while True:
        solve(factor, count, slopes, move)
        place, share = _first_zero(active, count)
        if place < 0 and count > most:
            return count
        for u in range(0, count, lanes(x, LINE)):
            store(x, u, multiply_add(share, load(move, u, LINE), load(x, u, LINE)))
            store(slopes, u, load(slopes, u, LINE) * (np.float32(1) - share))
        if place < 0:
            return count
        remove(factor, count, place, move)
        count -= 1
        chosen[place], x[place], signs[place], slopes[place] = chosen[count], x[count], signs[count], slopes[count]
        x[count] = signs[count] = slopes[count] = move[count] = 0


@helper
def _steepest(active: Active, count: int, prices: Prices, masked: Masked | None) -> float:
    """Set the slopes, and return the largest."""
    steepest = prices.mirror - prices.mirror
    for u in range(count):
        keep_scalar()
        atom = active.chosen[u]
        active.slopes[u] = prices.correlations[atom] - active.signs[u] * prices.penalties[atom]
        steepest = max(steepest, abs(active.slopes[u]) * scale_of(prices, masked, atom))
    return steepest


@helper
def _explained(active: Active, count: int, prices: Prices, start: Pointer) -> float:
    """The signal's energy less the residual's."""
    energy = 0.0
    for u in range(count):
        atom = active.chosen[u]
        energy += np.float64(active.x[u]) * (np.float64(start[atom]) + prices.correlations[atom])
    return energy


@helper
def _forget(active: Active, factor: Factor, count: int) -> None:
    reset(factor, count)
    for vector in (active.x, active.signs, active.slopes):
        erase(vector, count)


@helper
def _code(
    start: Pointer,
    energy: float,
    most: int,
    limits: Limits,
    prices: Prices,
    masked: Masked | None,
    active: Active,
    factor: Factor,
    listed: Pointer,
) -> tuple[int, float]:
    """The number of atoms and the squared residual, for the signal whose correlations are `start`; -1 to give up."""
    chosen, x, signs, slopes, _, overlaps = active
    one, greedy, rank = abs(prices.mirror), limits.most <= most, most if masked is None else min(most, masked.n_known)
    t, steps, norm, precision, error = 0, 0, np.sqrt(energy), limits.min_correlation, energy
    level = set_level(prices, norm * FIRST_LEVEL, 0.0, limits.least_penalty)
    while True:
        peak, steepest = price(prices, masked, start, chosen, x, t), _steepest(active, t, prices, masked)
        tolerance, steps = precision * (norm + inner(x, signs, t)), steps + 1
        if steps > PATIENCE * (most + 1):
            precision *= 2
        if tolerance > limits.coarsest:
            _forget(active, factor, t)
            return -1, energy
        grows = peak > tolerance and steepest <= max(tolerance, SETTLED * peak) and t < limits.most
        if limits.bound > 0 or not grows:
            error = energy - _explained(active, t, prices, start)
            grows &= error > limits.bound or limits.bound == 0
        if not grows:
            if steepest > tolerance:
                t = _descend(active, factor, t, most)
            elif level:
                level = set_level(prices, level * NEXT_LEVEL * (level > tolerance), level, limits.least_penalty)
            else:
                return t, max(error, 0.0)
            continue
        least = peak if greedy else peak * SHORTLISTED
        n_listed = shortlist(prices, least, listed)
        for turn in range(min(n_listed, 1 if greedy else PER_PASS)):
            j = take_best(prices, listed, n_listed - turn)
            repeated = find_overlaps(prices, masked, j, chosen, t, overlaps)
            own = start[j] - inner(overlaps, x, t) if turn else prices.correlations[j]
            if repeated or (turn and excess_of(prices, masked, j, own) < max(least, tolerance)):
                continue
            mixture = append(factor, t, overlaps, square_of(prices, masked, j), t == rank, limits.min_pivot)
            if mixture and limits.coarsest < np.inf:
                _forget(active, factor, t + 1)
                return -1, energy
            chosen[t], signs[t], room = j, np.copysign(one, own), t if mixture else most
            slopes[t] = own - signs[t] * prices.penalties[j]
            t = _descend(active, factor, t + 1, room)
            if mixture:
                reset(factor, room + 1)
                if t > room:  # its excess is too small to displace another, and so is rounding
                    t, signs[room], slopes[room] = room, 0, 0
                    precision = precision if turn else max(precision, 2 * peak / norm)
                for u in range(t):  # afresh: the rounding of one exchange would be magnified by the next
                    find_overlaps(prices, masked, chosen[u], chosen, u, overlaps)
                    append(factor, u, overlaps, square_of(prices, masked, chosen[u]), False, limits.min_pivot)
                break


@kernel
def descend(
    signals: np.ndarray,
    masks: np.ndarray | None,
    tables: Tables,
    nonnegative: bool,
    scratch: Scratch,
    limits: Limits,
    block: Block,
    codes: Codes,
) -> None:
    length, most, width, pitch = signals.shape[1], codes.values.shape[1], tables.gram.shape[1], scratch.factor.shape[1]
    rows, known, listed = at(scratch.by_place, 0), at(scratch.known, 0), at(scratch.listed, 0)
    factor = Factor(at(scratch.factor, 0), at(scratch.factor, pitch * pitch), pitch, at(rows, 5 * pitch))
    active = Active(
        at(scratch.chosen, 0), rows, at(rows, pitch), at(rows, 2 * pitch), at(rows, 3 * pitch), at(rows, 4 * pitch)
    )
    mirror, by_atom = signals.dtype.type(1 if nonnegative else -1), at(scratch.by_atom, 0)
    prices = Prices(
        width, at(tables.gram, 0), at(tables.penalties, 0), mirror, by_atom, at(by_atom, width), at(by_atom, 2 * width)
    )
    copy_to(prices.asked, width, prices.penalties)
    layouts, upcoming = (at(tables.rows, 0), tables.rows.shape[1], at(tables.columns, 0), at(scratch.by_entry, 0)), 0
    while upcoming < len(signals):
        size, upcoming = fill_block(block, upcoming, signals, tables.panels, limits, codes)
        if masks is not None:
            scale_block(block, size, masks, tables.square_panels, limits.min_pivot)
        for member in range(size):
            i, start = block.members[member], at(block.correlations, member * width)
            if masks is None:
                t, error = _code(start, codes.energy[i], most, limits, prices, None, active, factor, listed)
            else:
                n_known = list_entries(at(masks, i * length), length, 1, known)
                masked = Masked(known, n_known, at(block.scales, member * width), *layouts)
                t, error = _code(start, codes.energy[i], most, limits, prices, masked, active, factor, listed)
            codes.counts[i], codes.error[i] = t, error
            if t > 0:
                copy_to(active.chosen, t, at(codes.support, i * most))
                copy_to(active.x, t, at(codes.values, i * most))
                _forget(active, factor, t)
