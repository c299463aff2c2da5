"""Batch-OMP as a Numba kernel.

Row t of `basis` holds every atom's component along the t-th orthonormal direction of the chosen atoms.
One pass over it makes the next row, updates all correlations and finds the largest. It is stored as
strips of one wide vector's atoms, so that this pass reads memory in order.
"""

import numpy as np

from sparseloom.coding.omp.screening import Screen, pursue_screened
from sparseloom.core.simd.products import BLOCK_ROWS, add_products, clear, copy_to
from sparseloom.core.simd.vectors import (
    NARROW,
    WIDE,
    Pointer,
    at,
    dot,
    equal_bits,
    helper,
    inverse_root,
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


@helper
def _energy(signal: Pointer, length: int) -> float:
    whole, squares = length - length % lanes(signal, NARROW), zeros(signal, NARROW)
    for d in range(0, whole, lanes(signal, NARROW)):
        squares = multiply_add(load(signal, d, NARROW), load(signal, d, NARROW), squares)
    energy = np.float64(dot(squares, 1.0))
    if not 1e-25 < energy < 1e35:  # the squares may have left single precision's range
        energy, whole = np.float64(0), 0
    for d in range(whole, length):
        energy += np.float64(signal[d]) ** 2
    return energy


@helper
def _list_entries(mask: Pointer, length: int, value: int, listed: Pointer) -> int:
    count = 0
    for d in range(length):
        listed[count] = d
        count += mask[d] == value
    return count


@helper
def _normalise(squares: Pointer, width: int, least: float, correlations: Pointer) -> float:
    """Turn the masked atoms' squared norms into scales, apply them, and return the largest."""
    top = squares[0] - squares[0]
    for k in range(0, width, lanes(squares, WIDE)):
        scales = inverse_root(load(squares, k, WIDE), least)
        store(squares, k, scales)
        store(correlations, k, load(correlations, k, WIDE) * scales)
        top = max(top, largest(scales))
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
    masks: np.ndarray,
    atoms: np.ndarray,
    panels: np.ndarray,
    gram: np.ndarray,
    columns: np.ndarray | None,
    square_panels: np.ndarray,
    screen: Screen | None,
    limits: tuple[float, float, float],
    work: np.ndarray,
    small: np.ndarray,
    indices: np.ndarray,
    support: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    energies: np.ndarray,
    errors: np.ndarray,
) -> None:
    """With masks, each signal has its own Gram matrix, whose rows are made from `columns` as needed.

    They are sums over the known entries or, if that is shorter, `gram` less a sum over the unknown ones.
    Numba compiles one version for each way in which `columns` and `screen` are None.
    """
    (n, length), most, width, masked = signals.shape, support.shape[1], work.shape[1], columns is not None
    bound, min_pivot, min_correlation = limits
    correlations, scales = at(work, 0), at(work, BLOCK_ROWS * width)
    basis = at(work, 2 * BLOCK_ROWS * width)
    block, weights = at(small, 0), at(small, BLOCK_ROWS * length)
    inverse, against = at(weights, length), at(weights, 2 * length)
    members, listed = at(indices, 0), at(indices, BLOCK_ROWS)
    wide, one, upcoming = lanes(basis, WIDE), signals.dtype.type(1), 0
    while upcoming < n:
        size = 0
        while upcoming < n and size < BLOCK_ROWS:  # signals within the bound cost no product
            energy = _energy(at(signals, upcoming * length), length)
            energies[upcoming], errors[upcoming], counts[upcoming] = energy, energy, 0
            if bound < energy < np.inf:
                copy_to(at(signals, upcoming * length), length, at(block, size * length))
                members[size] = upcoming
                size += 1
            upcoming += 1
        for dense in range(1 + masked):
            if dense:
                for member in range(size):
                    copy_to(at(masks, members[member] * length), length, at(block, member * length))
            out = scales if dense else correlations
            clear(out, size * width)
            add_products(block, size, length, length, at(square_panels if dense else panels, 0), width, out)
        for member in range(size):
            i, c, scale = members[member], at(correlations, member * width), at(scales, member * width)
            chosen, x, error, n_listed = at(support, i * most), at(values, i * most), energies[i], 0
            if screen is not None:
                counts[i], errors[i] = pursue_screened(screen, gram, c, error, bound, chosen, x)
                if counts[i]:
                    continue
            floor, from_gram = min_correlation * np.sqrt(error), True
            if masked:
                most_scaled = _normalise(scale, width, min_pivot**2, c)
                n_listed = _list_entries(at(masks, i * length), length, 0, listed)
                from_gram = 2 * n_listed < length and most_scaled < MOST_SCALED
                if not from_gram:
                    n_listed = _list_entries(at(masks, i * length), length, 1, listed)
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
                    if columns is not None:
                        if from_gram:
                            direction = load(row, k, WIDE)
                        entries = at(columns, k * length)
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
