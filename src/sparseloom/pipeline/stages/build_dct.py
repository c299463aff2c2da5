"""The baseline that learns nothing."""

from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.model import Dictionary
from sparseloom.pipeline.jobs.job import MODEL, Job
from sparseloom.pipeline.jobs.records import Record


def run(job: Job) -> Record:
    channels, depth = job.settings["channels"], job.settings["patch_depth"]
    atoms = dct_atoms(job.settings["n_atoms"], job.settings["patch_size"], channels, depth)
    Dictionary(atoms, channels, depth).save(job.folder / MODEL)
    return {}
