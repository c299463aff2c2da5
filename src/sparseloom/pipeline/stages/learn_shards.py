"""Learn the dictionaries of a batch of shards. Each is saved alone, so the batching leaves no trace."""

import time

import numpy as np

from sparseloom.core.devices import Array, array_module, choose_device
from sparseloom.core.progress import Progress
from sparseloom.dictionary.mod import Schedule, rehearse
from sparseloom.dictionary.split_merge import learn_locally, shards_at_once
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
    shards, n_atoms = Shards(job, choose_device(job.execution["device"])), job.settings["n_atoms"]
    start = shards.start(n_atoms)
    schedule = Schedule(job.settings["sparsity"], job.settings["passes"], bound=shards.facts["noise_bound"])
    remaining = [number for number in shard_range(part) if not local_path(job.folder, number).exists()]
    step, progress = shards_at_once(shards.load([0])[0], n_atoms), Progress(f"{job.rule} {part}", len(remaining))
    for first in range(0, len(remaining), step):
        numbers = remaining[first : first + step]
        atoms, errors, seconds = _learn(shards.load(numbers), start, schedule, first == 0 or len(numbers) < step)
        for number, scaled, error in zip(numbers, atoms, errors):
            facts = {"seconds": seconds / len(numbers), "error_db": float(error), "device": shards.device}
            write_model(local_path(job.folder, number), {"scaled_atoms": scaled}, kind="shard", **facts)
        progress.update(first + len(numbers))
    return {"device": shards.device}
