"""What `denoise` and `inpaint` do with a file or a folder: check all outputs, skip what is done, restore the rest."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sparseloom.core.errors import InputError, ModelError
from sparseloom.core.files import remove_partials
from sparseloom.io.modelfile import model_path
from sparseloom.io.stack import Restore
from sparseloom.restoration.api import DEFAULT_MODELS, Restorer, check_sigma
from sparseloom.restoration.folders import RestoreFor, inpainter, restore_files
from sparseloom.restoration.output_record import OutputRecord
from sparseloom.restoration.pairing import Pair, check_outputs, output_path, pair_files

SETTINGS = ("task", "sigma", "axes", "mask_marks")  # those that change an output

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
    mask: Path | None = None
    mask_marks: str | None = None

    def mask_of(self, source: Path) -> Path:
        assert self.mask
        base = self.input if self.input.is_dir() else self.input.parent
        return self.mask / source.relative_to(base) if self.mask.is_dir() else self.mask

    def files_of(self, source: Path) -> dict[str, Path]:
        """Every file that goes into the output of `source`."""
        files = {"input": source, "model": model_path(self.model or DEFAULT_MODELS[self.task])}
        return files | ({"mask": self.mask_of(source)} if self.mask else {})


class Outcome(NamedTuple):
    written: int
    skipped: int
    failures: list[str]


def _restore_for(request: Request) -> RestoreFor:
    restorer = Restorer(request.task, request.model, request.device)
    if request.mask is None:
        check_sigma(request.sigma)
        return lambda source: restorer.denoising(request.sigma)
    if not request.mask.exists():
        raise InputError(f"{request.mask}: no such mask file or folder")
    return inpainter(restorer, request.mask_of, request.mask_marks, request.axes)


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
    check_outputs([*(pair.target for pair in pairs), *([record.path] if record else [])], inputs)
    pending = [pair for pair in pairs if _is_pending(pair, record, request.overwrite)]
    remove_partials(pair.target for pair in set(pairs) - set(pending))
    if found.others:
        _log.info(
            "Passing over %d file(s) that are not named as images, such as %s", len(found.others), found.others[0]
        )
    restore_for = _restore_for(request)

    def recorded(source: Path) -> Restore:
        restore = restore_for(source)
        if record:
            record.read_inputs(source)
        return restore

    try:
        failures = restore_files(pending, recorded, request.axes, record.add if record else lambda pair, written: None)
    except ModelError as error:
        raise ModelError(f"{request.model or DEFAULT_MODELS[request.task]}: {error}") from error
    return Outcome(len(pending) - len(failures), len(pairs) - len(pending), [*failures, *found.unreadable])
