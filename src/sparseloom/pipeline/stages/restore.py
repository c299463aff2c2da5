"""Apply a model to the user's own files.

A large folder is shared out beforehand as parts, `files-first-stop`. A part leaves the files that it cannot do to
the stage's own job, which names them, so that one bad file stops no other part.
"""

from pathlib import Path

from sparseloom.core.errors import InputError
from sparseloom.io.stack import Restore
from sparseloom.pipeline.jobs import own_code
from sparseloom.pipeline.jobs.job import MODEL, InputFile, Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.restoration.api import Restorer, load
from sparseloom.restoration.folders import restore_files
from sparseloom.restoration.pairing import Pair


def restorer_of(job: Job, task: str) -> Restorer:
    """With the model of the stage before, or else with a model file."""
    path = job.input("model") / MODEL if "model" in job.inputs else job.files["model"][0].checked()
    model = load(path).into(own_code.build(job.settings["module"])) if "module" in job.settings else path
    return Restorer(task, model, job.execution["device"])


def _restore(job: Job, files: list[InputFile]) -> tuple[str, list[str]]:
    """The device, and what was wrong with the files that could not be done."""
    restorer = restorer_of(job, "denoise")
    by_path = {Path(file.path): file for file in files}
    pairs = [Pair(Path(file.path), job.folder / "images" / file.name) for file in files]

    # Before and after, since an edited file's output must not come under this key.
    def check(source: Path) -> None:
        by_path[source].checked()
        own_code.check_unchanged(job.settings)

    def restore_for(source: Path) -> Restore:
        check(source)
        return restorer.denoising(job.settings["sigma"])

    pending = [pair for pair in pairs if not pair.target.exists()]
    failures = restore_files(pending, restore_for, job.settings["axes"], lambda pair, _: check(pair.source))
    return restorer.engine.device, failures


def run_part(job: Job, part: str) -> Record:
    _, first, stop = part.split("-")
    device, failures = _restore(job, job.files["images"][int(first) : int(stop)])
    return {"device": device, "failures": failures}


def run(job: Job) -> Record:
    device, failures = _restore(job, job.files["images"])
    if failures := [*failures, *job.execution["unreadable"]]:
        raise InputError("\n".join([*failures, f"The other files are in {job.folder / 'images'}"]))
    return {"device": device, "metrics": {"files": len(job.files["images"])}}
