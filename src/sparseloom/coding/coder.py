"""What the CPU and GPU coders have in common. Nothing here checks its input."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from sparseloom.core.devices import Array, array_module, to_host

USUALLY_ENOUGH = 12  # atoms, under a bound
PATIENCE = 50  # active-set steps an atom. Only rounding can make more, so then the tolerance grows
MIXING = 0.03  # how far the squared weights of a mixture of atoms raise the rounding in its distance from another
# A tiny penalty is approached from above, so that the chosen atoms stay well conditioned.
FIRST_LEVEL, NEXT_LEVEL = 3e-3, 0.2  # of the signal's norm, and of the level before
SETTLED = 1e-3  # of the largest excess: with steeper slopes, the coefficients are corrected before an atom joins
RESOLVED = 3e-4  # of the penalty: if single precision's tolerance is coarser, double precision takes over


class Objective(NamedTuple):
    """What a code is to achieve: a pursuit's limits, or else the lasso's penalty."""

    sparsity: int | None = None  # the most atoms
    bound: float = 0.0  # on the norm of the residual, within which no more atoms are added
    penalty: Any = None  # on the coefficients' magnitudes: a number, or one for each atom
    nonnegative: bool = False

    @property
    def plain_pursuit(self) -> bool:
        return self.penalty is None and not self.nonnegative


class Limits(NamedTuple):
    """Where a kernel stops."""

    most: int  # atoms. For the lasso it is one more than fit, since atoms may still be exchanged
    usual: int  # atoms, for choosing a kernel
    bound: float  # squared
    min_pivot: float
    min_correlation: float
    coarsest: float  # tolerance, past which the active-set method gives up; in double precision it never does
    least_penalty: float  # or infinity, not to approach it from above
    energy_range: tuple[float, float]


class Codes(NamedTuple):
    """Row i of problem b uses atoms `support[b, i, :counts[b, i]]`. The rest of a row is undefined."""

    support: Array  # (problems, signals, width) int32
    values: Array  # (problems, signals, width)
    counts: Array  # (problems, signals) int32
    energy: Array  # (problems, signals) float64: squared norm of the signal
    error: Array  # (problems, signals) float64: squared norm of the residual

    def overwrite(self, problem: int, rows: Array, others: "Codes") -> None:
        """With those of a single problem."""
        for whole, part in zip(self, others):
            with np.errstate(all="ignore"):  # the unused ends of rows hold anything
                whole[problem : problem + 1, rows] = part


class Survey(NamedTuple):
    """How well each problem's signals are coded."""

    energy: Array  # (problems,): the sums of those of `Codes`
    error: Array
    misfits: Array  # (problems, wanted, length): the largest residuals; of equal ones, the earlier signal's first
    misfit_errors: Array  # (problems, wanted)


class Coder(ABC):
    """Sparse coding for a stack of problems, each with its own unit-norm atoms: (problems, n_atoms, length).

    Signals are (problems, count, length), C-contiguous, and of the atoms' dtype.
    """

    chunk: int  # signals of one problem to give to one call

    def __init__(self, atoms: Array) -> None:
        self.atoms, self._doubled = atoms, dict[int, Coder]()
        self.n_problems, self.n_atoms, self.length = atoms.shape
        single = atoms.dtype.itemsize == 4
        # Below these, an atom lies in the span of those chosen, and a correlation is rounding error.
        self.min_pivot, self.min_correlation = (1e-5, 5e-7) if single else (1e-13, 1e-15)
        self.energy_range = (1e-50, 1e50) if single else (1e-200, 1e200)  # within it, no step overflows or underflows

    def width(self, sparsity: int | None) -> int:
        return min(self.n_atoms, self.length, sparsity or self.length)

    def limits(self, objective: Objective) -> Limits:
        lasso, single = objective.penalty is not None, self.atoms.dtype == np.float32
        least = float(self.penalties(objective).min() if lasso else np.finfo(self.atoms.dtype).max)
        resolution = (RESOLVED * least, np.inf) if single else (np.inf, least)
        rounding = self.min_pivot, self.min_correlation, *resolution, self.energy_range
        most = self.width(objective.sparsity) + lasso
        usual = min(most, USUALLY_ENOUGH) if objective.bound > 0 else most
        return Limits(most, usual, float(objective.bound) ** 2, *rounding)

    def penalties(self, objective: Objective) -> np.ndarray:
        """For each atom."""
        penalty = np.minimum(
            0.0 if objective.penalty is None else objective.penalty, float(np.finfo(self.atoms.dtype).max)
        )
        return np.full(self.n_atoms, penalty, self.atoms.dtype)

    def empty_codes(self, signals: Array, sparsity: int | None) -> Codes:
        xp, shape, most = array_module(signals), signals.shape[:2], self.width(sparsity)
        rows = xp.empty((*shape, most), np.int32), xp.empty((*shape, most), signals.dtype)
        return Codes(*rows, xp.empty(shape, np.int32), xp.empty(shape), xp.empty(shape))

    @abstractmethod
    def attempt(self, signals: Array, objective: Objective, mask: Array | None) -> Codes:
        """As `encode`. In single precision, the active-set method may give a signal up: its count is then -1."""

    def encode(self, signals: Array, objective: Objective, mask: Array | None = None) -> Codes:
        """`mask` is 1 at known entries and 0 elsewhere, where the signals must be 0 too."""
        codes = self.attempt(signals, objective, mask)
        if not objective.plain_pursuit and self.atoms.dtype == np.float32:
            given_up = codes.counts < 0
            for problem in np.flatnonzero(to_host(given_up.any(axis=1))).tolist():
                self.redo(
                    problem, array_module(signals).flatnonzero(given_up[problem]), signals, objective, mask, codes
                )
        return codes

    def redo(
        self, problem: int, rows: Array, signals: Array, objective: Objective, mask: Array | None, codes: Codes
    ) -> None:
        """Replace these rows of `codes` with those of double precision."""
        if problem not in self._doubled:
            atoms = self.atoms[problem : problem + 1].astype(np.float64)
            lengths = array_module(atoms).linalg.norm(atoms, axis=2, keepdims=True)
            self._doubled[problem] = type(self)(atoms / (lengths + (lengths == 0)))
        some, known = (
            None if each is None else each[problem, rows].astype(np.float64)[None] for each in (signals, mask)
        )
        codes.overwrite(problem, rows, self._doubled[problem].attempt(some, objective, known))

    @abstractmethod
    def out_of_range(self, signals: Array, codes: Codes) -> Array:
        """Which signals' codes are void: those that are not zero, and whose energy is not in `energy_range`."""

    @abstractmethod
    def decode(self, codes: Codes) -> Array:
        """The signals that the codes stand for."""

    @abstractmethod
    def moments(self, signals: Array, codes: Codes, energy: Array) -> tuple[Array, Array]:
        """XᵀX and XᵀY of each problem.

        `energy` is each problem's ‖Y‖², or that of all its parts. A GPU, which adds in any order, takes from it
        the grid on which its sums are exact.
        """

    @abstractmethod
    def survey(self, signals: Array, codes: Codes, wanted: int) -> Survey:
        """`wanted` is at most 32, and at most the signals of a problem."""

    @abstractmethod
    def entries(self, codes: Codes) -> tuple[Array, Array, Array]:
        """The values and atom indices in use, and where each row starts: the parts of a CSR matrix.

        The first two may have room to spare at their ends.
        """

    @staticmethod
    def row_starts(codes: Codes) -> Array:
        starts = array_module(codes.counts).zeros(codes.counts.size + 1, np.int32)
        codes.counts.ravel().cumsum(dtype=np.int32, out=starts[1:])
        return starts
