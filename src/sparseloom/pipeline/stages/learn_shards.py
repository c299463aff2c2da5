"""Learn the dictionaries of a batch of shards. Each is saved alone, so the batching leaves no trace."""

import time

from sparseloom.backend import choose_device, to_host
from sparseloom.dictionary.mod import Schedule
from sparseloom.dictionary.split_merge import learn_locally, shards_at_once
from sparseloom.modelfile import write_model
from sparseloom.pipeline.job import Job
from sparseloom.pipeline.records import Record
from sparseloom.pipeline.shards import Shards, local_path, shard_range
from sparseloom.progress import Progress


def run_part(job: Job, part: str) -> Record:
    shards, n_atoms = Shards(job, choose_device(job.execution["device"])), job.settings["n_atoms"]
    start, schedule = shards.start(n_atoms), shards.schedule(job.settings["sparsity"], job.settings["passes"])
    remaining = [number for number in shard_range(part) if not local_path(job.folder, number).exists()]
    example, progress = shards.load([0]), Progress(f"{job.rule} {part}", len(remaining))
    learn_locally(example[:, :64], start, Schedule(schedule.sparsity, 1))  # loads the kernels before the clock starts
    step = shards_at_once(example[0], n_atoms)
    for first in range(0, len(remaining), step):
        numbers, started = remaining[first : first + step], time.perf_counter()
        atoms, errors = map(to_host, learn_locally(shards.load(numbers), start, schedule))
        seconds = (time.perf_counter() - started) / len(numbers)
        for number, scaled, error in zip(numbers, atoms, errors):
            facts = {"seconds": seconds, "error_db": float(error), "device": shards.device}
            write_model(local_path(job.folder, number), {"scaled_atoms": scaled}, kind="shard", **facts)
        progress.update(first + len(numbers))
    return {"device": shards.device}
