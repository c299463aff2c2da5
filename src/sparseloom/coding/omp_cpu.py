"""Batch-OMP on a CPU, as Numba kernels.

Row t of `basis` holds every atom's component along the t-th orthonormal direction of the chosen atoms.
One pass over it makes the next row, updates all correlations and finds the largest. It is stored as
strips of one wide vector's atoms, so that this pass reads memory in order.
"""

import numpy as np

from sparseloom.coding.coder import Coder, Codes
from sparseloom.products import (
    BLOCK_ROWS,
    add_products,
    add_to_rows,
    as_panels,
    as_table,
    clear,
    combine_rows,
)
from sparseloom.simd import (
    NARROW,
    WIDE,
    Pointer,
    aligned_zeros,
    at,
    dot,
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


@helper
def _copy(source: Pointer, count: int, target: Pointer) -> None:
    whole = count - count % lanes(source, NARROW)
    for d in range(0, whole, lanes(source, NARROW)):
        store(target, d, load(source, d, NARROW))
    for d in range(whole, count):
        target[d] = source[d]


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
def _list_known(mask: Pointer, length: int, known: Pointer) -> int:
    count = 0
    for d in range(length):
        known[count] = d
        count += mask[d] != 0
    return count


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
def _pursue(
    signals: np.ndarray,
    masks: np.ndarray,
    atoms: np.ndarray,
    panels: np.ndarray,
    gram: np.ndarray,
    columns: np.ndarray,
    square_panels: np.ndarray,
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
    """With masks, each signal has its own Gram matrix, whose rows are made from `columns` as needed."""
    (n, length), most, width, masked = signals.shape, support.shape[1], work.shape[1], masks.size > 0
    bound, min_pivot, min_correlation = limits
    correlations, scales = at(work, 0), at(work, BLOCK_ROWS * width)
    own_row, basis = at(work, 2 * BLOCK_ROWS * width), at(work, (2 * BLOCK_ROWS + 1) * width)
    block, weights = at(small, 0), at(small, BLOCK_ROWS * length)
    inverse, against = at(weights, length), at(weights, 2 * length)
    members, known = at(indices, 0), at(indices, BLOCK_ROWS)
    wide, one, upcoming = lanes(basis, WIDE), signals.dtype.type(1), 0
    while upcoming < n:
        size = 0
        while upcoming < n and size < BLOCK_ROWS:  # signals within the bound cost no product
            energy = _energy(at(signals, upcoming * length), length)
            energies[upcoming], errors[upcoming], counts[upcoming] = energy, energy, 0
            if bound < energy < np.inf:
                _copy(at(signals, upcoming * length), length, at(block, size * length))
                members[size] = upcoming
                size += 1
            upcoming += 1
        for dense in range(1 + masked):
            if dense:
                for member in range(size):
                    _copy(at(masks, members[member] * length), length, at(block, member * length))
            out = scales if dense else correlations
            clear(out, size * width)
            add_products(block, size, length, length, at(square_panels if dense else panels, 0), width, out)
        for member in range(size):
            i, c, scale = members[member], at(correlations, member * width), at(scales, member * width)
            chosen, x, error, n_known = at(support, i * most), at(values, i * most), energies[i], 0
            floor = min_correlation * np.sqrt(error)
            if masked:
                n_known = _list_known(at(masks, i * length), length, known)
                for k in range(width):
                    scale[k] = (scale[k] > min_pivot**2) / np.sqrt(max(scale[k], one * np.float32(1e-30)))
                    c[k] *= scale[k]
            top, where, t = one - one, 0, 0
            for k in range(0, width, wide):
                peak = largest(magnitude(load(c, k, WIDE)))
                where, top = (k if peak > top else where), max(top, peak)
            while floor < top < np.inf:
                j = where + lowest_bit(equal_bits(magnitude(load(c, where, WIDE)), top))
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
                if masked:
                    for d in range(n_known):
                        weights[d] = at(atoms, j * length)[known[d]] * scale[j]
                    row = own_row
                    combine_rows(known, weights, n_known, at(columns, 0), width, row)
                    for k in range(0, width, wide):
                        store(row, k, load(row, k, WIDE) * load(scale, k, WIDE))
                top, where = one - one, 0
                # Back and forth, so that each pass starts on the strips that are still in the first-level cache.
                first, hop = (0, wide) if t & 1 else (width - wide, -wide)
                for turn in range(width // wide):
                    k = first + turn * hop
                    direction, strip = zeros(row, WIDE), at(basis, k * most)
                    prefetch(row, k + hop)
                    for u in range(t - 1):
                        direction = multiply_add(against[u], load(strip, u * wide, WIDE), direction)
                    direction = (direction + load(row, k, WIDE)) * inverse[t - 1]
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


@kernel
def _decode(support: np.ndarray, values: np.ndarray, counts: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    most, width = support.shape[1], table.shape[1]
    for i in range(len(counts)):
        combine_rows(at(support, i * most), at(values, i * most), counts[i], at(table, 0), width, at(out, i * width))


@kernel
def _add_moments(
    support: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    signals: np.ndarray,
    padded: np.ndarray,
    half_gram: np.ndarray,
    cross: np.ndarray,
) -> None:
    most, length = support.shape[1], signals.shape[1]
    for i in range(len(counts)):
        chosen, x = at(support, i * most), at(values, i * most)
        _copy(at(signals, i * length), length, at(padded, 0))
        add_to_rows(chosen, x, counts[i], at(padded, 0), len(padded), at(cross, 0))
        for u in range(counts[i]):
            row, weight = at(half_gram, chosen[u] * len(half_gram)), x[u]
            row[chosen[u]] += np.float32(0.5) * weight * weight
            for v in range(u):
                row[chosen[v]] += weight * x[v]


@kernel
def _compact(rows: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    end = 0
    for i in range(len(counts)):
        for u in range(counts[i]):
            at(out, end)[u] = at(rows, i * rows.shape[1])[u]
        end += counts[i]


class CpuCoder(Coder):
    def __init__(self, atoms: np.ndarray) -> None:
        super().__init__(np.ascontiguousarray(atoms))
        self.chunk = int(np.clip(2**26 // (self.n_atoms * self.length), 256, 8192))
        self._panels, self._table = as_panels(atoms), as_table(atoms)
        self._gram = as_table(np.stack([problem @ problem.T for problem in self.atoms]))
        self._for_masks: tuple[np.ndarray, np.ndarray] | None = None

    def encode(
        self, signals: np.ndarray, sparsity: int | None, bound: float = 0.0, mask: np.ndarray | None = None
    ) -> Codes:
        shape, dtype, most = signals.shape[:2], signals.dtype, self.width(sparsity)
        rows = np.empty((*shape, most), np.int32), np.empty((*shape, most), dtype)
        codes = Codes(*rows, np.empty(shape, np.int32), np.empty(shape), np.empty(shape))
        if mask is not None and self._for_masks is None:
            self._for_masks = as_table(self.atoms.swapaxes(1, 2)), as_panels(self.atoms**2)
        columns, square_panels = self._for_masks or (self._gram, self._panels)
        masks = signals[:, :0] if mask is None else mask
        scratch = (
            aligned_zeros((2 * BLOCK_ROWS + 1 + most, self._gram.shape[2]), dtype),
            aligned_zeros(((BLOCK_ROWS + 3) * self.length,), dtype),
            np.empty(BLOCK_ROWS + self.length + 1, np.int64),
        )
        limits = (float(bound) ** 2, self.min_pivot, self.min_correlation)
        stacks = signals, masks, self.atoms, self._panels, self._gram, columns, square_panels
        for problem, outputs in zip(zip(*stacks), zip(*codes)):
            _pursue(*problem, limits, *scratch, *outputs)
        return codes

    def decode(self, codes: Codes) -> np.ndarray:
        out = np.empty((*codes.counts.shape, self._table.shape[2]), self._table.dtype)
        for problem in zip(*codes[:3], self._table, out):
            _decode(*problem)
        return out[..., : self.length]

    def moments(self, signals: np.ndarray, codes: Codes) -> tuple[np.ndarray, np.ndarray]:
        half_gram = np.zeros((self.n_problems, self.n_atoms, self.n_atoms), signals.dtype)
        cross = aligned_zeros(self._table.shape, signals.dtype)
        for *problem, gram_out, cross_out in zip(*codes[:3], signals, half_gram, cross):
            _add_moments(*problem, np.zeros_like(cross_out[0]), gram_out, cross_out)
        return half_gram + half_gram.swapaxes(1, 2), cross[..., : self.length]

    def entries(self, codes: Codes) -> tuple[np.ndarray, np.ndarray]:
        counts, used = codes.counts.ravel(), int(codes.counts.sum())
        if used == codes.values.size:
            return codes.values.ravel(), codes.support.ravel()
        values, support = np.empty(used, codes.values.dtype), np.empty(used, np.int32)
        for rows, out in ((codes.values, values), (codes.support, support)):
            _compact(rows.reshape(len(counts), -1), counts, out)
        return values, support
