"""What the CPU and GPU coders have in common. Nothing here checks its input."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from sparseloom.core.devices import Array, array_module


class Codes(NamedTuple):
    """Row i of problem b uses atoms `support[b, i, :counts[b, i]]`. The rest of a row is undefined."""

    support: Array  # (problems, signals, width) int32, in the order chosen
    values: Array  # (problems, signals, width)
    counts: Array  # (problems, signals) int32
    energy: Array  # (problems, signals) float64: squared norm of the signal
    error: Array  # (problems, signals) float64: squared norm of the residual


class Survey(NamedTuple):
    """How well each problem's signals are coded."""

    energy: Array  # (problems,): the sums of those of `Codes`
    error: Array
    misfits: Array  # (problems, wanted, length): the largest residuals; of equal ones, the earlier signal's first
    misfit_errors: Array  # (problems, wanted)


class Coder(ABC):
    """Batch-OMP for a stack of problems, each with its own unit-norm atoms: (problems, n_atoms, length).

    Signals are (problems, count, length), C-contiguous, and of the atoms' dtype.
    """

    chunk: int  # signals of one problem to give to one call

    def __init__(self, atoms: Array) -> None:
        self.atoms = atoms
        self.n_problems, self.n_atoms, self.length = atoms.shape
        single = atoms.dtype.itemsize == 4
        # Below these, an atom lies in the span of those chosen, and a correlation is rounding error.
        self.min_pivot, self.min_correlation = (1e-5, 5e-7) if single else (1e-13, 1e-15)
        self.energy_range = (1e-50, 1e50) if single else (1e-200, 1e200)  # within it, no step overflows or underflows

    def width(self, sparsity: int | None) -> int:
        return min(self.n_atoms, self.length, sparsity or self.length)

    @abstractmethod
    def encode(self, signals: Array, sparsity: int | None, bound: float = 0.0, mask: Array | None = None) -> Codes:
        """Add atoms until there are `sparsity`, or the norm of the residual is at most `bound`.

        `mask` is 1 at known entries and 0 elsewhere, where the signals must be 0 too.
        """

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
