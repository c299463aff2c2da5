"""The coder for a CPU: tables for its two solvers, and kernels for what is done with their codes."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sparseloom.coding.blocks import Block, new_block
from sparseloom.coding.coder import Coder, Codes, Limits, Objective, Survey
from sparseloom.coding.lasso import active_set
from sparseloom.coding.omp import pursuit, screening
from sparseloom.core.simd.products import (
    TILE_ROWS,
    add_products,
    add_to_rows,
    as_panels,
    as_table,
    combine_rows,
    copy_to,
    padded_length,
)
from sparseloom.core.simd.vectors import WIDE, aligned_zeros, at, kernel
from sparseloom.core.threads import parallel_map

GRAM_ROWS = 44 * TILE_ROWS  # for one thread


@kernel
def _decode(support: np.ndarray, values: np.ndarray, counts: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    most, width = support.shape[1], table.shape[1]
    for i in range(len(counts)):
        combine_rows(at(support, i * most), at(values, i * most), counts[i], at(table, 0), width, at(out, i * width))


@kernel
def _add_moments(
    support: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    signals: np.ndarray,
    padded: np.ndarray,
    half_gram: np.ndarray,
    cross: np.ndarray,
) -> None:
    most, length = support.shape[1], signals.shape[1]
    for i in range(len(counts)):
        chosen, x = at(support, i * most), at(values, i * most)
        copy_to(at(signals, i * length), length, at(padded, 0))
        add_to_rows(chosen, x, counts[i], at(padded, 0), len(padded), at(cross, 0))
        for u in range(counts[i]):
            row, weight = at(half_gram, chosen[u] * len(half_gram)), x[u]
            row[chosen[u]] += np.float32(0.5) * weight * weight
            for v in range(u):
                row[chosen[v]] += weight * x[v]


@kernel
def _compact(rows: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    end = 0
    for i in range(len(counts)):
        for u in range(counts[i]):
            at(out, end)[u] = at(rows, i * rows.shape[1])[u]
        end += counts[i]


@kernel
def _add_gram(rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    add_products(at(rows, 0), len(rows), rows.shape[1], panels.shape[1], at(panels, 0), out.shape[1], at(out, 0))


def _gram_of(table: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """As a table too."""
    n_problems, n_atoms, _ = table.shape
    rows = np.pad(table, [(0, 0), (0, -n_atoms % TILE_ROWS), (0, 0)])
    gram = aligned_zeros((n_problems, rows.shape[1], padded_length(n_atoms, table.dtype)), table.dtype)
    parts = [(n, slice(first, first + GRAM_ROWS)) for n in range(n_problems) for first in range(0, n_atoms, GRAM_ROWS)]
    parallel_map(lambda part: _add_gram(rows[part], panels[part[0]], gram[part]), parts)
    return gram[:, :n_atoms]


def _largest_first(errors: np.ndarray, wanted: int) -> np.ndarray:
    candidates = np.flatnonzero(errors >= np.partition(errors, -wanted)[-wanted])
    return candidates[np.argsort(-errors[candidates], kind="stable")[:wanted]]


class _Work(NamedTuple):
    """The last arguments of every solver."""

    limits: Limits
    block: Block
    codes: Codes


class CpuCoder(Coder):
    def __init__(self, atoms: np.ndarray) -> None:
        super().__init__(np.ascontiguousarray(atoms))
        self.chunk = int(np.clip(2**19 / (self.n_atoms * self.length) ** 0.5, 256, 8192))
        self._panels, self._table = as_panels(atoms), as_table(atoms)
        self._gram = _gram_of(self._table, self._panels)

    @cached_property
    def _square_panels(self) -> np.ndarray:
        return as_panels(self.atoms**2)

    @cached_property
    def _strips(self) -> np.ndarray:
        return as_panels(self.atoms, WIDE)

    @cached_property
    def _columns(self) -> np.ndarray:
        return as_table(self.atoms.swapaxes(1, 2))

    @cached_property
    def _rough_gram(self) -> np.ndarray:
        return screening.quantised(self._gram)

    def _pursue(self, n: int, signals: np.ndarray, mask: np.ndarray | None, work: _Work) -> None:
        strips, squares = (self._panels,) * 2 if mask is None else (self._strips, self._square_panels)
        tables = pursuit.Tables(self.atoms[n], self._panels[n], self._gram[n], strips[n], squares[n])
        pursuit.pursue(signals, mask, tables, pursuit.new_scratch(tables, work.limits, mask is not None), *work)

    def _screen(self, n: int, signals: np.ndarray, mask: None, work: _Work) -> None:
        growth = screening.MAX_GROWTH[signals.itemsize]
        tables = screening.Tables(self._panels[n], self._gram[n], self._rough_gram[n], growth)
        screening.pursue(signals, tables, screening.new_scratch(tables, work.limits.most), *work)
        if len(rows := np.flatnonzero(work.codes.counts < 0)):
            again = Codes(*(field[rows] for field in work.codes))
            self._pursue(n, signals[rows], None, work._replace(codes=again))
            for whole, part in zip(work.codes, again):
                whole[rows] = part

    def _descend(self, objective: Objective, n: int, signals: np.ndarray, mask: np.ndarray | None, work: _Work) -> None:
        columns, squares = (self._gram, self._panels) if mask is None else (self._columns, self._square_panels)
        penalties = as_table(self.penalties(objective))
        tables = active_set.Tables(self._table[n], self._panels[n], self._gram[n], penalties, columns[n], squares[n])
        scratch = active_set.new_scratch(tables, self.width(objective.sparsity))
        active_set.descend(signals, mask, tables, objective.nonnegative, scratch, *work)

    def attempt(self, signals: np.ndarray, objective: Objective, mask: np.ndarray | None) -> Codes:
        codes, limits = self.empty_codes(signals, objective.sparsity), self.limits(objective)
        block = new_block(self.length, self._gram.shape[2], signals.dtype)
        solve: Callable[..., None] = partial(self._descend, objective)
        if objective.plain_pursuit:
            solve = self._screen if mask is None and screening.pays(self._gram, limits.usual) else self._pursue
        for n, fields in enumerate(zip(*codes)):
            solve(n, signals[n], None if mask is None else mask[n], _Work(limits, block, Codes(*fields)))
        return codes

    def out_of_range(self, signals: np.ndarray, codes: Codes) -> np.ndarray:
        outside = ~((codes.energy > self.energy_range[0]) & (codes.energy < self.energy_range[1]))
        outside[outside] = signals[outside].any(axis=1)
        return outside

    def decode(self, codes: Codes) -> np.ndarray:
        out = np.empty((*codes.counts.shape, self._table.shape[2]), self._table.dtype)
        for problem in zip(*codes[:3], self._table, out):
            _decode(*problem)
        return out[..., : self.length]

    def moments(self, signals: np.ndarray, codes: Codes, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        half_gram = np.zeros((self.n_problems, self.n_atoms, self.n_atoms), signals.dtype)
        cross = aligned_zeros(self._table.shape, signals.dtype)
        for *problem, gram_out, cross_out in zip(*codes[:3], signals, half_gram, cross):
            _add_moments(*problem, np.zeros_like(cross_out[0]), gram_out, cross_out)
        return half_gram + half_gram.swapaxes(1, 2), cross[..., : self.length]

    def survey(self, signals: np.ndarray, codes: Codes, wanted: int) -> Survey:
        rows = np.arange(self.n_problems)[:, None], np.array([_largest_first(each, wanted) for each in codes.error])
        worst = Codes(*(field[rows] for field in codes))
        return Survey(
            codes.energy.sum(axis=1), codes.error.sum(axis=1), signals[rows] - self.decode(worst), worst.error
        )

    def entries(self, codes: Codes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        counts, starts = codes.counts.ravel(), self.row_starts(codes)
        if starts[-1] == codes.values.size:
            return codes.values.ravel(), codes.support.ravel(), starts
        values, support = np.empty(starts[-1], codes.values.dtype), np.empty(starts[-1], np.int32)
        for rows, out in ((codes.values, values), (codes.support, support)):
            _compact(rows.reshape(len(counts), -1), counts, out)
        return values, support, starts
