"""Read the training files into a store, and hold some out for validation."""

from collections.abc import Iterator

import numpy as np

from sparseloom.arrays.range import keep_in_range, unit_scale
from sparseloom.core.errors import InputError
from sparseloom.core.progress import Progress
from sparseloom.noise.measuring import measure_noise
from sparseloom.noise.picture import Picture
from sparseloom.pipeline.data.pairs import paired_planes
from sparseloom.pipeline.data.pictures import as_clean, normalise_contrast, planes_of
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.training.store import Pair, write_store

NOISY_SIGMA_RANGE = (1 / 255, 50 / 255)
PIXELS_PER_LEVEL = 4096


def _as_shown(noisy: np.ndarray, *others: np.ndarray) -> tuple[list[np.ndarray], float]:
    """A picture as denoising shows it to a network, others through the same mapping, and its sigma there."""
    picture = Picture(noisy, None, None)
    if not (noise := measure_noise([picture])).noisy:
        return [noisy, *others], 0.0
    levels = noise.levels(picture, in_parts=False)
    sigma = 1 / unit_scale(levels, 1.0, NOISY_SIGMA_RANGE)
    units = [
        (noise.stabilise(each) - np.array([level.mean for level in levels], np.float32)) * sigma
        for each in (noisy, *others)
    ]
    for plane in (plane for unit in units for plane in np.moveaxis(unit, 2, 0)):
        keep_in_range(plane, sigma)
    return units, sigma


def _unit_picture(plane: np.ndarray, noisy: bool) -> tuple[np.ndarray, float]:
    """In unit range, with the sigma of its noise. Noisy ones are brought there just as for denoising."""
    if not noisy:
        return as_clean(plane) / 255, 0.0
    (unit,), sigma = _as_shown(plane)
    return unit, sigma


def _without_bias(clean: np.ndarray, noisy: np.ndarray) -> np.ndarray:
    """Stabilising is not linear, so it shifts a noisy picture's mean at each brightness. The target must follow."""
    levels = np.unique(np.quantile(clean, np.linspace(0, 1, min(clean.size // PIXELS_PER_LEVEL, 32) + 1)))
    band = np.digitize(clean.ravel(), levels[1:-1])
    counts = np.bincount(band)
    centres, shifts = (np.bincount(band, v.ravel())[counts > 0] / counts[counts > 0] for v in (clean, noisy - clean))
    return clean + np.interp(clean, centres, shifts)


def _unit_pair(noisy: np.ndarray, clean: np.ndarray) -> tuple[Pair, float]:
    """The noisy picture as denoising would give it to a network, and the clean one through the same mapping."""
    (noisy, clean), sigma = _as_shown(noisy, clean)
    if not sigma:
        return Pair(clean, noisy), 0.0
    noisy, clean = noisy + 0.5, clean + 0.5  # losses expect 0 to 1
    return Pair(np.dstack([_without_bias(clean[..., c], noisy[..., c]) for c in range(clean.shape[2])]), noisy), sigma


def _is_usable(plane: np.ndarray, job: Job) -> bool:
    return min(plane.shape[:2]) >= job.settings["min_side"] and bool((plane != plane[:1, :1]).any())


def _usable(job: Job, number: int) -> Iterator[tuple[np.ndarray | Pair, float]]:
    if "noisy" in job.files:
        planes = paired_planes(job.files["noisy"][number], job.files["images"][number], job.settings)
        pairs = (_unit_pair(noisy, clean) for _, noisy, clean in planes if _is_usable(clean, job))
        yield from ((pair, sigma) for pair, sigma in pairs if sigma)
        return
    for _, plane in planes_of(job.files["images"][number], job.settings):
        if _is_usable(plane, job):
            picture, sigma = _unit_picture(plane, job.settings["noisy"])
            if sigma or not job.settings["noisy"]:
                yield picture, sigma
            if job.settings["normalised_copies"]:
                yield normalise_contrast(255 * picture) / 255, sigma


def _pictures(job: Job, held_out: list[str]) -> Iterator[tuple[np.ndarray | Pair, float, bool]]:
    """Whole files are held out, since the planes of a stack look alike. A lone file gives a strip of each."""
    files = job.files["images"]
    progress = Progress(job.rule, len(files))
    usable = [number for number in range(len(files)) if next(_usable(job, number), None)]
    if not usable:
        kind = "measurable noise, though data.noisy is set" if job.settings["noisy"] else "any content"
        kind = "measurable noise" if "noisy" in job.files else kind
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
