"""The method of optimal directions (Engan et al., 1999): all atoms at once, by least squares."""

from importlib import import_module

import numpy as np

from sparseloom.core.devices import Array, array_module, on_gpu
from sparseloom.dictionary.moments import Moments


def _solve(systems: Array, targets: Array) -> Array:
    """For one positive definite system on a GPU, Cholesky is several times as fast as the batched routine."""
    if on_gpu(systems) and len(systems) == 1:
        return import_module("cupyx.lapack").posv(systems[0], targets[0])[None]
    return array_module(systems).linalg.solve(systems, targets)


def fitted(atoms: Array, moments: Moments, pull: Array, shrunk: bool) -> Array:
    """In double precision, and not yet normalised.

    Codes that a penalty has `shrunk` ask for longer atoms. The Lagrange multipliers of the unit norms cancel that;
    normalising alone would end at other atoms than the best.
    """
    systems, n_atoms = moments.gram.astype(np.float64, order="C"), atoms.shape[1]
    extra = pull
    if shrunk:
        extra = pull + array_module(atoms).maximum(((moments.cross - systems @ atoms) * atoms).sum(axis=2), 0)
    systems.reshape(len(atoms), -1)[:, :: n_atoms + 1] += extra
    return _solve(systems, moments.cross + pull[..., None] * atoms)
