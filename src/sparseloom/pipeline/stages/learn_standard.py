"""The baseline: MOD over all patches at once, from the DCT."""

from sparseloom.backend import choose_device
from sparseloom.dictionary.mod import Schedule, learn
from sparseloom.pipeline.descent import Descent
from sparseloom.pipeline.job import Job
from sparseloom.pipeline.records import Record
from sparseloom.pipeline.shards import Shards


def run(job: Job) -> Record:
    shards, checkpoint = Shards(job, choose_device(job.execution["device"])), job.folder / "state.safetensors"
    start, sparsity = shards.start(job.settings["n_atoms"])[None], job.settings["sparsity"]
    # A trial pass loads the kernels before the clock starts.
    unmoved = learn(shards.load([0])[:, :64], start, Schedule(sparsity, 1))._replace(atoms=start)
    descent = Descent.read(checkpoint, shards.device) if checkpoint.exists() else Descent(unmoved, [], 0.0)
    descent.finish(job, shards, shards.schedule(sparsity, job.settings["passes"]), checkpoint)
    return {"device": shards.device, "metrics": {"total_seconds": descent.seconds}}
