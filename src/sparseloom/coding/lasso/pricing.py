"""Which atoms would lower the objective: those whose correlation with the residual exceeds their penalty."""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.blocks import list_bits
from sparseloom.coding.factor import erase, inner
from sparseloom.core.simd.products import combine_rows
from sparseloom.core.simd.vectors import (
    WIDE,
    Pointer,
    at,
    at_least_bits,
    helper,
    keep_scalar,
    lanes,
    larger,
    largest,
    load,
    multiply_add,
    store,
    zeros,
)


class Prices(NamedTuple):
    """By atom, in rows of `width`."""

    width: int
    gram: Pointer
    asked: Pointer  # the penalties at the end
    mirror: float  # -1 if a negative correlation counts as well, and otherwise 1
    penalties: Pointer
    correlations: Pointer  # with the residual
    excesses: Pointer


class Masked(NamedTuple):
    """A signal with unknown entries has its own Gram matrix, so products run over its known entries."""

    known: Pointer
    n_known: int
    scales: Pointer  # see `Block`
    atoms: Pointer  # in rows of `pitch`
    pitch: int
    columns: Pointer  # their transpose
    spare: Pointer  # two rows of `pitch`


@helper
def set_level(prices: Prices, level: float, current: float, least_penalty: float) -> float:
    """Raise all penalties to at least this level. Returns it, or 0 if that raises none."""
    level = level if level > least_penalty else 0.0
    if level != current:
        for k in range(0, prices.width, lanes(prices.asked, WIDE)):
            store(prices.penalties, k, larger(load(prices.asked, k, WIDE), level))
    return level


@helper
def scale_of(prices: Prices, masked: Masked | None, atom: int) -> float:
    return abs(prices.mirror) if masked is None else masked.scales[atom]


@helper
def square_of(prices: Prices, masked: Masked | None, atom: int) -> float:
    if masked is None:
        return prices.gram[atom * prices.width + atom]
    return np.float32(1) / (masked.scales[atom] * masked.scales[atom])


@helper
def excess_of(prices: Prices, masked: Masked | None, atom: int, correlation: float) -> float:
    return (max(correlation, correlation * prices.mirror) - prices.penalties[atom]) * scale_of(prices, masked, atom)


@helper
def price(prices: Prices, masked: Masked | None, start: Pointer, chosen: Pointer, x: Pointer, count: int) -> float:
    """Set every atom's correlation and excess, given `start`, those with the signal. Returns the largest excess."""
    width, table, rows, weights, top = prices.width, prices.gram, chosen, x, zeros(x, WIDE)
    if masked is not None and count:
        fit, table, rows, weights = masked.spare, masked.columns, masked.known, at(masked.spare, masked.pitch)
        combine_rows(chosen, x, count, masked.atoms, masked.pitch, fit)
        count = masked.n_known
        for d in range(count):
            weights[d] = fit[rows[d]]
    for k in range(0, width, lanes(x, WIDE)):
        running = load(start, k, WIDE)
        for u in range(count):
            running = multiply_add(-weights[u], load(table, rows[u] * width + k, WIDE), running)
        store(prices.correlations, k, running)
        excess = multiply_add(-1.0, load(prices.penalties, k, WIDE), larger(running, running * prices.mirror))
        if masked is not None:
            excess = excess * load(masked.scales, k, WIDE)
        store(prices.excesses, k, excess)
        top = larger(excess, top)
    return largest(top)


@helper
def shortlist(prices: Prices, least: float, listed: Pointer) -> int:
    count = 0
    for k in range(0, prices.width, lanes(prices.excesses, WIDE)):
        count = list_bits(at_least_bits(load(prices.excesses, k, WIDE), least), k, listed, count)
    return count


@helper
def take_best(prices: Prices, listed: Pointer, count: int) -> int:
    place, top = 0, prices.excesses[listed[0]]
    for n in range(1, count):
        keep_scalar()
        place, top = (n if prices.excesses[listed[n]] > top else place), max(top, prices.excesses[listed[n]])
    best, listed[place] = listed[place], listed[count - 1]
    return best


@helper
def find_overlaps(prices: Prices, masked: Masked | None, atom: int, chosen: Pointer, count: int, out: Pointer) -> bool:
    """Its products with the chosen atoms. Returns whether it is one of them."""
    repeated = False
    if masked is not None:
        erase(masked.spare, masked.pitch)
        for d in range(masked.n_known):
            masked.spare[masked.known[d]] = masked.atoms[atom * masked.pitch + masked.known[d]]
    for u in range(count):
        keep_scalar()
        repeated |= chosen[u] == atom
        if masked is None:
            out[u] = prices.gram[chosen[u] * prices.width + atom]  # from the rows that are in the cache
        else:
            out[u] = inner(masked.spare, at(masked.atoms, chosen[u] * masked.pitch), masked.pitch)
    return repeated
