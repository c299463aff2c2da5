"""Batch-OMP on a GPU: cuBLAS for the products, and the kernels of `omp.cu` for the pursuit."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sparseloom.backend import Array, array_module
from sparseloom.coding.coder import Coder, Codes

SOURCE = Path(__file__).with_name("omp.cu")
REGISTER_BUDGET = 176  # of a thread's 255, for the correlations and the basis
SHARED_BYTES = 48 * 1024  # what every GPU gives a block unasked
SPILL_BYTES = 2**28
CHUNK_BYTES = 2**28
_NULL = np.uint64(0)


def atoms_in_registers(n_atoms: int, most: int, itemsize: int) -> int:
    """How many atoms the register kernel should pick at most; 0 if it is of no use."""
    fitting = min(REGISTER_BUDGET // (-(-n_atoms // 32) * itemsize // 4) - 2, 24 * 4 // itemsize)
    if most <= fitting:
        return most
    return min(fitting, 12) if fitting >= 4 else 0


def compile_options(n_atoms: int, in_registers: int, itemsize: int) -> tuple[str, ...]:
    return f"-DREAL={'float' if itemsize == 4 else 'double'}", f"-DK={n_atoms}", f"-DS={in_registers}"


@cache
def load_kernel(name: str, options: tuple[str, ...]) -> Any:
    import cupy

    return cupy.RawKernel(SOURCE.read_text(), name, options=options)


class CudaCoder(Coder):
    def __init__(self, atoms: Array) -> None:
        super().__init__(atoms)
        self._xp, self._itemsize = array_module(atoms), atoms.dtype.itemsize
        self.chunk = max(CHUNK_BYTES // (max(self.n_atoms, self.length) * self._itemsize), 1)
        self._columns = self._xp.ascontiguousarray(atoms.swapaxes(1, 2))
        self._gram = self._xp.ascontiguousarray(atoms @ self._columns)

    def _kernel(self, name: str, in_registers: int = 0) -> Any:
        return load_kernel(name, compile_options(self.n_atoms, in_registers, self._itemsize))

    def encode(self, signals: Array, sparsity: int | None, bound: float = 0.0, mask: Array | None = None) -> Codes:
        xp, shape, most = self._xp, signals.shape[:2], self.width(sparsity)
        n = shape[0] * shape[1]
        rows = xp.empty((*shape, most), np.int32), xp.empty((*shape, most), signals.dtype)
        energy = xp.square(signals, dtype=np.float64).sum(axis=2)
        codes = Codes(*rows, xp.full(shape, -1, np.int32), energy, xp.empty(shape, np.float64))
        problem = (
            *(xp.ascontiguousarray(signals @ self._columns), self._gram, energy),
            *(np.int64(n), np.int64(shape[1]), np.int32(most)),
            *map(np.float64, (float(bound) ** 2, self.min_pivot, self.min_correlation)),
            *(codes.support, codes.values, codes.counts, codes.error),
        )
        quick = atoms_in_registers(self.n_atoms, most, self._itemsize) if mask is None else 0
        if quick == most or (quick and bound > 0):  # under a bound, most signals stop early
            self._kernel("in_registers", quick)((-(-n // 4),), (128,), problem)
        if quick < most:
            self._finish(problem, n, most, mask)
        return codes

    def _finish(self, problem: tuple[Any, ...], n: int, most: int, mask: Array | None) -> None:
        xp, state = self._xp, (most + 2) * self.n_atoms * self._itemsize
        masks: tuple[Any, ...] = (_NULL, _NULL)
        if mask is not None:
            squares = mask @ self._columns**2
            scales = (squares > self.min_pivot**2) / xp.sqrt(xp.maximum(squares, 1e-30))
            masks = mask, xp.ascontiguousarray(scales, dtype=mask.dtype)
        if state <= SHARED_BYTES // 2:  # with more, too few warps share a multiprocessor
            blocks, spill, shared = min(n, 2**16), _NULL, state
        else:
            blocks = min(n, max(SPILL_BYTES // state, 1))
            spill, shared = xp.empty(blocks * state, np.uint8), 0
        arguments = (*problem, spill, *masks, self._columns, np.int32(self.length))
        self._kernel("in_memory")((blocks,), (32,), arguments, shared_mem=shared)

    def _dense(self, codes: Codes) -> Array:
        dense = self._xp.zeros((*codes.counts.shape, self.n_atoms), codes.values.dtype)
        arguments = (*codes[:3], np.int64(codes.counts.size), np.int32(codes.values.shape[2]), dense)
        self._kernel("densify")((-(-codes.values.size // 128),), (128,), arguments)
        return dense

    def decode(self, codes: Codes) -> Array:
        return self._dense(codes) @ self.atoms

    def moments(self, signals: Array, codes: Codes) -> tuple[Array, Array]:
        dense = self._dense(codes)
        return dense.swapaxes(1, 2) @ dense, dense.swapaxes(1, 2) @ signals

    def entries(self, codes: Codes) -> tuple[Array, Array]:
        used = self._xp.arange(codes.values.shape[2]) < codes.counts[..., None]
        return codes.values[used], codes.support[used]
