"""Give idle atoms new work by splitting overloaded ones.

MOD gets stuck with one atom between two true ones while another is unused, a duplicate, or fits only
noise. Moving the idle atom alone rarely helps, as the overloaded one stays in the middle. So both are
set either side of the overloaded atom, along one of the worst residuals.
"""

import numpy as np

from sparseloom.core.devices import Array, array_module, to_host
from sparseloom.dictionary.moments import Moments

# An atom's worth is the energy that only it can carry, as a share of the median atom's.
DEAD = 0.01
WEAK = 0.15
WEAK_AT_ONCE = 2
SPLIT_DISTANCE = 0.3


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300)


def _likeness(atoms: Array, load: Array, signed: bool) -> np.ndarray:
    """Each atom's largest squared cosine with one that carries more. Only `signed` codes can use its opposite."""
    cosines = atoms @ atoms.swapaxes(1, 2)
    cosines *= load[:, None, :] > load[:, :, None]
    return to_host(array_module(atoms).linalg.norm(cosines, np.inf, axis=2) if signed else cosines.max(axis=2)) ** 2


def renewed(atoms: Array, moments: Moments, load: Array, weak_too: bool, signed: bool) -> Array:
    """A stack with its dead atoms replaced; with `weak_too`, also the least useful live ones.

    The choice is small work and seldom finds anything, so the host makes it. Of equals, the earlier atom is taken.
    """
    n_problems, n_atoms, _ = atoms.shape
    count, problem = min(moments.misfits.shape[1], n_atoms // 2), np.arange(n_problems)[:, None]
    likeness, load = _likeness(atoms, load, signed), to_host(load)
    worth = load * (1 - likeness)
    overloaded = np.argsort(-load, axis=1, kind="stable")[:, :count]
    worth[problem, overloaded] = np.inf
    by_worth = np.argsort(worth, axis=1, kind="stable")
    idle, median = by_worth[:, :count], worth[problem, by_worth[:, (n_atoms - count) // 2, None]]
    due = worth[problem, idle] <= np.where(np.arange(count) < WEAK_AT_ONCE * weak_too, WEAK, DEAD) * median
    if not due.any():
        return atoms
    edited, misfits = to_host(atoms), to_host(moments.misfits)[:, :count].astype(np.float64)
    due &= (misfits * misfits).sum(axis=2) > 1e-15 * to_host(moments.energy)[:, None]
    problems = np.nonzero(due)[0]
    centre, offset = edited[problems, overloaded[due]], SPLIT_DISTANCE * unit(misfits[due])
    edited[problems, idle[due]], edited[problems, overloaded[due]] = unit(centre + offset), unit(centre - offset)
    return array_module(atoms).asarray(edited)
