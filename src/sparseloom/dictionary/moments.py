"""What one coding pass tells a dictionary update. Moments add up, so data can be measured in parts."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from sparseloom.coding.coder import Coder, Codes, Objective
from sparseloom.coding.dispatch import coder_for, spread
from sparseloom.core.devices import Array, array_module

MISFITS = 8
Result = TypeVar("Result")


class Moments(NamedTuple):
    """For signals Y with codes X: two products, then the fields of a `Survey`. The first axis runs over problems."""

    gram: Array  # XᵀX
    cross: Array  # XᵀY
    energy: Array  # ‖Y‖²
    error: Array  # ‖Y - X D‖²
    misfits: Array  # the largest residuals, (problems, up to MISFITS, length)
    misfit_errors: Array


def _add(total: Moments, part: Moments) -> Moments:
    xp = array_module(total.gram)
    sums = (xp.add(a, b, dtype=np.float64) for a, b in zip(total[:4], part[:4]))
    misfits, errors = (xp.concatenate(pair, axis=1) for pair in zip(total[4:], part[4:]))
    worst = xp.arange(len(errors))[:, None], xp.argsort(-errors, axis=1, kind="stable")[:, :MISFITS]
    return Moments(*sums, misfits[worst], errors[worst])  # type: ignore[call-arg]


def add_up(parts: Iterable[Moments]) -> Moments:
    return reduce(_add, parts)


def coded(
    coder: Coder, shards: Iterable[Array], objective: Objective, use: Callable[[Coder, Array, Codes], Result]
) -> Iterator[Result]:
    """Code shards of (problems, signals, length) a few at a time, and give what `use` makes of each part."""

    def chunks() -> Iterable[Array]:
        for shard in shards:
            pieces = -(-shard.shape[1] // coder.chunk)
            size = -(-shard.shape[1] // pieces)
            yield from (shard[:, start : start + size] for start in range(0, shard.shape[1], size))

    def code(chunk: Array) -> Result:
        signals = array_module(chunk).ascontiguousarray(chunk)
        return use(coder, signals, coder.encode(signals, objective))

    return spread(coder, code, chunks())


def moments_of(coder: Coder, signals: Array, codes: Codes, energy: Array | None) -> Moments:
    survey = coder.survey(signals, codes, min(MISFITS, signals.shape[1]))
    return Moments(*coder.moments(signals, codes, survey.energy if energy is None else energy), *survey)


def measure(shards: Iterable[Array], atoms: Array, objective: Objective, energy: Array | None = None) -> Moments:
    """Over (problems, n_atoms, length) atoms.

    Given each problem's whole `energy`, a GPU's result does not depend on how the signals are cut into shards.
    """
    return add_up(coded(coder_for(atoms), shards, objective, partial(moments_of, energy=energy)))
