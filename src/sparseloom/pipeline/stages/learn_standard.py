"""The baseline: learn from all patches at once."""

from sparseloom.dictionary.defaults import objective_of
from sparseloom.dictionary.descent import Descent
from sparseloom.dictionary.loop import State
from sparseloom.pipeline.data.shards import Shards
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.pipeline.stages.checkpoint import CHECKPOINT, Checkpoint


def run(job: Job) -> Record:
    shards, settings = Shards(job), job.settings
    if (job.folder / CHECKPOINT).exists():
        reached = Checkpoint.read(job.folder / CHECKPOINT, shards.device)
    else:
        reached = Checkpoint(State(shards.start(settings["n_atoms"])[None]), [], 0.0)
    descent = Descent.standard(shards.resident(), objective_of(settings), settings["update"], settings["passes"])
    reached.finish(job, descent, shards.channels, shards.depth)
    return {"device": shards.device, "metrics": {"total_seconds": reached.seconds}}
