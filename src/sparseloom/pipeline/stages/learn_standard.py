"""The baseline: MOD over all patches at once, from the DCT."""

from sparseloom.core.devices import choose_device
from sparseloom.dictionary.mod import State
from sparseloom.pipeline.data.shards import Shards
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.pipeline.stages.descent import Descent


def run(job: Job) -> Record:
    shards, checkpoint = Shards(job, choose_device(job.execution["device"])), job.folder / "state.safetensors"
    start, sparsity = shards.start(job.settings["n_atoms"])[None], job.settings["sparsity"]
    descent = Descent.read(checkpoint, shards.device) if checkpoint.exists() else Descent(State(start), [], 0.0)
    descent.finish(job, shards, shards.schedule(sparsity, job.settings["passes"]), checkpoint)
    return {"device": shards.device, "metrics": {"total_seconds": descent.seconds}}
