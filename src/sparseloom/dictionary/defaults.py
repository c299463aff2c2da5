"""Settings of split-and-merge that follow from the problem."""

import math

from sparseloom.core.errors import InputError

STANDARD_PASSES = 100
LOCAL_PASSES = 5
MERGE_PASSES = 10
RELAXATION = 1.8  # at 2 it would no longer converge
SIGNALS_PER_UPDATE = 24  # for each atom, in the first refining pass


def split_sparsity(sparsity: int, local: int | None, merge: int | None) -> tuple[int, int]:
    """s₁ and s₂ with s₁·s₂ = s. A large s₁ gives the better dictionary."""
    if merge is None:
        smallest = next((factor for factor in range(2, math.isqrt(sparsity) + 1) if sparsity % factor == 0), 1)
        merge = smallest if local is None else max(sparsity // local, 1)
    local = local or max(sparsity // merge, 1)
    if local * merge != sparsity:
        raise InputError(f"local_sparsity ({local}) × merge_sparsity ({merge}) must equal sparsity ({sparsity})")
    return local, merge


def local_atom_count(n_atoms: int, length: int, n_shards: int, local_sparsity: int) -> int:
    """Half the final count; but still overcomplete, and enough in all for the merge to learn from."""
    return min(n_atoms, max(n_atoms // 2, 5 * length // 3, -(-2 * n_atoms // n_shards), local_sparsity))


def refining_passes(n_signals: int) -> int:
    """About 1.2 million signals coded in all."""
    return min(max(round(1.2e6 / n_signals), 2), 60)
