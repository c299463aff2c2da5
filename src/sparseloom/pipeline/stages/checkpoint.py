"""How far a dictionary's passes have come, which can be saved and taken up again."""

import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sparseloom.core.devices import to_device, to_host
from sparseloom.core.progress import Progress
from sparseloom.dictionary.descent import Descent
from sparseloom.dictionary.loop import State, error_db, most_used_first
from sparseloom.dictionary.model import Dictionary
from sparseloom.io.modelfile import read_model, write_model
from sparseloom.pipeline.jobs.job import MODEL, Job
from sparseloom.pipeline.jobs.records import write_curve

CHECKPOINT, CHECKPOINT_SECONDS = "state.safetensors", 10


class Checkpoint:
    def __init__(self, state: State, history: list[dict[str, float]], seconds: float) -> None:
        self.state, self.history, self.seconds = state, history, seconds

    def advance(self, updates: Iterable[State], earlier_seconds: float = 0.0) -> None:
        """Make and time one pass's updates."""
        started, sums = time.perf_counter() - earlier_seconds, []
        for state in updates:
            self.state = state
            sums.append((state.energy, state.error))
        # Read after the last update, and before the clock, as this waits for a GPU.
        error = error_db(*np.sum([[to_host(each) for each in pair] for pair in sums], axis=0))
        self.seconds += time.perf_counter() - started
        self.history.append({"step": len(self.history) + 1, "time": time.time(), "error_db": float(error[0])})

    def next_pass(self, descent: Descent) -> None:
        self.advance(descent.updates(self.state.atoms, len(self.history), len(self.history) + 1))

    def save(self, path: Path) -> None:
        arrays = {name: to_host(array) for name, array in self.state._asdict().items()}
        write_model(path, arrays, kind="checkpoint", history=self.history, seconds=self.seconds)

    @classmethod
    def read(cls, path: Path, device: str) -> "Checkpoint":
        arrays, description = read_model(path)
        state = State(**{name: to_device(array, device) for name, array in arrays.items()})
        return cls(state, description["history"], description["seconds"])

    def finish(self, job: Job, descent: Descent, channels: int, depth: int) -> None:
        """Make the passes that remain, and write the model."""
        if len(self.history) < len(descent.cuts):
            descent.rehearse(self.state.atoms)
        progress, saved = Progress(job.rule, len(descent.cuts), len(self.history)), time.perf_counter()
        while len(self.history) < len(descent.cuts):
            self.next_pass(descent)
            progress.update(len(self.history), f"error {self.history[-1]['error_db']:.2f} dB")
            if time.perf_counter() - saved > CHECKPOINT_SECONDS:
                self.save(job.folder / CHECKPOINT)
                write_curve(job.folder, self.history)
                saved = time.perf_counter()
        write_curve(job.folder, self.history)
        Dictionary(most_used_first(self.state, descent.objective), channels, depth).save(job.folder / MODEL)
