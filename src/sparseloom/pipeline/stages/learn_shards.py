"""Learn the dictionaries of a batch of shards. Each is saved alone, so the batching leaves no trace."""

import time

import numpy as np

from sparseloom.core.devices import Array, array_module
from sparseloom.core.progress import Progress
from sparseloom.dictionary.defaults import objective_of
from sparseloom.dictionary.loop import Schedule, rehearse
from sparseloom.dictionary.split_merge import learn_locally, split
from sparseloom.io.modelfile import write_model
from sparseloom.pipeline.data.shards import Shards, local_path, shard_range
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record


def _learn(stack: Array, start: Array, schedule: Schedule, new_shape: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Scaled atoms, errors, and the seconds that they took once the kernels were loaded."""
    if new_shape:
        rehearse([stack], array_module(start).repeat(start[None], len(stack), axis=0), schedule)
    started = time.perf_counter()
    return *learn_locally(stack, start, schedule), time.perf_counter() - started


def run_part(job: Job, part: str) -> Record:
    shards, batch = Shards(job), shard_range(part)
    signals, start = shards.streamed(), shards.start(job.settings["n_atoms"])
    schedule = Schedule(signals.bounded(objective_of(job.settings)), job.settings["passes"], job.settings["update"])
    first = next((number for number in batch if not local_path(job.folder, number).exists()), batch.stop)
    progress, rehearsed = Progress(f"{job.rule} {part}", len(batch), first - batch.start), 0
    for numbers, stack in split(signals, shards.count, range(first, batch.stop), len(start)):
        atoms, errors, seconds = _learn(stack, start, schedule, len(stack) != rehearsed)
        for number, scaled, error in zip(numbers, atoms, errors):
            facts = {"seconds": seconds / len(numbers), "error_db": float(error), "device": shards.device}
            write_model(local_path(job.folder, number), {"scaled_atoms": scaled}, kind="shard", **facts)
        rehearsed = len(stack)
        progress.update(numbers.stop - batch.start)
    return {"device": shards.device}
