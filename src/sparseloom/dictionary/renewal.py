"""Give idle atoms new work by splitting overloaded ones.

MOD gets stuck with one atom between two true ones while another is unused, a duplicate, or fits only
noise. Moving the idle atom alone rarely helps, as the overloaded one stays in the middle. So both are
set either side of the overloaded atom, along one of the worst residuals.
"""

import numpy as np

from sparseloom.backend import Array, array_module
from sparseloom.dictionary.moments import Moments

# An atom's worth is the energy that only it can carry, as a share of the median atom's.
DEAD = 0.01
WEAK = 0.15
WEAK_AT_ONCE = 2
SPLIT_DISTANCE = 0.3


def unit(rows: Array) -> Array:
    xp = array_module(rows)
    return rows / xp.maximum(xp.sqrt((rows * rows).sum(axis=-1, keepdims=True)), 1e-300)


def renew(atoms: Array, moments: Moments, weak_too: bool) -> None:
    """Replace dead atoms of a float64 stack in place; with `weak_too`, also the least useful live ones."""
    xp, (n_problems, n_atoms, _) = array_module(atoms), atoms.shape
    count, problem = min(moments.misfits.shape[1], n_atoms // 2), xp.arange(n_problems)[:, None]
    load = moments.gram.diagonal(axis1=1, axis2=2)
    by_load = xp.argsort(-load, axis=1)
    rank = xp.argsort(by_load, axis=1).astype(np.int32)
    single = atoms.astype(np.float32)
    likeness = xp.square(single @ single.swapaxes(1, 2)) * (rank[:, None, :] < rank[:, :, None])
    worth = xp.where(rank < count, np.inf, load * (1 - likeness.max(axis=2)))
    idle, overloaded = xp.argsort(worth, axis=1)[:, :count], by_load[:, :count]
    share = xp.where(xp.arange(count) < WEAK_AT_ONCE * weak_too, WEAK, DEAD)
    misfits = moments.misfits[:, :count].astype(np.float64)
    improvable = (misfits * misfits).sum(axis=2) > 1e-15 * moments.energy[:, None]
    due = (worth[problem, idle] <= share * xp.sort(worth, axis=1)[:, (n_atoms - count) // 2, None]) & improvable
    centre, offset = atoms[problem, overloaded], SPLIT_DISTANCE * unit(misfits)
    atoms[problem, idle] = xp.where(due[..., None], unit(centre + offset), atoms[problem, idle])
    atoms[problem, overloaded] = xp.where(due[..., None], unit(centre - offset), centre)
