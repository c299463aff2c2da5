"""The emulated card, and the record of what is sent to it."""

import os
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

MEMORY_VARIABLE = "CUPY_ON_CPU_MEMORY"


@dataclass
class Card:
    memory: int = int(os.environ.get(MEMORY_VARIABLE, 16 * 2**30))
    architecture: int = 900  # the `__CUDA_ARCH__` of raw kernels, read at each launch
    running: bool = True


class Event(NamedTuple):
    kind: str  # kernel, library, memset, copy, compile or synchronise
    name: str
    caller: str  # the innermost line of sparseloom


@dataclass(eq=False)
class Recording:
    events: list[Event] = field(default_factory=list)

    def counts(self):
        return Counter(event.kind for event in self.events)

    @property
    def launches(self):
        """Kernels, library calls, memsets and copies. A library call counts once, however many kernels it has."""
        return sum(event.kind not in ("compile", "synchronise") for event in self.events)


card = Card()
_recordings = []


@contextmanager
def recording(run=True):
    """Record what all threads send. With `run=False` nothing is computed, and the card's arrays all read as zero."""
    was_running, card.running = card.running, card.running and run
    _recordings.append(sent := Recording())
    try:
        yield sent
    finally:
        _recordings.remove(sent)
        card.running = was_running


def send(kind, name):
    """Note one piece of work, and tell whether to do it."""
    for each in _recordings:
        each.events.append(Event(kind, name, _caller()))
    return card.running


def _caller():
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("sparseloom."):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}:{frame.f_lineno}" if frame else ""
