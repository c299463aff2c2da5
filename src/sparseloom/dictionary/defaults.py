"""Settings of split-and-merge that follow from the problem."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sparseloom.coding.coder import Objective
from sparseloom.core.errors import InputError

STANDARD_PASSES = 100
LOCAL_PASSES = 5
MERGE_PASSES = 10
MERGE_SPARSITY = 2  # under a penalty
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


def refining_cuts(n_signals: int, n_atoms: int, passes: int) -> list[int]:
    """Into how many parts each pass is cut. Small parts move the atoms soonest, and large ones settle them."""
    most = max(n_signals // (SIGNALS_PER_UPDATE * n_atoms), 1)
    return [round(most ** (left / max(passes - 1, 1))) for left in reversed(range(passes))]


def objective_of(settings: Mapping[str, Any], sparsity: str = "sparsity") -> Objective:
    """`sparsity` names the setting that limits the codes, unless there is a penalty."""
    limit = settings[sparsity] if settings["penalty"] is None else None
    return Objective(limit, penalty=settings["penalty"], nonnegative=settings["nonnegative"])


def merge_objective(settings: Mapping[str, Any]) -> Objective:
    """Always a pursuit: the shards' atoms have another scale than the signals that a penalty is for."""
    return Objective(settings["merge_sparsity"], nonnegative=settings["nonnegative"])


class Recipe(NamedTuple):
    """The settings of split-and-merge, with none left open."""

    n_atoms: int
    sparsity: int | None  # this and `local_sparsity` are None under a penalty
    penalty: float | None
    nonnegative: bool
    update: str
    n_shards: int
    local_atoms: int
    local_sparsity: int | None
    local_passes: int
    merge_sparsity: int
    merge_passes: int
    refine_passes: int

    @classmethod
    def completed(cls, given: Mapping[str, Any], n_signals: int, length: int) -> "Recipe":
        """`given` has every field. Those that are None follow from the problem."""
        if given["penalty"] is None:
            s1, s2 = split_sparsity(given["sparsity"], given["local_sparsity"], given["merge_sparsity"])
            settled: dict[str, Any] = {"local_sparsity": s1, "merge_sparsity": s2}
        else:
            s1, s2 = 1, given["merge_sparsity"] or min(MERGE_SPARSITY, given["n_atoms"])
            settled = {"sparsity": None, "local_sparsity": None, "merge_sparsity": s2}
        derived = {
            "local_atoms": local_atom_count(given["n_atoms"], length, given["n_shards"], s1),
            "refine_passes": refining_passes(n_signals),
        }
        settled |= {name: value for name, value in derived.items() if given[name] is None}
        return cls(*({**given, **settled}[name] for name in cls._fields))
