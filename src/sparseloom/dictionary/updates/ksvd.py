"""K-SVD (Aharon, Elad and Bruckstein, 2006): one atom after another, each together with its coefficients.

One step of the power method stands for the singular value decomposition (Rubinstein, Zibulevsky and Elad, 2008).
Every atom needs the residuals that the one before has left, so those of all signals are held at once.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparseloom.coding.coder import Coder, Codes, Objective
from sparseloom.coding.cuda import load_kernel
from sparseloom.coding.dispatch import coder_for
from sparseloom.core.devices import Array, array_module, on_gpu
from sparseloom.core.simd.products import padded_length
from sparseloom.core.simd.vectors import WIDE, at, dot, kernel, lanes, load, multiply_add, prefetch, store, zeros
from sparseloom.dictionary.moments import Moments, add_up, coded, moments_of

SWEEP, WARPS = Path(__file__).with_name("ksvd.cu"), 32
AHEAD = 8  # residuals that are asked for before they are needed


class Uses(NamedTuple):
    """The codes by atom, counted through all problems. Atom k has the entries from `starts[k]` to the next start."""

    starts: Array
    rows: Array  # of `residuals`
    values: Array
    residuals: Array  # padded with zeros to whole wide vectors


def _padded(rows: Array) -> Array:
    table = array_module(rows).zeros((*rows.shape[:-1], padded_length(rows.shape[-1], rows.dtype)), rows.dtype)
    table[..., : rows.shape[-1]] = rows
    return table


def measure(shards: Iterable[Array], atoms: Array, objective: Objective, energy: Array | None) -> tuple[Moments, Uses]:
    """As `moments.measure`, and all that a sweep needs."""
    xp, coder, (n_problems, n_atoms, _) = array_module(atoms), coder_for(atoms), atoms.shape
    first_atoms = n_atoms * xp.arange(n_problems, dtype=np.min_scalar_type(n_problems * n_atoms))

    def examine(coder: Coder, signals: Array, codes: Codes) -> tuple[Moments, tuple[Array, ...]]:
        values, support, _ = coder.entries(codes)
        width = codes.values.shape[2]
        rows = xp.flatnonzero(xp.arange(width, dtype=np.int32) < codes.counts[..., None]) // width
        keys = support[: len(rows)].astype(first_atoms.dtype) + first_atoms[rows // signals.shape[1]]
        residuals = _padded((signals - coder.decode(codes)).reshape(codes.counts.size, -1))
        return moments_of(coder, signals, codes, energy), (keys, rows, values[: len(rows)], residuals)

    parts: list[tuple[Array, ...]] = []

    def keeping() -> Iterable[Moments]:
        count = 0
        for moments, (keys, rows, values, residuals) in coded(coder, shards, objective, examine):
            parts.append((keys, rows + count, values, residuals))
            count += len(residuals)
            yield moments

    moments = add_up(keeping())
    keys, rows, values, residuals = map(xp.concatenate, zip(*parts))
    order = xp.argsort(keys, kind="stable")
    starts = xp.searchsorted(keys[order], xp.arange(n_problems * n_atoms + 1, dtype=keys.dtype))
    return moments, Uses(starts, rows[order], values[order], residuals)


@kernel
def _sweep(uses: Uses, pull: np.ndarray, penalty: float, mirrored: bool, atoms: np.ndarray, new: np.ndarray) -> None:
    starts, rows, values, residuals = uses
    pitch, wide = atoms.shape[1], lanes(at(atoms, 0), WIDE)
    for k in range(len(atoms)):
        old, own, entries = at(atoms, k * pitch), at(new, k * pitch), range(starts[k], starts[k + 1])
        weight, square, cosine = pull[k], 0.0, 0.0
        for e in entries:
            weight += np.float64(values[e]) ** 2
        for d in range(0, pitch, wide):
            running = zeros(old, WIDE)
            for e in entries:
                prefetch(at(residuals, rows[min(e + AHEAD, len(rows) - 1)] * pitch), d)
                running = multiply_add(values[e], load(at(residuals, rows[e] * pitch), d, WIDE), running)
            store(own, d, running)
        for d in range(pitch):
            own[d] = old[d] + own[d] / weight
            square, cosine = square + np.float64(own[d]) ** 2, cosine + np.float64(own[d]) * old[d]
        for d in range(pitch):
            own[d] /= np.sqrt(square)
        cosine /= np.sqrt(square)
        for e in entries:
            residual, products = at(residuals, rows[e] * pitch), zeros(old, WIDE)
            for d in range(0, pitch, wide):
                products = multiply_add(load(residual, d, WIDE), load(own, d, WIDE), products)
            best = dot(products, 1.0) + values[e] * cosine
            value = max(best - penalty, 0.0) + min(best + penalty, 0.0) * mirrored
            for d in range(0, pitch, wide):
                restored = multiply_add(values[e], load(old, d, WIDE), load(residual, d, WIDE))
                store(residual, d, multiply_add(-value, load(own, d, WIDE), restored))


def fitted(atoms: Array, uses: Uses, pull: Array, objective: Objective) -> Array:
    """Of unit norm. The residuals in `uses` are overwritten."""
    xp, (n_problems, n_atoms, length) = array_module(atoms), atoms.shape
    old, pull = _padded(atoms.reshape(-1, length)), xp.ascontiguousarray(pull).ravel()
    new, penalty, mirrored = xp.empty_like(old), np.float64(objective.penalty or 0), not objective.nonnegative
    if on_gpu(atoms):
        sums = xp.empty((n_problems, WARPS, old.shape[1]))
        arguments = *uses, pull, penalty, *map(np.int32, (mirrored, n_atoms, old.shape[1])), old, new, sums
        load_kernel(SWEEP, "sweep", atoms.itemsize, WARPS=WARPS)((n_problems,), (32 * WARPS,), arguments)
    else:
        _sweep(uses, pull, penalty, mirrored, old, new)
    return new[:, :length].reshape(atoms.shape)
