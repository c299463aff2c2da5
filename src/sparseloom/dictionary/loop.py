"""The one learning loop: code the signals, fit the atoms, renew idle ones. For a stack of problems on either device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparseloom.coding.coder import Objective
from sparseloom.core.devices import Array, array_module, on_gpu, to_host
from sparseloom.core.errors import InputError
from sparseloom.dictionary.moments import Moments, measure
from sparseloom.dictionary.renewal import renewed
from sparseloom.dictionary.updates import ksvd, mod

UPDATES = ("mod", "ksvd")
PULL = 1e-6  # towards the old atoms, which keeps unused ones defined and none zero
SETTLING_PASSES = 4
RENEWAL_PERIOD = 3


@dataclass(frozen=True)
class Schedule:
    objective: Objective
    passes: int
    update: str = "mod"
    relaxation: float = 1.0  # above 1, atoms move past the least-squares update, and converge sooner
    energy: Array | None = None  # see `measure`


class State(NamedTuple):
    """After a pass. But for the atoms, it describes that pass's codes, and so the atoms before their update."""

    atoms: Array  # (problems, n_atoms, length)
    load: Array = None  # (problems, n_atoms): each atom's sum of squared coefficients
    energy: Array = None  # (problems,)
    error: Array = None


def error_db(energy: Array, error: Array) -> np.ndarray:
    """20 log10 of the relative residual. Reading it waits for a GPU to finish."""
    return 10 * np.log10(np.maximum(to_host(error) / np.maximum(to_host(energy), 1e-300), 1e-30))


def update(
    atoms: Array, moments: Moments, schedule: Schedule, number: int, uses: ksvd.Uses | None = None, past: Array = None
) -> State:
    """The state after pass `number`, counted from 0, which measured these moments, and for K-SVD these `uses`.

    `past` is the load of signals that are no longer at hand. It holds the atoms back.
    """
    xp, left, objective = array_module(atoms), schedule.passes - 1 - number, schedule.objective
    load = moments.gram.diagonal(axis1=1, axis2=2).astype(np.float64)
    pull = xp.broadcast_to(load.sum(axis=1, keepdims=True) * (PULL / atoms.shape[1]) + 1e-100, load.shape)
    if past is not None:
        load, pull = load + past, pull + past
    if uses is None:
        new = mod.fitted(atoms, moments, pull, shrunk=bool(objective.penalty))
    else:
        new = ksvd.fitted(atoms, uses, pull, objective)
    if left and schedule.relaxation != 1:
        new = new / xp.linalg.norm(new, axis=2, keepdims=True) + np.float64(1 / schedule.relaxation - 1) * atoms
    new = xp.divide(new, xp.linalg.norm(new, axis=2, keepdims=True), out=xp.empty(atoms.shape, atoms.dtype))
    if left and number % RENEWAL_PERIOD == 0:
        new = renewed(new, moments, load, weak_too=left >= SETTLING_PASSES, signed=not objective.nonnegative)
    return State(new, load, moments.energy, moments.error)


def one_pass(shards: Iterable[Array], atoms: Array, schedule: Schedule, number: int, past: Array = None) -> State:
    problem = shards, atoms, schedule.objective, schedule.energy
    moments, uses = ksvd.measure(*problem) if schedule.update == "ksvd" else (measure(*problem), None)
    return update(atoms, moments, schedule, number, uses, past)


def passes(
    shards: Callable[[int], Iterable[Array]], atoms: Array, schedule: Schedule, first: int = 0
) -> Iterator[State]:
    """Alternate coding and updating. `shards(number)` gives a pass its data, a part at a time."""
    for number in range(first, schedule.passes):
        state = one_pass(shards(number), atoms, schedule, number)
        atoms = state.atoms
        yield state


def rehearse(shards: Iterable[Array], atoms: Array, schedule: Schedule) -> None:
    """A trial pass, so that kernels load before a clock starts. CuPy's depend on shapes, so it gets whole shards."""
    parts = [shard if on_gpu(shard) else shard[:, :64] for shard in islice(shards, 2)]
    to_host(one_pass(parts, atoms, schedule, 0).atoms)


def learn(signals: Array, atoms: Array, schedule: Schedule) -> State:
    """All passes, at least one, over (problems, count, length) signals that fit in memory."""
    for state in passes(lambda number: [signals], atoms, schedule):
        last = state
    return last


def most_used_first(state: State, objective: Objective) -> np.ndarray:
    """The atoms of a single problem, at the end of learning."""
    load = to_host(state.load[0])
    if objective.penalty and not load.any():
        raise InputError("the penalty leaves every code zero, so nothing was learned: lower it")
    return to_host(state.atoms[0])[np.argsort(-load, kind="stable")]
