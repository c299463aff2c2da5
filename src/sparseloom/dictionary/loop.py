"""The method of optimal directions (Engan et al., 1999), for a stack of problems on either device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparseloom.core.devices import Array, array_module, on_gpu, to_host
from sparseloom.dictionary.moments import Moments, measure
from sparseloom.dictionary.renewal import renewed

PULL = 1e-6  # towards the old atoms, which keeps unused ones defined and none zero
SETTLING_PASSES = 4
RENEWAL_PERIOD = 3


@dataclass(frozen=True)
class Schedule:
    sparsity: int
    passes: int
    relaxation: float = 1.0  # above 1, atoms move past the least-squares update, and converge sooner
    bound: float = 0.0  # of the residual; keeps noise in the training signals out of the codes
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


def _solve(systems: Array, targets: Array) -> Array:
    """For one positive definite system on a GPU, Cholesky is several times as fast as the batched routine."""
    if on_gpu(systems) and len(systems) == 1:
        return import_module("cupyx.lapack").posv(systems[0], targets[0])[None]
    return array_module(systems).linalg.solve(systems, targets)


def update(atoms: Array, moments: Moments, schedule: Schedule, number: int) -> State:
    """The state after pass `number`, counted from 0, which measured these moments."""
    xp, left, (n_problems, n_atoms, _) = array_module(atoms), schedule.passes - 1 - number, atoms.shape
    systems = moments.gram.astype(np.float64, order="C")
    diagonals = systems.reshape(n_problems, -1)[:, :: n_atoms + 1]
    load = diagonals.copy()
    pull = load.sum(axis=1, keepdims=True) * (PULL / n_atoms) + 1e-100
    diagonals += pull
    new = _solve(systems, moments.cross + pull[..., None] * atoms)
    if left and schedule.relaxation != 1:
        new = new / xp.linalg.norm(new, axis=2, keepdims=True) + np.float64(1 / schedule.relaxation - 1) * atoms
    new = xp.divide(new, xp.linalg.norm(new, axis=2, keepdims=True), out=xp.empty(atoms.shape, atoms.dtype))
    if left and number % RENEWAL_PERIOD == 0:
        new = renewed(new, moments, load, weak_too=left >= SETTLING_PASSES)
    return State(new, load, moments.energy, moments.error)


def passes(
    shards: Callable[[int], Iterable[Array]], atoms: Array, schedule: Schedule, first: int = 0
) -> Iterator[State]:
    """Alternate coding and updating. `shards(number)` gives a pass its data, a part at a time."""
    for number in range(first, schedule.passes):
        moments = measure(shards(number), atoms, schedule.sparsity, schedule.bound, schedule.energy)
        state = update(atoms, moments, schedule, number)
        atoms = state.atoms
        yield state


def rehearse(shards: Iterable[Array], atoms: Array, schedule: Schedule) -> None:
    """A trial pass, so that kernels load before a clock starts. CuPy's depend on shapes, so it gets whole shards."""
    parts = [shard if on_gpu(shard) else shard[:, :64] for shard in islice(shards, 2)]
    to_host(next(passes(lambda number: parts, atoms, schedule)).atoms)


def learn(signals: Array, atoms: Array, schedule: Schedule) -> State:
    """All passes, at least one, over (problems, count, length) signals that fit in memory."""
    for state in passes(lambda number: [signals], atoms, schedule):
        last = state
    return last


def most_used_first(state: State) -> np.ndarray:
    """The atoms of a single problem."""
    return to_host(state.atoms[0])[np.argsort(-to_host(state.load[0]), kind="stable")]
