"""Learning from batches that are each seen once. All that is kept of them is the load that they put on each atom."""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.coder import Objective
from sparseloom.core.devices import Array, array_module, to_host
from sparseloom.dictionary.defaults import SIGNALS_PER_UPDATE
from sparseloom.dictionary.loop import SETTLING_PASSES, Schedule, State, one_pass
from sparseloom.dictionary.signals import Signals

# How many earlier signals hold the atoms back: this share of those seen, and this many for each atom.
REMEMBERED_SHARE, REMEMBERED_PER_ATOM = 0.03, 3
PART_PER_ATOM = 4  # signals for one update, of a large batch


class History(NamedTuple):
    load: np.ndarray  # (1, n_atoms), for each signal
    seen: int
    scale: float  # what the signals were divided by

    def at_scale(self, scale: float) -> "History":
        return self._replace(load=self.load * min(self.scale / scale, 1e50) ** 2, scale=scale)


def absorb(
    signals: Signals, atoms: Array, history: History, objective: Objective, update: str
) -> tuple[list[State], History]:
    """The states after each update from this batch. A large one makes several."""
    load, seen, n_atoms, states = array_module(atoms).asarray(history.load), history.seen, atoms.shape[1], []
    parts, period = max(len(signals) // (PART_PER_ATOM * n_atoms), 1), SIGNALS_PER_UPDATE * n_atoms
    for part in range(parts):
        rows = range(part * len(signals) // parts, (part + 1) * len(signals) // parts)
        remembered = min(seen, REMEMBERED_SHARE * seen + REMEMBERED_PER_ATOM * n_atoms)
        renewing = (seen + len(rows)) // period > seen // period  # which takes passes to come
        schedule = Schedule(objective, 1 + renewing * SETTLING_PASSES, update)
        states.append(one_pass(signals.read(rows), atoms, schedule, 0, load * remembered))
        atoms, load, seen = states[-1].atoms, states[-1].load / (remembered + len(rows)), seen + len(rows)
    return states, History(to_host(load), seen, history.scale)
