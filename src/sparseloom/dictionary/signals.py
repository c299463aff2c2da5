"""The signals to learn from, in random order. The same rows are read alike from memory and from disk."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from sparseloom.coding.coder import Objective
from sparseloom.core.devices import Array

PIECE = 8192  # the most signals that are read together for a CPU


def pieces(rows: range, share: range | None = None) -> range:
    """Where each of about equal pieces starts; with `share`, only those that start in it.

    They depend on `rows` alone, and so does the rounding of a CPU's sums over them.
    """
    starts = rows[:: math.ceil(len(rows) / math.ceil(len(rows) / PIECE))]
    return starts if share is None else starts[bisect_left(starts, share.start) : bisect_left(starts, share.stop)]


@dataclass(frozen=True)
class Signals:
    table: Array  # (count, length); or anything with a length, whose slices are such arrays
    order: Array | None = None  # a random one, unless the table is in one already
    pieces_at_once: int = 1  # more for a GPU, which wants few launches
    bound: float = 0.0  # of the residual; keeps the signals' noise out of a pursuit's codes
    energy: Array | None = None  # as in a `Schedule`

    def __len__(self) -> int:
        return len(self.table)

    def bounded(self, objective: Objective) -> Objective:
        return objective._replace(bound=self.bound) if objective.penalty is None else objective

    def rows(self, start: int, stop: int) -> Array:
        return self.table[start:stop] if self.order is None else self.table[self.order[start:stop]]

    def read(self, rows: range, share: range | None = None) -> Iterator[Array]:
        """The `pieces`, as (1, count, length) arrays."""
        starts = pieces(rows, share)
        for start in starts[:: self.pieces_at_once]:
            stop = min(start + self.pieces_at_once * starts.step, starts[-1] + starts.step, rows.stop)
            # All rows together need no shuffling, which would copy them.
            yield (self.table[start:stop] if len(rows) == len(self) else self.rows(start, stop))[None]
