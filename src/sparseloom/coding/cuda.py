"""The coder for a GPU: the launches of its kernels, and the memory that they need."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparseloom.coding.coder import (
    FIRST_LEVEL,
    MIXING,
    NEXT_LEVEL,
    PATIENCE,
    SETTLED,
    USUALLY_ENOUGH,
    Coder,
    Codes,
    Limits,
    Objective,
    Survey,
)
from sparseloom.core.devices import Array, array_module

HERE = Path(__file__).parent
PURSUIT, ACTIVE_SET, WARP_TOOLS = HERE / "omp/pursuit.cu", HERE / "lasso/active_set.cu", HERE / "warp.cu"
SPARSE_PRODUCTS, DENSE_PRODUCT = HERE / "codes.cu", HERE / "correlations.cu"
REGISTER_BUDGET = 184  # of a thread's 255, for the basis and a row of its Cholesky factor
MOST_IN_REGISTERS = 32  # a lane for each chosen atom
FIRST_ROOM = 30  # atoms, in the active-set method's first launch: a small state lets more warps run
SHARED_BYTES = 48 * 1024  # what every GPU gives a block unasked
SPILL_BYTES = 2**28
CHUNK_BYTES = 2**28
BLOCK, TILE, SURVEYORS = 128, 128, 1024  # the last two as in the kernels
ACTIVE_SET_CONSTANTS = {
    "PATIENCE": PATIENCE,
    "MIXING": MIXING,
    "SETTLED": SETTLED,
    "FIRST_LEVEL": FIRST_LEVEL,
    "NEXT_LEVEL": NEXT_LEVEL,
}
_NULL = np.uint64(0)


class Team(NamedTuple):
    """The warps that hold one signal's state in their registers, and the most atoms that they pick."""

    warps: int
    most: int


NO_TEAM = Team(0, 0)


def team_for(n_atoms: int, most: int, itemsize: int, bounded: bool = False) -> Team:
    """Under a bound most signals stop early, so a team that picks only the first few atoms is of use too."""
    for picked in (most, *[min(most, USUALLY_ENOUGH)] * bounded):
        for warps in (1, 2, 4, 8):
            registers = picked * (-(-n_atoms // (32 * warps)) + 1) * itemsize // 4
            if picked <= MOST_IN_REGISTERS and registers <= REGISTER_BUDGET:
                return Team(warps, picked)
    return NO_TEAM


def compile_options(itemsize: int, **sizes: float) -> tuple[str, ...]:
    return f"-DREAL={'float' if itemsize == 4 else 'double'}", *(f"-D{name}={size}" for name, size in sizes.items())


def source_text(source: Path) -> str:
    parts = (WARP_TOOLS, source) if source in (PURSUIT, ACTIVE_SET) else (source,)
    return "".join(part.read_text("utf-8") for part in parts)


@cache
def load_kernel(source: Path, name: str, itemsize: int, **sizes: float) -> Any:
    import cupy

    return cupy.RawKernel(source_text(source), name, options=compile_options(itemsize, **sizes))


def _ints(*values: int) -> tuple[np.int32, ...]:
    return tuple(map(np.int32, values))


class CudaCoder(Coder):
    def __init__(self, atoms: Array) -> None:
        self._xp, self._itemsize = array_module(atoms), atoms.dtype.itemsize
        super().__init__(self._xp.ascontiguousarray(atoms))
        self.chunk = max(CHUNK_BYTES // (max(self.n_atoms, self.length) * self._itemsize), 1)

    @cached_property
    def _columns(self) -> Array:
        return self._xp.ascontiguousarray(self.atoms.swapaxes(1, 2))

    @cached_property
    def _gram(self) -> Array:
        return self._correlations(self.atoms)

    def _correlations(self, rows: Array) -> Array:
        out = self._xp.empty((*rows.shape[:2], self.n_atoms), rows.dtype)
        blocks = self.n_problems * -(-rows.shape[1] // TILE) * -(-self.n_atoms // TILE)
        arguments = rows, np.int32(rows.shape[1]), self.atoms, *_ints(self.n_atoms, self.length), out
        load_kernel(DENSE_PRODUCT, "correlate", self._itemsize)((blocks,), (256,), arguments)
        return out

    def _pursuit(self, name: str, team: Team = NO_TEAM) -> Any:
        return load_kernel(PURSUIT, name, self._itemsize, K=self.n_atoms, S=team.most, WARPS=team.warps)

    def attempt(self, signals: Array, objective: Objective, mask: Array | None) -> Codes:
        codes, limits = self.empty_codes(signals, objective.sparsity), self.limits(objective)
        n, most = codes.counts.size, codes.values.shape[2]
        problem = (
            *(signals, self._correlations(signals), self._gram, *_ints(n, signals.shape[1], self.length, most)),
            *map(np.float64, (limits.bound, limits.min_pivot, limits.min_correlation)),
            *codes,
        )
        if not objective.plain_pursuit:
            self._descend(problem, n, most, objective, limits, mask)
            return codes
        team = team_for(self.n_atoms, most, self._itemsize, limits.bound > 0) if mask is None else NO_TEAM
        if team.most:
            self._pursuit("in_registers", team)((n,), (32 * team.warps,), problem)
        if team.most < most:
            rest = *self._masking(mask), np.int32(team.most > 0)
            self._warp_a_signal(self._pursuit("in_memory"), n, (most + 2) * self.n_atoms, problem, rest)
        return codes

    def _masking(self, mask: Array | None) -> tuple[Any, ...]:
        """The mask, the reciprocal norms of the masked atoms, and the transposed atoms."""
        if mask is None:
            return _NULL, _NULL, _NULL
        xp, squares = self._xp, mask @ self._columns**2
        scales = (squares > self.min_pivot**2) / xp.sqrt(xp.maximum(squares, 1e-30))
        return mask, xp.ascontiguousarray(scales, dtype=mask.dtype), self._columns

    def _warp_a_signal(
        self, kernel: Any, n: int, numbers: int, problem: tuple[Any, ...], rest: tuple[Any, ...]
    ) -> None:
        """Each warp has a state of this many numbers, in shared memory if that is small enough."""
        state = numbers * self._itemsize
        if state <= SHARED_BYTES // 2:  # with more, too few warps share a multiprocessor
            blocks, spill, shared = min(n, 2**16), _NULL, state
        else:
            blocks = min(n, max(SPILL_BYTES // state, 1))
            spill, shared = self._xp.empty(blocks * state, np.uint8), 0
        kernel((blocks,), (32,), (*problem, spill, *rest), shared_mem=shared)

    def _descend(
        self, problem: tuple[Any, ...], n: int, most: int, objective: Objective, limits: Limits, mask: Array | None
    ) -> None:
        kernel = load_kernel(ACTIVE_SET, "active_set", self._itemsize, K=self.n_atoms, **ACTIVE_SET_CONSTANTS)
        tables = *self._masking(mask), self.atoms
        rule = self._xp.asarray(self.penalties(objective)), *_ints(objective.nonnegative, limits.most)
        resolution = tuple(map(np.float64, (limits.coarsest, limits.least_penalty, *limits.energy_range)))
        for leftovers, room in enumerate(sorted({min(FIRST_ROOM, most), most})):
            pitch = (room + 1) | 1  # odd, so that a warp reads a column from all banks of shared memory
            numbers = (pitch + 7) * pitch + self.n_atoms + self.length
            rest = *tables, *rule, *resolution, *_ints(room, pitch, leftovers)
            self._warp_a_signal(kernel, n, numbers, problem, rest)

    def _on_codes(self, name: str, threads: int, codes: Codes, *arguments: Any, block: int = BLOCK) -> None:
        kernel = load_kernel(SPARSE_PRODUCTS, name, self._itemsize)
        kernel((-(-threads // block),), (block,), (*codes[:3], np.int32(codes.values.shape[2]), *arguments))

    def out_of_range(self, signals: Array, codes: Codes) -> Array:
        out = self._xp.empty(codes.counts.shape, bool)
        arguments = signals, *_ints(out.size, self.length), codes.energy, *map(np.float64, self.energy_range), out
        load_kernel(SPARSE_PRODUCTS, "out_of_range", self._itemsize)((-(-out.size // BLOCK),), (BLOCK,), arguments)
        return out

    def decode(self, codes: Codes) -> Array:
        out = self._xp.empty((*codes.counts.shape, self.length), self.atoms.dtype)
        rows, sizes = _ints(codes.counts.size, out.shape[1]), _ints(self.n_atoms, self.length)
        self._on_codes("decode", out.size, codes, *rows, self.atoms, *sizes, out)
        return out

    def moments(self, signals: Array, codes: Codes, energy: Array) -> tuple[Array, Array]:
        sums = self._xp.zeros((self.n_problems, self.n_atoms, self.length + self.n_atoms))
        rows, sizes = _ints(codes.counts.size, signals.shape[1]), _ints(self.n_atoms, self.length)
        self._on_codes("add_moments", 32 * codes.counts.size, codes, *rows, signals, *sizes, energy, sums)
        half_gram = sums[..., self.length :]
        return half_gram + half_gram.swapaxes(1, 2), sums[..., : self.length]

    def survey(self, signals: Array, codes: Codes, wanted: int) -> Survey:
        xp, count = self._xp, self.n_problems
        misfits = xp.empty((count, wanted, self.length), signals.dtype), xp.empty((count, wanted))
        survey = Survey(xp.empty(count), xp.empty(count), *misfits)
        problem = codes.energy, codes.error, np.int32(signals.shape[1]), signals, self.atoms
        sizes = _ints(self.n_atoms, self.length, wanted)
        self._on_codes("survey", count * SURVEYORS, codes, *problem, *sizes, *survey, block=SURVEYORS)
        return survey

    def entries(self, codes: Codes) -> tuple[Array, Array, Array]:
        xp, starts = self._xp, self.row_starts(codes)  # their last is not read, as the host would have to wait for it
        values, support = xp.empty(codes.values.size, codes.values.dtype), xp.empty(codes.values.size, np.int32)
        self._on_codes("compact", codes.values.size, codes, np.int32(codes.counts.size), starts, support, values)
        return values, support, starts
