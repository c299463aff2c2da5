"""Split-and-merge dictionary learning (Mukherjee and Seelamantula, Algorithm 1)."""

from sparseloom.backend import Array, array_module, on_gpu
from sparseloom.dictionary.mod import Schedule, State, learn
from sparseloom.threads import parallel_map, thread_count

STACK_BYTES = 2**30  # of dense codes on a GPU


def shards_at_once(shard: Array, n_atoms: int) -> int:
    """How many shards like this (count, length) one to hand to `learn_locally` together."""
    if on_gpu(shard):
        return max(STACK_BYTES // (len(shard) * max(n_atoms, shard.shape[1]) * shard.itemsize), 1)
    return 4 * thread_count()


def learn_locally(shards: Array, start: Array, schedule: Schedule) -> tuple[Array, Array]:
    """Step 2 for (n_shards, count, length) signals: each shard's atoms scaled by ‖X‖_F, and its error in dB.

    A GPU solves the shards as one stack, and a CPU gives each thread its own.
    """
    xp = array_module(shards)
    stacks = [shards] if on_gpu(shards) else [shard[None] for shard in shards]
    states = parallel_map(lambda stack: learn(stack, xp.repeat(start[None], len(stack), axis=0), schedule), stacks)
    atoms, load, error_db = (xp.concatenate(field) for field in zip(*states))
    return atoms * xp.sqrt(load.sum(axis=1)).astype(atoms.dtype)[:, None, None], error_db


def merge(scaled_atoms: Array, start: Array, schedule: Schedule) -> State:
    """Step 3: learn the dictionary that codes all (n_shards, local atoms, length) scaled atoms."""
    return learn(scaled_atoms.reshape(1, -1, scaled_atoms.shape[2]), start[None], schedule)
