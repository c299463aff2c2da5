"""Read the training files into a store, and hold some out for validation."""

import heapq
from collections.abc import Iterator

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.progress import Progress
from sparseloom.noise.measuring import measure_noise
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture
from sparseloom.pipeline.data.noisy import checked_part, held_out_rows, noisy_planes, write_checked
from sparseloom.pipeline.data.pairs import paired_planes
from sparseloom.pipeline.data.pictures import as_clean, normalise_contrast, planes_of
from sparseloom.pipeline.data.sequences import clean_stacks
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.restoration.showing import Shown, as_shown, shown_noise
from sparseloom.restoration.stacks import neighbours_axis
from sparseloom.training.recorruption import (
    faint_spectrum,
    mean_by_level,
    measured_deviation,
    measured_spectra,
)
from sparseloom.training.store import Noisy, Pair, Stored, write_store

MOST_CHECKED = 24  # planes


def _with_its_noise(shown: Shown, picture: Picture, noise: Noise) -> Noisy:
    counted = np.ones(picture.values.shape, bool) if picture.counted is None else picture.counted
    deviation, spectra = np.zeros(counted.shape, np.float32), shown.spectra
    deviation[..., noise.noisy] = counted[..., noise.noisy]
    if spectra is not None and noise.spectra is not None:
        spectra = measured_spectra(shown.pixels / np.float32(shown.sigma), spectra, picture.counted)
    else:
        sigma = shown.sigma * (1 if spectra is None else float(spectra.mean()) ** 0.5)
        if (faint := faint_spectrum(shown.pixels, counted)) is not None:
            spectra = faint * (np.ones((shown.pixels.shape[2], 1)) if spectra is None else spectra)
        for c in noise.noisy:
            deviation[..., c] *= measured_deviation(shown.pixels[..., c], sigma, counted[..., c])
    return Noisy(shown.pixels, np.broadcast_to(deviation, shown.pixels.shape), spectra)


def _noisy_pictures(job: Job, checked: list[tuple[float, str, np.ndarray]]) -> Iterator[tuple[Stored, float, bool]]:
    """Every plane gives a strip, since the network is for these very pictures. `checked` gets a sample of them."""
    files, random, kinds = job.files["images"], np.random.default_rng(0), set()
    progress = Progress(job.rule, len(files))
    for number, file in enumerate(files):
        for plane in noisy_planes(file, job.settings):
            if min(plane.stack.plane_shape[:2]) < job.settings["min_side"]:
                continue
            picture, noise = plane.measured()
            if not (shown := as_shown(picture, noise, job.settings["channels"])):
                continue
            whole, rows = _with_its_noise(shown, picture, noise), held_out_rows(len(shown.pixels))
            for piece, held_out in ((whole[: rows.start], False), (whole[rows], True), (whole[rows.stop :], False)):
                if piece.deviation.any():
                    kinds.add(held_out)
                    yield piece, shown.sigma, held_out
            if whole[rows].deviation.any():
                heapq.heappush(checked, (random.random(), plane.name, checked_part(plane.scaled()[0])))
            if len(checked) > MOST_CHECKED:
                heapq.heappop(checked)
        progress.update(number + 1)
    if len(kinds) < 2:
        kind = "data both inside and outside the rows that are held out" if kinds else "measurable noise"
        raise InputError(f"data.train: no image that is large enough has {kind}, though data.noisy is set")


def _unit_pair(noisy: np.ndarray, clean: np.ndarray) -> Iterator[tuple[Pair, float]]:
    """If it has any noise: the noisy picture as denoising shows it to a network, and that without its noise."""
    picture = Picture(noisy, None, None)
    if shown := as_shown(picture, noise := measure_noise([picture]), noisy.shape[2]):
        given, error = shown.pixels + 0.5, shown_noise(shown, picture, noise, clean)  # losses expect 0 to 1
        target = given - error
        for plane, own in zip(np.moveaxis(target, 2, 0), np.moveaxis(error, 2, 0)):
            plane += mean_by_level(plane, own, plane)  # stabilising is not linear, so it shifts the mean at each level
        yield Pair(target, given), shown.sigma


def _is_usable(plane: np.ndarray, job: Job) -> bool:
    return min(plane.shape[:2]) >= job.settings["min_side"] and bool((plane != plane[:1, :1]).any())


def _usable(job: Job, number: int) -> Iterator[tuple[np.ndarray | Pair, float]]:
    if "noisy" in job.files:
        for _, noisy, clean in paired_planes(job.files["noisy"][number], job.files["images"][number], job.settings):
            if _is_usable(clean, job):
                yield from _unit_pair(noisy, clean)
        return
    for _, plane in planes_of(job.files["images"][number], job.settings):
        if _is_usable(plane, job):
            yield (picture := as_clean(plane) / 255), 0.0
            if job.settings["normalised_copies"]:
                yield normalise_contrast(255 * picture) / 255, 0.0


def _pictures(job: Job, held_out: list[str]) -> Iterator[tuple[Stored, float, bool]]:
    """Whole files are held out, since the planes of a stack look alike. A lone file gives a strip of each."""
    files = job.files["images"]
    progress = Progress(job.rule, len(files))
    usable = [number for number in range(len(files)) if next(_usable(job, number), None)]
    if not usable:
        kind = "measurable noise" if "noisy" in job.files else "any content"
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


def _sequences(job: Job, lengths: list[int]) -> Iterator[tuple[Stored, float, bool]]:
    """For 3-D patches: the planes of each sequence in turn, none held out. `lengths` is told how many each has."""
    files, depth = job.files["images"], job.settings["depth"]
    progress = Progress(job.rule, len(files))
    for number, file in enumerate(files):
        for stack, *_ in clean_stacks(file, job.settings):
            if (axis := neighbours_axis(stack, depth)) is None:
                continue
            for start in (index for index in stack.indices() if not index[axis]):
                places = [(*start[:axis], n, *start[axis + 1 :]) for n in range(stack.shape[axis])]
                if any(_is_usable(stack[place], job) for place in places):
                    for convert in (np.asarray, normalise_contrast)[: 1 + job.settings["normalised_copies"]]:
                        lengths.append(len(places))
                        yield from ((convert(stack[place]) / 255, 0.0, False) for place in places)
        progress.update(number + 1)
    if not lengths:
        raise InputError(f"data.train: no stack of {depth} planes or more that is large enough has any content")


def run(job: Job) -> Record:
    if "depth" in job.settings:
        lengths: list[int] = []
        write_store(job.folder, _sequences(job, lengths))
        return {"held_out": [], "sequences": lengths}
    if job.settings["noisy"]:
        checked: list[tuple[float, str, np.ndarray]] = []
        write_store(job.folder, _noisy_pictures(job, checked))
        parts = {name: part for _, name, part in sorted(checked, key=lambda each: each[1])}
        write_checked(job.folder, parts)
        return {"held_out": list(parts)}
    held_out: list[str] = []
    write_store(job.folder, _pictures(job, held_out))
    return {"held_out": held_out}
