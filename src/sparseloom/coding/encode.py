"""The checked entry point to sparse coding."""

import math
import warnings
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np

from sparseloom.backend import Array, array_module, choose_device, on_gpu, to_host
from sparseloom.coding.coder import Coder, Codes
from sparseloom.coding.omp import coder_for, spread
from sparseloom.errors import InputError
from sparseloom.threads import serial_blas

# The kernels track the squared residual by subtraction from the signal's energy, so it is only known
# to about this share of that energy.
ERROR_RESOLUTION = {4: 2e-6, 8: 1e-13}


def _matrix(name: str, array: Any, xp: Any) -> Array:
    array = to_host(array) if xp is np else xp.asarray(array)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a 2-D array of real numbers, not {array.dtype} of shape {array.shape}")
    return array


def _check_limits(sparsity: Any, max_residual: Any, n_atoms: int) -> None:
    if sparsity is None and max_residual is None:
        raise InputError("give sparsity, max_residual or both")
    if sparsity is not None and not (isinstance(sparsity, Integral) and 1 <= int(sparsity) <= n_atoms):
        raise InputError(f"sparsity must be a whole number from 1 to the {n_atoms} atoms, not {sparsity!r}")
    if max_residual is not None and not (isinstance(max_residual, Real) and 0 <= float(max_residual) < math.inf):
        raise InputError(f"max_residual must be a finite number, 0 or more, not {max_residual!r}")


def _normalised(atoms: Array, dtype: np.dtype) -> tuple[Array, Array | None]:
    """The atoms at unit length, and the factor of each; None if they had that length. A zero atom stays zero."""
    given = to_host(atoms)
    lengths = np.sqrt(np.einsum("ij,ij->i", given, given, dtype=np.float64))
    if not np.isfinite(lengths).all():
        raise InputError("atoms contain NaN or infinity")
    if np.abs(lengths - 1).max() <= np.finfo(dtype).eps:
        return atoms, None
    factors = array_module(atoms).asarray(1 / np.where(lengths > 0, lengths, 1))
    return atoms * factors[:, None], factors


def _unsure(codes: Codes, bound: float) -> Array:
    """Where single precision cannot tell that the bound is met."""
    return (codes.error + ERROR_RESOLUTION[4] * codes.energy > bound**2) & (codes.counts > 0)


def sparse_encode(
    signals: Array,
    atoms: Array,
    *,
    sparsity: int | None = None,
    max_residual: float | None = None,
    mask: Array | None = None,
) -> Any:
    """Find sparse codes with  codes @ atoms ≈ signals,  by orthogonal matching pursuit.

    signals: (n_signals, length). A CuPy array is coded on the GPU.
    atoms: (n_atoms, length), of any norm.
    sparsity: the most atoms that a signal may use.
    max_residual: a signal gets no more atoms once the norm of its residual is at most this.
    mask: (n_signals, length) or (length,), true where an entry is known. Other entries are ignored.

    Returns a CSR matrix, (n_signals, n_atoms): float32 for float32 signals, otherwise float64.
    """
    if on_gpu(signals):
        choose_device("cuda")  # stops if the card fails its self-test
    xp = array_module(signals)
    signals, atoms = _matrix("signals", signals, xp), _matrix("atoms", atoms, xp)
    if signals.shape[1] != atoms.shape[1] or atoms.size == 0:
        raise InputError(f"signals {signals.shape} and atoms {atoms.shape} must be rows of one length, not 0")
    _check_limits(sparsity, max_residual, len(atoms))
    if mask is not None:
        mask = to_host(mask) if xp is np else xp.asarray(mask)
        if mask.shape not in (signals.shape, signals.shape[1:]):
            raise InputError(f"mask has shape {mask.shape}, but signals have {signals.shape}")
        mask = xp.broadcast_to(mask, signals.shape)
    dtype: np.dtype[Any] = np.dtype(np.float32 if signals.dtype.kind == "f" and signals.itemsize <= 4 else np.float64)
    (units, factors), bound = _normalised(atoms, dtype), float(max_residual or 0)
    sparse = import_module("cupyx.scipy.sparse" if on_gpu(signals) else "scipy.sparse")

    @cache
    def coder_in(precision: np.dtype) -> Coder:
        return coder_for(units.astype(precision, copy=False)[None])

    def pursue(rows: Any, precision: np.dtype) -> Codes:
        part, known = signals[rows], None
        if mask is not None:
            known = xp.ascontiguousarray(mask[rows] != 0, dtype=precision)[None]
            part = xp.where(known[0] != 0, part, 0)
        return coder_in(precision).encode(xp.ascontiguousarray(part, dtype=precision)[None], sparsity, bound, known)

    def encode_chunk(start: int) -> tuple[Any, Array]:
        codes = pursue(slice(start, start + coder.chunk), dtype)
        finite = xp.isfinite(codes.energy).all()  # read last, so that a GPU need not wait for the host in between
        if bound > 0 and dtype == np.float32:
            again = xp.flatnonzero(_unsure(codes, bound) & (codes.counts != (sparsity or -1)))
            if again.size:
                for whole, redone in zip(codes, pursue(start + again, np.dtype(np.float64))):
                    with np.errstate(all="ignore"):  # the unused ends of rows hold anything
                        whole[:, again] = redone
        part = sparse.csr_matrix(coder.entries(codes), shape=(codes.counts.size, len(atoms)))
        if not finite:
            row = start + int(xp.argmin(xp.isfinite(codes.energy[0])))
            raise InputError(f"signal {row} contains NaN or infinity")
        if factors is not None:
            part.data *= factors[part.indices]
        spare_room = on_gpu(signals) and 2 * part.nnz < codes.values.size
        return part.copy() if spare_room else part, missed(codes)

    def missed(codes: Codes) -> Array:
        if max_residual is None:
            return 0
        slack = ERROR_RESOLUTION[8 if bound else dtype.itemsize] * codes.energy
        return ((codes.error > bound**2 + slack) & (codes.counts != (sparsity or -1))).sum()

    if not len(signals):
        return sparse.csr_matrix((0, len(atoms)), dtype=dtype)
    with serial_blas():
        coder = coder_in(dtype)
        parts, misses = zip(*spread(coder, encode_chunk, range(0, len(signals), coder.chunk)))
    if unreachable := int(sum(misses)):
        warnings.warn(
            f"{unreachable} signals stay above max_residual: the atoms do not span them",
            RuntimeWarning,
            stacklevel=2,
        )
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
