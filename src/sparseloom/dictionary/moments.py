"""What one coding pass tells a dictionary update. Moments add up, so data can be measured in parts."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from sparseloom.backend import Array, array_module
from sparseloom.coding.coder import Coder, Codes
from sparseloom.coding.omp import coder_for, spread

MISFITS = 8


class Moments(NamedTuple):
    """For signals Y with codes X. The first axis runs over a stack of problems."""

    gram: Array  # XᵀX
    cross: Array  # XᵀY
    energy: Array  # ‖Y‖²
    error: Array  # ‖Y - X D‖²
    misfits: Array  # the largest residuals, (problems, up to MISFITS, length)

    def error_db(self) -> Array:
        """20 log10 of the relative residual."""
        xp = array_module(self.error)
        return 10 * xp.log10(xp.maximum(self.error / xp.maximum(self.energy, 1e-300), 1e-30))


def _rows(stack: Array, chosen: Array) -> Array:
    xp = array_module(stack)
    return xp.ascontiguousarray(stack[xp.arange(len(stack))[:, None], chosen])


def _add(total: Moments, part: Moments) -> Moments:
    xp = array_module(total.gram)
    sums = (xp.add(a, b, dtype=np.float64) for a, b in zip(total[:4], part[:4]))
    misfits = xp.concatenate([total.misfits, part.misfits], axis=1)
    order = xp.argsort(-xp.square(misfits, dtype=np.float64).sum(axis=2), axis=1)
    return Moments(*sums, _rows(misfits, order[:, :MISFITS]))  # type: ignore[call-arg]


def add_up(parts: Iterable[Moments]) -> Moments:
    return reduce(_add, parts)


def _measure_chunk(coder: Coder, signals: Array, sparsity: int, bound: float) -> Moments:
    signals = array_module(signals).ascontiguousarray(signals)
    codes = coder.encode(signals, sparsity, bound)
    # The worst signal of each of a few groups: on a GPU, far cheaper than sorting.
    xp, groups = array_module(signals), min(MISFITS, signals.shape[1])
    size = signals.shape[1] // groups
    worst = codes.error[:, : groups * size].reshape(-1, groups, size).argmax(axis=2) + xp.arange(groups) * size
    misfits = _rows(signals, worst) - coder.decode(Codes(*(_rows(field, worst) for field in codes)))
    return Moments(*coder.moments(signals, codes), codes.energy.sum(axis=1), codes.error.sum(axis=1), misfits)


def measure(shards: Iterable[Array], atoms: Array, sparsity: int, bound: float = 0.0) -> Moments:
    """Code shards of (problems, signals, length) over (problems, n_atoms, length) atoms, a few at a time."""
    coder = coder_for(atoms)

    def chunks() -> Iterable[Array]:
        for shard in shards:
            pieces = -(-shard.shape[1] // coder.chunk)
            size = -(-shard.shape[1] // pieces)
            yield from (shard[:, start : start + size] for start in range(0, shard.shape[1], size))

    return add_up(spread(coder, lambda chunk: _measure_chunk(coder, chunk, sparsity, bound), chunks()))
