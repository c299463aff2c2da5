"""Apply a model to the user's own files."""

from sparseloom.errors import InputError
from sparseloom.pipeline.job import MODEL, Job
from sparseloom.pipeline.records import Record
from sparseloom.restore import Restorer
from sparseloom.restore_files import denoiser, restore_files


def run(job: Job) -> Record:
    restorer = Restorer("denoise", job.input("model") / MODEL, job.execution["device"])
    outputs = {job.folder / "images" / file.name: file for file in job.files["images"]}
    pairs = [(file.checked(), output) for output, file in outputs.items() if not output.exists()]
    failures = restore_files(pairs, denoiser(restorer, job.settings["sigma"]), job.settings["axes"])
    for _, output in pairs:
        try:
            outputs[output].checked()
        except InputError as error:  # edited while it waited: its output must not stay under this key
            output.unlink(missing_ok=True)
            failures.append(str(error))
    if failures:
        raise InputError("\n".join([*failures, f"The other files are in {job.folder / 'images'}"]))
    return {"device": restorer.engine.device, "metrics": {"files": len(outputs)}}
