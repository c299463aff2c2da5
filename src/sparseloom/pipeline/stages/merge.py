"""Merge the shards' dictionaries, then refine over all shards.

The passes run in this job, or beforehand as parts: `update-N` leaves the atoms after N passes. A pass with many
updates, or with K-SVD's, is that part's own work. For any other, each `measure-N-first-stop` codes a batch of shards.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sparseloom.core.devices import Array, to_device, to_host
from sparseloom.dictionary.defaults import merge_objective, objective_of
from sparseloom.dictionary.descent import Descent
from sparseloom.dictionary.loop import Schedule, error_db, rehearse
from sparseloom.dictionary.moments import Moments, add_up
from sparseloom.dictionary.signals import Signals, pieces
from sparseloom.dictionary.split_merge import merge
from sparseloom.io.modelfile import read_model, write_model
from sparseloom.pipeline.data.shards import Shards, local_path, shard_range
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.pipeline.stages.checkpoint import Checkpoint

ERROR_SAMPLE = 100_000  # patches, on which the unrefined merge is scored


def _state_path(job: Job, passes_made: int) -> Path:
    return job.folder / f"state-{passes_made}.safetensors"


def _refining(job: Job, signals: Signals) -> Descent:
    n_atoms, update, passes = (job.settings[name] for name in ("n_atoms", "update", "refine_passes"))
    return Descent.refining(signals, n_atoms, objective_of(job.settings), update, passes)


def _share(shards: Shards, batch: str) -> range:
    """A batch's rows; none if it is so small that no piece starts in it."""
    numbers = shard_range(batch)
    rows = range(numbers.start * shards.size, numbers.stop * shards.size)
    return rows if pieces(range(len(shards)), rows) else range(0)


def _merged(job: Job, shards: Shards) -> Checkpoint:
    scaled = [read_model(local_path(job.input("shards"), number))[0]["scaled_atoms"] for number in range(shards.count)]
    atoms, start = np.stack(scaled), shards.start(job.settings["n_atoms"])
    schedule = Schedule(merge_objective(job.settings), job.settings["merge_passes"], job.settings["update"])
    rehearse([to_device(atoms.reshape(1, -1, atoms.shape[2]), shards.device)], start[None], schedule)
    started = time.perf_counter()
    state = merge(atoms, start, schedule)
    to_host(state.atoms)  # waits for a GPU
    return Checkpoint(state, [], time.perf_counter() - started)


def _measure(job: Job, shards: Shards, number: int, part: str) -> None:
    if share := _share(shards, part):
        atoms = Checkpoint.read(_state_path(job, number), shards.device).state.atoms
        (descent := _refining(job, shards.streamed())).rehearse(atoms, share)
        started = time.perf_counter()
        arrays = {name: to_host(array) for name, array in descent.measure(atoms, share)._asdict().items()}
        write_model(job.folder / f"{part}.safetensors", arrays, kind="moments", seconds=time.perf_counter() - started)


def _after_pass(job: Job, shards: Shards, number: int) -> Checkpoint:
    reached, descent = Checkpoint.read(_state_path(job, number), shards.device), _refining(job, shards.streamed())
    descent.rehearse(reached.state.atoms)
    if number < job.execution["first_whole_pass"]:
        reached.next_pass(descent)
        return reached
    seconds = []

    def measured() -> Iterator[Moments]:
        for batch in job.execution["batches"]:
            if _share(shards, batch):
                arrays, description = read_model(job.folder / f"measure-{number}-{batch}.safetensors")
                seconds.append(description["seconds"])
                yield Moments(**{name: to_device(array, shards.device) for name, array in arrays.items()})

    reached.advance([descent.update(reached.state.atoms, add_up(measured()), number)], sum(seconds))
    return reached


def run_part(job: Job, part: str) -> Record:
    shards, action, number = Shards(job), part.split("-")[0], int(part.split("-")[1])
    if action == "update":
        (_after_pass(job, shards, number - 1) if number else _merged(job, shards)).save(_state_path(job, number))
    else:
        _measure(job, shards, number, part)
    return {"device": shards.device}


def _error_db(descent: Descent, atoms: Array) -> float:
    moments = descent.measure(atoms, range(ERROR_SAMPLE))
    return float(error_db(moments.energy, moments.error)[0])


def run(job: Job) -> Record:
    shards = Shards(job)
    if not _state_path(job, 0).exists():
        _merged(job, shards).save(_state_path(job, 0))
    saved = (Checkpoint.read(path, shards.device) for path in job.folder.glob("state*.safetensors"))
    reached, descent = max(saved, key=lambda each: len(each.history)), _refining(job, shards.resident())
    reached.finish(job, descent, shards.channels, shards.depth)
    local = [read_model(local_path(job.input("shards"), number))[1] for number in range(shards.count)]
    seconds, merged = [each["seconds"] for each in local], Checkpoint.read(_state_path(job, 0), shards.device)
    metrics = {
        "shard_error_db": float(np.mean([each["error_db"] for each in local])),
        "merged_error_db": _error_db(descent, merged.state.atoms),
        "refine_seconds": reached.seconds - merged.seconds,
        "total_seconds": sum(seconds) + reached.seconds,
        "parallel_seconds": max(seconds) + reached.seconds,
    }
    return {
        "device": shards.device,
        "shard_devices": sorted({each["device"] for each in local}),
        "metrics": metrics,
    }
