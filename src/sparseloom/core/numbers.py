"""Users' numbers, made plain. Kernels check nothing, and arithmetic on a NumPy integer wraps around."""

import math
import operator
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from sparseloom.core.errors import InputError

LARGEST = 2**31 - 1  # kernels hold sizes in 32 bits


def whole_number(name: str, value: Any, least: int = 1, most: int = LARGEST, of: str = "") -> int:
    """`of` says what `most` counts."""
    with suppress(TypeError):
        if not isinstance(value, bool) and least <= (number := operator.index(value)) <= most:
            return number
    limit = f"the {most} {of}" if of else f"{most:,}"
    raise InputError(f"{name} must be a whole number from {least} to {limit}, not {value!r}")


def non_negative(name: str, value: Any) -> float:
    with suppress(OverflowError):
        if isinstance(value, Real) and 0 <= (number := float(value)) < math.inf:
            return number
    raise InputError(f"{name} must be a finite number, 0 or more, not {value!r}")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def atom_lengths(atoms: np.ndarray) -> np.ndarray:
    """The norms of the rows in double precision, even where their squares would leave its range."""
    lengths = np.sqrt(np.einsum("ij,ij->i", atoms, atoms, dtype=np.float64, casting="same_kind"))
    extreme = ~((lengths > 1e-100) & (lengths < 1e100))
    with np.errstate(over="ignore"):
        lengths[extreme] = np.hypot.reduce(atoms[extreme].astype(np.float64), axis=1, initial=0.0)
    if not np.isfinite(lengths).all():
        raise InputError("atoms contain NaN or infinity, or have an infinite norm")
    return lengths
