"""What `denoise` and `inpaint` do with a file or a folder: check all outputs, skip what is done, restore the rest."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sparseloom.core.errors import InputError, ModelError
from sparseloom.core.files import remove_partials
from sparseloom.io.modelfile import ADAPTIVE, model_path
from sparseloom.restoration.accounts import Account, Work
from sparseloom.restoration.api import DEFAULT_MODELS, Restorer, check_marks, check_sigma
from sparseloom.restoration.folders import WorkFor, denoiser, inpainter, log_account, restore_files
from sparseloom.restoration.output_record import OutputRecord
from sparseloom.restoration.pairing import Pair, check_outputs, output_path, pair_files

SETTINGS = ("task", "sigma", "dtype", "neighbours", "axes", "mask_marks")  # those that change an output

_log = logging.getLogger(__name__)


class Request(NamedTuple):
    task: str
    input: Path
    output: Path
    model: str | None
    axes: str | None
    device: str
    overwrite: bool
    sigma: float | None = None
    dtype: str | None = None
    neighbours: bool = True
    preview: Path | None = None
    mask: Path | None = None
    mask_marks: str | None = None

    def mask_of(self, source: Path) -> Path:
        assert self.mask
        base = self.input if self.input.is_dir() else self.input.parent
        return self.mask / source.relative_to(base) if self.mask.is_dir() else self.mask

    def files_of(self, source: Path) -> dict[str, Path]:
        """Every file that goes into the output of `source`."""
        files = {"input": source}
        if self.model != ADAPTIVE:
            files["model"] = model_path(self.model or DEFAULT_MODELS[self.task])
        return files | ({"mask": self.mask_of(source)} if self.mask else {})


class Outcome(NamedTuple):
    accounts: dict[Pair, Account]  # of every file that has its output
    skipped: int  # how many of those had it already
    failures: list[str]


def _work_for(request: Request) -> WorkFor:
    restorer = Restorer(request.task, request.model, request.device)
    if request.task == "denoise":
        check_sigma(request.sigma)
        return denoiser(restorer, request.sigma, request.dtype, request.neighbours)
    check_marks(request.mask, request.mask_marks)
    if request.mask and not request.mask.exists():
        raise InputError(f"{request.mask}: no such mask file or folder")
    return inpainter(restorer, request.mask_of if request.mask else None, request.mask_marks, request.axes)


def _check_page(page: Path, pairs: list[Pair], overwrite: bool) -> None:
    """Now, and not after hours of work."""
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the preview {page} must be named as a web page, such as preview.html")
    if any(pair.target.resolve().is_relative_to(page.resolve()) for pair in pairs):
        raise InputError(f"the preview {page} is also the output's folder")
    if os.path.lexists(page) and not overwrite:
        raise InputError(f"{page} exists: pass --overwrite to replace it")
    folder = next(each for each in page.absolute().parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"the preview {page} cannot be written: {folder} is not a folder that you may write to")


def _is_pending(pair: Pair, record: OutputRecord | None, overwrite: bool) -> bool:
    if not os.path.lexists(pair.target):
        return True
    try:
        difference = record.difference(pair) if record else ""
    except OSError as error:
        difference = f"cannot be compared ({error})"
    if difference is not None and not overwrite:
        found = " and ".join(filter(None, ["exists", difference]))
        raise InputError(f"{pair.target} {found}: pass --overwrite to replace existing outputs")
    return difference is not None


def carry_out(request: Request, version: Callable[[], str]) -> Outcome:
    """Anything unsafe is refused before the first output is written. Only a folder gets a record."""
    target, record = output_path(request.output), None
    pairs, found = pair_files(request.input, target)
    if request.input.is_dir():
        record = OutputRecord(target, request.files_of, {name: getattr(request, name) for name in SETTINGS}, version())
    inputs = {path for pair in pairs for path in request.files_of(pair.source).values()}
    inputs |= set(request.mask.rglob("*") if request.mask else ())
    page = output_path(request.preview) if request.preview else None
    check_outputs([*(pair.target for pair in pairs), *filter(None, [record.path if record else None, page])], inputs)
    if page:
        _check_page(page, pairs, request.overwrite)
    pending = [pair for pair in pairs if _is_pending(pair, record, request.overwrite)]
    remove_partials(pair.target for pair in set(pairs) - set(pending))
    if found.others:
        _log.info(
            "Passing over %d file(s) that are not named as images, such as %s", len(found.others), found.others[0]
        )
    work_for, earlier = _work_for(request), record.up_to_date if record else {}
    for pair, account in earlier.items():
        _log.info("[up to date] %s", pair.source)
        log_account(account)

    def recorded(source: Path) -> Work:
        work = work_for(source)
        if record:
            record.read_inputs(source)
        return work

    try:
        accept = record.add if record else lambda pair, written, account: None
        done, failures = restore_files(pending, recorded, request.axes, request.dtype, accept)
    except ModelError as error:
        raise ModelError(f"{request.model or DEFAULT_MODELS[request.task]}: {error}") from error
    done |= earlier
    outcome = Outcome({pair: done[pair] for pair in pairs if pair in done}, len(earlier), failures + found.unreadable)
    if page:
        from sparseloom.restoration.preview import write_preview  # late, as is its template engine

        remove_partials([page])
        write_preview(page, outcome.accounts, outcome.failures, request.axes)
        _log.info("The preview is %s", page)
    return outcome
