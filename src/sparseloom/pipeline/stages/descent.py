"""Dictionary passes over all shards, which can be saved and taken up again."""

import time
from collections.abc import Iterable
from pathlib import Path

from sparseloom.core.devices import Array, to_device, to_host
from sparseloom.core.progress import Progress
from sparseloom.dictionary.mod import Schedule, State, error_db, most_used_first, passes, rehearse
from sparseloom.dictionary.model import Dictionary
from sparseloom.io.modelfile import read_model, write_model
from sparseloom.pipeline.data.shards import Shards
from sparseloom.pipeline.jobs.job import MODEL, Job
from sparseloom.pipeline.jobs.records import write_curve

CHECKPOINT_SECONDS = 10


class Descent:
    def __init__(self, state: State, history: list[dict[str, float]], seconds: float) -> None:
        self.state, self.history, self.seconds = state, history, seconds

    def advance(self, state: State, started: float) -> None:
        """Take the state of a pass that began at that reading of `perf_counter`."""
        error = float(error_db(state.energy, state.error)[0])  # first, as it waits for a GPU
        self.state, self.seconds = state, self.seconds + time.perf_counter() - started
        self.history.append({"step": len(self.history) + 1, "time": time.time(), "error_db": error})

    def save(self, path: Path) -> None:
        arrays = {name: to_host(array) for name, array in self.state._asdict().items()}
        write_model(path, arrays, kind="checkpoint", history=self.history, seconds=self.seconds)

    @classmethod
    def read(cls, path: Path, device: str) -> "Descent":
        arrays, description = read_model(path)
        state = State(**{name: to_device(array, device) for name, array in arrays.items()})
        return cls(state, description["history"], description["seconds"])

    def finish(self, job: Job, shards: Shards, schedule: Schedule, checkpoint: Path) -> None:
        """Make the passes that remain, and write the model."""
        resident = shards.resident()

        def data(number: int) -> Iterable[Array]:
            return resident or shards.stream(range(shards.count))

        if len(self.history) < schedule.passes:
            rehearse(data(0), self.state.atoms, schedule)
        progress = Progress(job.rule, schedule.passes, len(self.history))
        saved = started = time.perf_counter()
        for state in passes(data, self.state.atoms, schedule, len(self.history)):
            self.advance(state, started)
            progress.update(len(self.history), f"error {self.history[-1]['error_db']:.2f} dB")
            if time.perf_counter() - saved > CHECKPOINT_SECONDS:
                self.save(checkpoint)
                write_curve(job.folder, self.history)
                saved = time.perf_counter()
            started = time.perf_counter()
        write_curve(job.folder, self.history)
        Dictionary(most_used_first(self.state), shards.channels).save(job.folder / MODEL)
