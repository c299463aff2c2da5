"""Split-and-merge dictionary learning (Mukherjee and Seelamantula, Algorithm 1).

`split_and_merge` takes the steps in turn. The workflow takes the same steps, each in jobs of its own.
"""

from collections.abc import Iterator

import numpy as np

from sparseloom.core.devices import Array, array_module, free_gpu_bytes, on_gpu, to_host
from sparseloom.core.threads import parallel_map, thread_count
from sparseloom.dictionary.defaults import Recipe, merge_objective, objective_of
from sparseloom.dictionary.descent import Descent
from sparseloom.dictionary.loop import Schedule, State, error_db, learn
from sparseloom.dictionary.signals import Signals

TABLES = 8  # of n_atoms × (n_atoms + length) doubles, that a problem's update holds at once


def shards_at_once(shard: Array, n_atoms: int) -> int:
    """How many shards like this (count, length) one to hand to `learn_locally` together.

    On a GPU they take up to half of the free memory: for the signals, their correlations and codes, and the tables.
    """
    if not on_gpu(shard):
        return 4 * thread_count()
    count, length = shard.shape
    needed = count * (6 * length + n_atoms) * shard.itemsize + TABLES * 8 * n_atoms * (n_atoms + length)
    return max(free_gpu_bytes() // (2 * needed), 1)


def split(signals: Signals, n_shards: int, numbers: range, n_atoms: int) -> Iterator[tuple[range, Array]]:
    """Step 1: these shards, a few at a time, as their numbers and (shards, count, length) signals."""
    size = len(signals) // n_shards
    step = shards_at_once(signals.rows(0, size), n_atoms)
    for first in range(0, len(numbers), step):
        some = numbers[first : first + step]
        yield some, signals.rows(some.start * size, some.stop * size).reshape(len(some), size, -1)


def learn_locally(shards: Array, start: Array, schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
    """Step 2 for (n_shards, count, length) signals: each shard's atoms scaled by ‖X‖_F, and its error in dB.

    A GPU solves the shards as one stack, and a CPU gives each thread its own.
    """
    xp = array_module(shards)
    stacks = [shards] if on_gpu(shards) else [shard[None] for shard in shards]
    states = parallel_map(lambda stack: learn(stack, xp.repeat(start[None], len(stack), axis=0), schedule), stacks)
    scaled = [to_host(state.atoms) * np.sqrt(to_host(state.load).sum(axis=1))[:, None, None] for state in states]
    return np.concatenate(scaled, dtype=start.dtype), np.concatenate(
        [error_db(state.energy, state.error) for state in states]
    )


def merge(scaled_atoms: np.ndarray, start: Array, schedule: Schedule) -> State:
    """Step 3: learn the dictionary that codes all (n_shards, local atoms, length) scaled atoms."""
    return learn(array_module(start).asarray(scaled_atoms.reshape(1, -1, scaled_atoms.shape[2])), start[None], schedule)


def split_and_merge(signals: Signals, start: Array, recipe: Recipe) -> tuple[State, Descent]:
    """The merged dictionary, and the passes that refine it."""
    settings, update = recipe._asdict(), recipe.update
    schedule = Schedule(signals.bounded(objective_of(settings, "local_sparsity")), recipe.local_passes, update)
    stacks = split(signals, recipe.n_shards, range(recipe.n_shards), recipe.local_atoms)
    local = [learn_locally(stack, start[: recipe.local_atoms], schedule)[0] for _, stack in stacks]
    merged = merge(np.concatenate(local), start, Schedule(merge_objective(settings), recipe.merge_passes, update))
    return merged, Descent.refining(signals, recipe.n_atoms, objective_of(settings), update, recipe.refine_passes)
