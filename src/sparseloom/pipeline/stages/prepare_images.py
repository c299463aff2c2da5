"""Read the training files into a store, and hold some out for validation."""

from collections.abc import Iterator

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.progress import Progress
from sparseloom.noise.stabilised import Stabilised
from sparseloom.pipeline.data.pictures import as_clean, normalise_contrast, planes_of
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.training.store import write_store

NOISY_SIGMA_RANGE = (1 / 255, 50 / 255)


def _unit_picture(plane: np.ndarray, noisy: bool) -> tuple[np.ndarray, float]:
    """In unit range, with the sigma of its noise. Noisy ones are brought there just as for denoising."""
    if not noisy:
        return as_clean(plane) / 255, 0.0
    stable = Stabilised(plane, None)
    return stable.in_unit_range(plane, NOISY_SIGMA_RANGE) if any(stable.noisy) else (plane, 0.0)


def _usable(job: Job, number: int) -> Iterator[tuple[np.ndarray, float]]:
    for _, plane in planes_of(job.files["images"][number], job.settings):
        if min(plane.shape[:2]) >= job.settings["min_side"] and (plane != plane[:1, :1]).any():
            picture, sigma = _unit_picture(plane, job.settings["noisy"])
            if sigma or not job.settings["noisy"]:
                yield picture, sigma
            if job.settings["normalised_copies"]:
                yield normalise_contrast(255 * picture) / 255, sigma


def _pictures(job: Job, held_out: list[str]) -> Iterator[tuple[np.ndarray, float, bool]]:
    """Whole files are held out, since the planes of a stack look alike. A lone file gives a strip of each."""
    files = job.files["images"]
    progress = Progress(job.rule, len(files))
    usable = [number for number in range(len(files)) if next(_usable(job, number), None)]
    if not usable:
        kind = "measurable noise, though data.noisy is set" if job.settings["noisy"] else "any content"
        raise InputError(f"data.train: no image that is large enough has {kind}")
    count = min(max(round(job.settings["validation_share"] * len(usable)), 1), len(usable) - 1)
    chosen = {usable[((2 * index + 1) * len(usable) - 1) // (2 * count)] for index in range(count)}
    held_out += [files[number].name for number in sorted(chosen)]
    for number in usable:
        for picture, sigma in _usable(job, number):
            if chosen:
                yield picture, sigma, number in chosen
            else:
                cut = len(picture) - max(len(picture) // 5, job.settings["min_side"] // 2)
                yield from ((picture[:cut], sigma, False), (picture[cut:], sigma, True))
        progress.update(number + 1)


def run(job: Job) -> Record:
    held_out: list[str] = []
    write_store(job.folder, _pictures(job, held_out))
    return {"held_out": held_out}
