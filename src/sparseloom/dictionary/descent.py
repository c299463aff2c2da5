"""Passes over all signals: those of the standard method, and those that refine a merged dictionary."""

from collections.abc import Iterator
from itertools import accumulate, islice, pairwise

from sparseloom.coding.coder import Objective
from sparseloom.core.devices import Array
from sparseloom.dictionary import defaults, loop
from sparseloom.dictionary.loop import Schedule, State
from sparseloom.dictionary.moments import Moments, measure
from sparseloom.dictionary.signals import Signals


class Descent:
    """Pass `n` cuts the signals into `cuts[n]` parts, and updates the atoms after each."""

    def __init__(
        self, signals: Signals, objective: Objective, update: str, cuts: list[int], relaxation: float = 1.0
    ) -> None:
        self.signals, self.objective, self.cuts = signals, objective, cuts
        self._updates_before = [0, *accumulate(cuts)]
        edges = ([part * len(signals) // parts for part in range(parts + 1)] for parts in cuts)
        self._parts = [range(*pair) for each in edges for pair in pairwise(each)]
        self._schedule = Schedule(signals.bounded(objective), len(self._parts), update, relaxation, signals.energy)

    @classmethod
    def standard(cls, signals: Signals, objective: Objective, update: str, passes: int) -> "Descent":
        return cls(signals, objective, update, [1] * passes)

    @classmethod
    def refining(cls, signals: Signals, n_atoms: int, objective: Objective, update: str, passes: int) -> "Descent":
        cuts = defaults.refining_cuts(len(signals), n_atoms, passes)
        return cls(signals, objective, update, cuts, defaults.RELAXATION)

    def updates(self, atoms: Array, first: int = 0, stop: int | None = None) -> Iterator[State]:
        """The state after each update of the passes from `first` up to `stop`. Nothing here waits for a GPU."""
        done, last = self._updates_before[first], self._updates_before[-1 if stop is None else stop]
        states = loop.passes(lambda number: self.signals.read(self._parts[number]), atoms, self._schedule, done)
        return islice(states, last - done)

    def measure(self, atoms: Array, share: range) -> Moments:
        """What these rows add to a pass that is not cut. At least one piece must start in them."""
        rows, schedule = self.signals.read(range(len(self.signals)), share), self._schedule
        return measure(rows, atoms, schedule.objective, schedule.energy)

    def update(self, atoms: Array, moments: Moments, number: int) -> State:
        """End MOD's pass `number`, given the sum of what `measure` found for all rows."""
        return loop.update(atoms, moments, self._schedule, self._updates_before[number])

    def rehearse(self, atoms: Array, share: range | None = None) -> None:
        """Load the kernels. All rows are offered, since a small part may have no sums to add up."""
        loop.rehearse(self.signals.read(range(len(self.signals)), share), atoms, self._schedule)
