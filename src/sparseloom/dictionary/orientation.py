"""Notice signals and atoms that are given as columns, as SPAMS takes them."""

import math
import warnings

import numpy as np

from sparseloom.core.errors import InputError, transposing

ODDLY_LONG = 50  # times the number of signals
LONG = 4096


def check_signals_are_rows(shape: tuple[int, ...], n_atoms: int, all_there_are: bool) -> None:
    """Too few signals for `n_atoms`, where the columns would be enough, are refused. Others may be meant as given."""
    count, length = shape
    found, oddly_long = f"X has {count} signals of length {length}", length > max(ODDLY_LONG * count, LONG)
    if count < n_atoms <= length and (oddly_long or (all_there_are and count > 1)):
        raise InputError(f"{found}, too few for {n_atoms} atoms. {transposing('X.T')}")
    if oddly_long:
        warnings.warn(f"{found}, which may be a mistake. {transposing('X.T')}", stacklevel=3)


def check_like_fitted(shape: tuple[int, ...], length: int) -> None:
    if len(shape) == 2 and shape[0] == length != shape[1]:
        raise InputError(f"X has {shape[1]} features, but {length} were fitted. {transposing('X.T')}")


def check_atoms_are_rows(atoms: np.ndarray, entries_a_pixel: int) -> None:
    """More columns than rows, each a square patch of unit norm, are no accident."""
    rows, columns = atoms.shape
    patches = 1 < rows < columns and math.isqrt(rows // entries_a_pixel) ** 2 * entries_a_pixel == rows
    if patches and np.allclose(np.hypot.reduce(atoms.astype(np.float64), axis=0), 1, rtol=0, atol=1e-3):
        raise InputError(f"atoms {atoms.shape} has columns of unit norm. {transposing('atoms.T')}")
