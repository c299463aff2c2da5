"""The method of optimal directions (Engan et al., 1999), for a stack of problems on either device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparseloom.backend import Array, array_module
from sparseloom.dictionary.moments import Moments, measure
from sparseloom.dictionary.renewal import renew, unit

PULL = 1e-6  # towards the old atoms, which keeps unused ones defined
SETTLING_PASSES = 4
WEAK_RENEWAL_PERIOD = 3


@dataclass(frozen=True)
class Schedule:
    sparsity: int
    passes: int
    relaxation: float = 1.0  # above 1, atoms move past the least-squares update, and converge sooner
    bound: float = 0.0  # of the residual; keeps noise in the training signals out of the codes


class State(NamedTuple):
    atoms: Array  # (problems, n_atoms, length)
    load: Array  # (problems, n_atoms): each atom's sum of squared coefficients in the last pass
    error_db: Array  # (problems,): of the last pass, before its update


def update(atoms: Array, moments: Moments, schedule: Schedule, number: int) -> State:
    """The state after pass `number`, counted from 0, which measured these moments."""
    xp, left = array_module(atoms), schedule.passes - 1 - number
    gram, old = moments.gram.astype(np.float64), atoms.astype(np.float64)
    load = gram.diagonal(axis1=1, axis2=2).copy()
    pull = PULL * load.mean(axis=1)[:, None, None] + 1e-100
    gram += pull * xp.eye(atoms.shape[1])
    target = moments.cross + pull * old
    # A single system goes to cuSOLVER, which is faster at this size than the batched routine.
    new = unit(xp.linalg.solve(gram, target) if len(gram) > 1 else xp.linalg.solve(gram[0], target[0])[None])
    if left and schedule.relaxation != 1:
        new = unit(old + schedule.relaxation * (new - old))
    if left:
        renew(new, moments, weak_too=left >= SETTLING_PASSES and number % WEAK_RENEWAL_PERIOD == 0)
    return State(xp.ascontiguousarray(new, dtype=atoms.dtype), load, moments.error_db())


def passes(
    shards: Callable[[int], Iterable[Array]], atoms: Array, schedule: Schedule, first: int = 0
) -> Iterator[State]:
    """Alternate coding and updating. `shards(number)` gives a pass its data, a part at a time."""
    for number in range(first, schedule.passes):
        state = update(atoms, measure(shards(number), atoms, schedule.sparsity, schedule.bound), schedule, number)
        atoms = state.atoms
        yield state


def learn(signals: Array, atoms: Array, schedule: Schedule) -> State:
    """All passes, at least one, over (problems, count, length) signals that fit in memory."""
    for state in passes(lambda number: [signals], atoms, schedule):
        last = state
    return last


def most_used_first(state: State) -> Array:
    """The atoms of a single problem."""
    return state.atoms[0][array_module(state.atoms).argsort(-state.load[0])]
