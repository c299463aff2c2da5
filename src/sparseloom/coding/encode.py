"""The checked entry point to sparse coding."""

import warnings
from importlib import import_module
from typing import Any

import numpy as np

from sparseloom.coding.coder import Coder, Codes, Objective
from sparseloom.coding.dispatch import coder_for
from sparseloom.core.devices import Array, array_module, choose_device, on_gpu, to_host
from sparseloom.core.errors import InputError, transposing
from sparseloom.core.numbers import atom_lengths, flag, non_negative, whole_number
from sparseloom.core.threads import parallel_map, serial_blas

# The kernels track the squared residual by subtraction from the signal's energy, so it is only known
# to about this share of that energy.
ERROR_RESOLUTION = {4: 2e-6, 8: 1e-13}
LARGEST_BOUND = 1e150  # above any signal that a coder takes, and its square is finite
USUAL_LENGTHS = 1e-9, 1e9  # of atoms that cannot take a code out of its type's range
EXPONENT_STEP = 32  # signals of extreme size are scaled in groups, each by one power of two


def _matrix(name: str, array: Any, xp: Any) -> Array:
    array = to_host(array) if xp is np else xp.asarray(array)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a 2-D array of real numbers, not {array.dtype} of shape {array.shape}")
    return array


def _check_lengths(signals: Array, atoms: Array) -> None:
    if signals.shape[1] != atoms.shape[1] or atoms.size == 0:
        fits = {
            "signals.T and atoms.T": signals.shape[0] == atoms.shape[0],
            "atoms.T": signals.shape[1] == atoms.shape[0],
            "signals.T": signals.shape[0] == atoms.shape[1],
        }
        advice = next((f". {transposing(names)}" for names, fit in fits.items() if fit and atoms.size), ", not 0")
        raise InputError(f"signals {signals.shape} and atoms {atoms.shape} must be rows of one length{advice}")


def _checked_objective(sparsity: Any, max_residual: Any, penalty: Any, nonnegative: Any, n_atoms: int) -> Objective:
    limited = sparsity is not None or max_residual is not None
    if penalty is None and not limited:
        raise InputError("give sparsity, max_residual or both; or else penalty")
    if penalty is not None and limited:
        raise InputError("penalty alone settles the lasso's codes: leave out sparsity and max_residual")
    return Objective(
        None if sparsity is None else whole_number("sparsity", sparsity, most=n_atoms, of="atoms"),
        0.0 if max_residual is None else non_negative("max_residual", max_residual),
        None if penalty is None else non_negative("penalty", penalty),
        flag("nonnegative", nonnegative),
    )


def _checked_mask(mask: Any, signals: Array) -> Array:
    xp = array_module(signals)
    mask = to_host(mask) if xp is np else xp.asarray(mask)
    if mask.shape not in (signals.shape, signals.shape[1:]):
        raise InputError(f"mask has shape {mask.shape}, but signals have {signals.shape}")
    if mask.dtype.kind not in "biuf":
        raise InputError(f"mask must hold booleans or real numbers, not {mask.dtype}")
    return xp.broadcast_to(mask, signals.shape)


def _unsure(codes: Codes, objective: Objective) -> Array:
    """Where single precision cannot tell that the bound is met."""
    near = codes.error + ERROR_RESOLUTION[4] * codes.energy > objective.bound**2
    return near & (codes.counts > 0) & (codes.counts != (objective.sparsity or -1))


class _Encoder:
    """One call's atoms and objective. Its signals and masks are (count, length), contiguous and of `dtype`."""

    def __init__(self, atoms: Array, dtype: np.dtype, objective: Objective, bounded: bool) -> None:
        self._xp, self._dtype, self._objective, self._bounded = array_module(atoms), dtype, objective, bounded
        self.sparse = import_module("cupyx.scipy.sparse" if on_gpu(atoms) else "scipy.sparse")
        self._host_lengths = lengths = atom_lengths(to_host(atoms))
        lengths[lengths == 0] = 1  # a zero atom stays zero
        self._usual_atoms = USUAL_LENGTHS[0] < lengths.min() and lengths.max() < USUAL_LENGTHS[1]
        self._lengths = self._xp.asarray(lengths) if np.abs(lengths - 1).max() > np.finfo(dtype).eps else None
        units = atoms if self._lengths is None else atoms / self._lengths[:, None]
        self.coder: Coder = coder_for(units.astype(dtype, copy=False)[None])

    def _objective_at(self, exponent: int) -> Objective:
        """For unit atoms, and signals that are divided by 2 to this power."""
        _, bound, penalty, _ = self._objective
        with np.errstate(all="ignore"):
            if penalty is not None:
                penalty = np.ldexp(penalty, -exponent) / (1 if self._lengths is None else self._host_lengths)
            return self._objective._replace(
                bound=min(float(np.ldexp(bound, -exponent)), LARGEST_BOUND), penalty=penalty
            )

    def _solve(self, signals: Array, known: Array | None, objective: Objective) -> Codes:
        signals, known = signals[None], None if known is None else known[None]
        codes = self.coder.encode(signals, objective, known)
        if self._dtype == np.float32 and objective.bound > 0:
            again = self._xp.flatnonzero(_unsure(codes, objective))
            if again.size:
                self.coder.redo(0, again, signals, objective, known, codes)
        return codes

    def _missed(self, codes: Codes, objective: Objective) -> Array:
        """How many signals stay above the bound with atoms to spare."""
        if not self._bounded:
            return 0
        slack = ERROR_RESOLUTION[8 if objective.bound else self._dtype.itemsize] * codes.energy
        return ((codes.error > objective.bound**2 + slack) & (codes.counts != (objective.sparsity or -1))).sum()

    def _solve_scaled(self, signals: Array, known: Array | None, rows: Array, codes: Codes) -> Array:
        """Code these rows again at an ordinary size, and return how many miss the bound. They leave no error."""
        xp, missed = self._xp, 0
        exponents = np.frexp(to_host(abs(signals[rows]).max(axis=1)))[1] // EXPONENT_STEP * EXPONENT_STEP
        for exponent in np.unique(exponents):
            group, objective = rows[xp.asarray(exponents == exponent)], self._objective_at(exponent)
            with np.errstate(all="ignore"):
                scaled = xp.ldexp(signals[group], -exponent)
                redone = self._solve(scaled, None if known is None else known[group], objective)
                codes.overwrite(0, group, redone._replace(values=xp.ldexp(redone.values, exponent), energy=0, error=0))
            missed += self._missed(redone, objective)
        return missed

    def _matrix_of(self, codes: Codes) -> Any:
        return self.sparse.csr_matrix(self.coder.entries(codes), shape=(codes.counts.size, self.coder.n_atoms))

    def _check_range(self, values: Array) -> None:
        largest = float(abs(values).max()) if values.size else 1.0
        vanished = not self._usual_atoms and largest < float(np.finfo(self._dtype).tiny)
        if vanished or not np.isfinite(largest):
            raise InputError(f"the codes are too {'small' if vanished else 'large'} for {self._dtype}: scale the atoms")

    def encode(self, signals: Array, known: Array | None, first: int) -> tuple[Any, Array]:
        """The codes of the signals from number `first` on, and how many miss the bound."""
        xp, objective = self._xp, self._objective_at(0)
        codes = self._solve(signals, known, objective)
        void = self.coder.out_of_range(signals[None], codes)[0]
        any_void = void.any()  # read last, so that a GPU need not wait for the host in between
        part = self._matrix_of(codes)
        if any_void := bool(any_void):
            if not (finite := xp.isfinite(signals).all(axis=1)).all():
                raise InputError(f"signal {first + int(xp.argmin(finite))} contains NaN or infinity")
            missed = self._solve_scaled(signals, known, xp.flatnonzero(void), codes)
            part = self._matrix_of(codes)
        if self._lengths is not None:
            with np.errstate(over="ignore"):
                part.data /= self._lengths[part.indices]
        if any_void or not self._usual_atoms:
            self._check_range(part.data)
        spare_room = on_gpu(signals) and 2 * part.nnz < codes.values.size
        others = self._missed(codes, objective)
        return part.copy() if spare_room else part, others + missed if any_void else others


def sparse_encode(
    signals: Array,
    atoms: Array,
    *,
    sparsity: int | None = None,
    max_residual: float | None = None,
    mask: Array | None = None,
    penalty: float | None = None,
    nonnegative: bool = False,
) -> Any:
    """Find sparse codes with  codes @ atoms ≈ signals,  by orthogonal matching pursuit or as the lasso's solution.

    signals: (n_signals, length). A CuPy array is coded on the GPU.
    atoms: (n_atoms, length), of any norm.
    sparsity: the most atoms that a signal may use.
    max_residual: a signal gets no more atoms once the norm of its residual is at most this.
    mask: (n_signals, length) or (length,), true where an entry is known. Other entries are ignored.
    penalty: in place of those two limits, minimise  ½‖signal − code @ atoms‖² + penalty · ‖code‖₁.
    nonnegative: allow no coefficient below zero.

    Returns a CSR matrix, (n_signals, n_atoms): float32 for float32 signals, otherwise float64.

    >>> sparse_encode([[3.0, -2.0, 0.5]], np.eye(3), penalty=1).toarray()
    array([[ 2., -1.,  0.]])
    """
    if on_gpu(signals):
        choose_device("cuda")  # stops if the card fails its self-test
    xp = array_module(signals)
    signals, atoms = _matrix("signals", signals, xp), _matrix("atoms", atoms, xp)
    _check_lengths(signals, atoms)
    objective = _checked_objective(sparsity, max_residual, penalty, nonnegative, len(atoms))
    mask = None if mask is None else _checked_mask(mask, signals)
    dtype: np.dtype[Any] = np.dtype(np.float32 if signals.dtype.kind == "f" and signals.itemsize <= 4 else np.float64)

    def encode_chunk(start: int) -> tuple[Any, Array]:
        rows = slice(start, start + encoder.coder.chunk)
        part, known = signals[rows], None
        if mask is not None:
            known = xp.ascontiguousarray(mask[rows] != 0, dtype=dtype)
            part = xp.where(known != 0, part, 0)
        return encoder.encode(xp.ascontiguousarray(part, dtype=dtype), known, start)

    with serial_blas():
        encoder = _Encoder(atoms, dtype, objective, max_residual is not None)
        if not len(signals):
            return encoder.sparse.csr_matrix((0, len(atoms)), dtype=dtype)
        starts = range(0, len(signals), encoder.coder.chunk)
        parts, misses = zip(*(map if on_gpu(signals) else parallel_map)(encode_chunk, starts))
    if unreachable := int(sum(misses)):
        signs = " with non-negative coefficients" if nonnegative else ""
        warnings.warn(
            f"{unreachable} signals stay above max_residual: the atoms do not span them{signs}",
            RuntimeWarning,
            stacklevel=2,
        )
    return parts[0] if len(parts) == 1 else encoder.sparse.vstack(parts, format="csr")
