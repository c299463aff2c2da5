"""Merge the shards' dictionaries, then refine over all shards.

The passes run in this job, or beforehand as parts: `update-N` leaves the atoms after N passes, and
`measure-N-first-stop` codes a batch of shards with them.
"""

import time
from pathlib import Path

import numpy as np

from sparseloom.core.devices import choose_device, to_device, to_host
from sparseloom.dictionary.defaults import RELAXATION
from sparseloom.dictionary.mod import Schedule, rehearse, update
from sparseloom.dictionary.moments import Moments, add_up, measure
from sparseloom.dictionary.split_merge import merge
from sparseloom.io.modelfile import read_model, write_model
from sparseloom.pipeline.data.shards import Shards, local_path, shard_range
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.pipeline.stages.descent import Descent


def _state_path(job: Job, passes_made: int) -> Path:
    return job.folder / f"state-{passes_made}.safetensors"


def _schedule(job: Job, shards: Shards) -> Schedule:
    return shards.schedule(job.settings["sparsity"], job.settings["refine_passes"], RELAXATION)


def _merged(job: Job, shards: Shards) -> Descent:
    scaled = [read_model(local_path(job.input("shards"), number))[0]["scaled_atoms"] for number in range(shards.count)]
    atoms, start = np.stack(scaled), shards.start(job.settings["n_atoms"])
    schedule = Schedule(job.settings["merge_sparsity"], job.settings["merge_passes"])
    rehearse([to_device(atoms.reshape(1, -1, atoms.shape[2]), shards.device)], start[None], schedule)
    started = time.perf_counter()
    state = merge(atoms, start, schedule)
    to_host(state.atoms)  # waits for a GPU
    return Descent(state, [], time.perf_counter() - started)


def _updated(job: Job, shards: Shards, number: int) -> Descent:
    descent, seconds = Descent.read(_state_path(job, number), shards.device), []

    def read_moments(batch: str) -> Moments:
        arrays, description = read_model(job.folder / f"measure-{number}-{batch}.safetensors")
        seconds.append(description["seconds"])
        return Moments(**{name: to_device(array, shards.device) for name, array in arrays.items()})

    moments = add_up(map(read_moments, job.execution["batches"]))
    state = update(descent.state.atoms, moments, _schedule(job, shards), number)
    descent.advance(state, time.perf_counter() - sum(seconds))
    return descent


def run_part(job: Job, part: str) -> Record:
    shards, (action, number, *_) = Shards(job, choose_device(job.execution["device"])), part.split("-")
    if action == "update":
        descent = _updated(job, shards, int(number) - 1) if int(number) else _merged(job, shards)
        descent.save(_state_path(job, int(number)))
    else:
        atoms, schedule = (
            Descent.read(_state_path(job, int(number)), shards.device).state.atoms,
            _schedule(job, shards),
        )
        rehearse(shards.stream(shard_range(part)), atoms, schedule)
        started = time.perf_counter()
        moments = measure(shards.stream(shard_range(part)), atoms, schedule.sparsity, schedule.bound, schedule.energy)
        arrays = {name: to_host(array) for name, array in moments._asdict().items()}
        write_model(job.folder / f"{part}.safetensors", arrays, kind="moments", seconds=time.perf_counter() - started)
    return {"device": shards.device}


def run(job: Job) -> Record:
    shards, checkpoint = Shards(job, choose_device(job.execution["device"])), job.folder / "state.safetensors"
    if not _state_path(job, 0).exists():
        _merged(job, shards).save(_state_path(job, 0))
    saved = (Descent.read(path, shards.device) for path in job.folder.glob("state*.safetensors"))
    descent = max(saved, key=lambda each: len(each.history))
    descent.finish(job, shards, _schedule(job, shards), checkpoint)
    local = [read_model(local_path(job.input("shards"), number))[1] for number in range(shards.count)]
    seconds, merging = [each["seconds"] for each in local], Descent.read(_state_path(job, 0), "cpu").seconds
    metrics = {
        "shard_error_db": float(np.mean([each["error_db"] for each in local])),
        "refine_seconds": descent.seconds - merging,
        "total_seconds": sum(seconds) + descent.seconds,
        "parallel_seconds": max(seconds) + descent.seconds,
    }
    return {
        "device": shards.device,
        "shard_devices": sorted({each["device"] for each in local}),
        "metrics": metrics,
    }
