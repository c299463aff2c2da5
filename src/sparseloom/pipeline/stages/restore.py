"""Apply a model to the user's own files.

A large folder is shared out beforehand as parts, `files-first-stop`. A part leaves the files that it cannot do to
the stage's own job, which names them, so that one bad file stops no other part.
"""

import logging
from pathlib import Path

from sparseloom.core.errors import InputError
from sparseloom.core.files import read_json
from sparseloom.pipeline.jobs import own_code
from sparseloom.pipeline.jobs.job import MODEL, InputFile, Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.restoration.accounts import Account, Work, account_of_denoised, count_unchanged, unchanged_clause
from sparseloom.restoration.api import Restorer, load
from sparseloom.restoration.folders import denoiser, log_account, restore_files
from sparseloom.restoration.pairing import Pair

_log = logging.getLogger(__name__)


def restorer_of(job: Job, task: str) -> Restorer:
    """With the model of the stage before, the one that the settings name, or else a model file."""
    if "model" in job.settings:
        return Restorer(task, job.settings["model"], job.execution["device"])
    path = job.input("model") / MODEL if "model" in job.inputs else job.files["model"][0].checked()
    model = load(path).into(own_code.build(job.settings["module"])) if "module" in job.settings else path
    return Restorer(task, model, job.execution["device"])


def _pair(job: Job, file: InputFile) -> Pair:
    return Pair(Path(file.path), job.folder / "images" / file.name)


def _restore(job: Job, files: list[InputFile]) -> tuple[str, dict[str, Account], list[str]]:
    """The device, the accounts of the files done now, by name, and what was wrong with those that could not be."""
    restorer, names = restorer_of(job, "denoise"), {_pair(job, file): file.name for file in files}
    by_path = {Path(file.path): file for file in files}
    denoising = denoiser(restorer, job.settings["sigma"], job.settings["dtype"], job.settings["neighbours"])

    # Before and after, since an edited file's output must not come under this key.
    def check(source: Path) -> None:
        by_path[source].checked()
        own_code.check_unchanged(job.settings)

    def work_for(source: Path) -> Work:
        check(source)
        return denoising(source)

    pending = [pair for pair in names if not pair.target.exists()]
    done, failures = restore_files(
        pending, work_for, job.settings["axes"], job.settings["dtype"], lambda pair, *_: check(pair.source)
    )
    return restorer.engine.device, {names[pair]: account for pair, account in done.items()}, failures


def _with_earlier(job: Job, done: dict[str, Account]) -> dict[str, Account]:
    """The accounts of all files that have an output: also of those that parts did, or an earlier attempt."""
    parts = filter(Path.exists, (job.folder / f"files-{batch}.json" for batch in job.execution["batches"]))
    recorded = {name: Account(**each) for part in parts for name, each in read_json(part)["accounts"].items()}
    accounts = {}
    for file in job.files["images"]:
        if file.name in done:
            accounts[file.name] = done[file.name]
        elif (pair := _pair(job, file)).target.exists():
            accounts[file.name] = recorded.get(file.name) or account_of_denoised(
                file.checked(), pair.target, job.settings["sigma"], job.settings["axes"]
            )
            _log.info("[done earlier] %s", pair.source)
            log_account(accounts[file.name])
    return accounts


def _record(device: str, accounts: dict[str, Account]) -> Record:
    return {"device": device, "accounts": {name: account._asdict() for name, account in accounts.items()}}


def run_part(job: Job, part: str) -> Record:
    _, first, stop = part.split("-")
    device, accounts, failures = _restore(job, job.files["images"][int(first) : int(stop)])
    return _record(device, accounts) | {"failures": failures}


def run(job: Job) -> Record:
    device, done, failures = _restore(job, job.files["images"])
    accounts, failures = _with_earlier(job, done), [*failures, *job.execution["unreadable"]]
    total = len(accounts) + len(failures)
    _log.info("%d of %d file(s) written%s", len(accounts), total, unchanged_clause(accounts.values()))
    if failures:
        raise InputError("\n".join([*failures, f"The other files are in {job.folder / 'images'}"]))
    metrics = {"files": len(accounts), "unchanged": count_unchanged(accounts.values())}
    return _record(device, accounts) | {"metrics": metrics}
