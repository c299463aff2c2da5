"""Score one method on one test set. A model goes through the same code that restores users' images."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sparseloom.arrays.metrics import PEAK, autocorrelation, psnr, ssim
from sparseloom.core.errors import InputError
from sparseloom.core.files import writing
from sparseloom.core.progress import Progress
from sparseloom.io.stack import Index, Stack
from sparseloom.pipeline.data.noisy import check_errors, checked_part, noisy_planes
from sparseloom.pipeline.data.pairs import paired_planes
from sparseloom.pipeline.data.pictures import as_clean, masks_of, normalise_contrast, plane_name, planes_of
from sparseloom.pipeline.data.sequences import clean_stacks, divided_alike, laid_out_as, paired_stacks
from sparseloom.pipeline.jobs import own_code
from sparseloom.pipeline.jobs.job import InputFile, Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.pipeline.stages.methods import Method, filled, measured_by, method_of
from sparseloom.restoration.model import as_given

EXAMPLE_SIDE = 512
NOISY_PLANES = 4  # of each file: a check needs no more
MOST_EXAMPLES = 12  # files; with clean images, the first is enough
PROTOCOL = "Noise is not clipped; outputs are clipped to 0..255, not rounded. PSNR is the mean over images."


class Trial(NamedTuple):
    condition: str
    scores: dict[str, float]
    pictures: dict[str, np.ndarray]


def _timed(function: Any, *arguments: Any) -> tuple[np.ndarray, float]:
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def _compared(condition: str, clean: np.ndarray, degraded: np.ndarray, restored: np.ndarray, seconds: float) -> Trial:
    restored = restored.clip(0, PEAK)
    scores = {"psnr": psnr(clean, restored), "ssim": ssim(clean, restored), "seconds": seconds}
    pictures = {"clean": clean, "degraded": degraded, "restored": restored}
    return Trial(condition, scores | {"input_psnr": psnr(clean, degraded)}, pictures)


def _denoise(job: Job, method: Method, noisy: Stack, clean: Stack, sigma: float | None) -> Iterator[Trial]:
    """Of each plane. The time for a window of planes falls to the first that needs it, and reading takes none."""
    reading = 0.0

    def read(index: Index) -> np.ndarray:
        nonlocal reading
        plane, seconds = _timed(noisy.__getitem__, index)
        reading += seconds
        return plane

    given = laid_out_as(noisy, noisy.plane_shape[2], read)
    plane_at = method.denoising(sigma, neighbours=job.settings["neighbours"])(given)
    for index, truth in zip(noisy.indices(), clean, strict=True):
        degraded, reading = given[index], 0.0
        restored, seconds = _timed(plane_at, index)
        yield _compared("real" if sigma is None else f"sigma{sigma:.12g}", truth, degraded, restored, seconds - reading)


def _with_noise(clean: Stack, sigma: float, seed: int, first: int, draw: int) -> Stack:
    def read(index: Index) -> np.ndarray:
        random = np.random.default_rng([seed, first + clean.number(index), draw])
        return clean[index] + np.float32(sigma) * random.standard_normal(clean.plane_shape, np.float32)

    return laid_out_as(clean, clean.plane_shape[2], read)


def _normalised(clean: Stack) -> Stack:
    return laid_out_as(clean, clean.plane_shape[2], lambda index: normalise_contrast(clean[index]))


def _inpaint(method: Method, clean: np.ndarray, known: np.ndarray, condition: str) -> Trial:
    degraded = clean * known[..., None]
    estimate, seconds = _timed(method.inpaint, degraded, known, False)
    trial = _compared(condition, clean, degraded, np.where(known[..., None], clean, estimate), seconds)
    trial.scores["psnr_without_known"] = psnr(clean, estimate.clip(0, PEAK))
    return trial


def _without_truth(method: Method, plane: np.ndarray, gain: float) -> Iterator[Trial]:
    """Nothing, if no pixel can be checked. The residual's size is given in the file's own units."""
    errors = check_errors(method.denoise, checked_part(plane))
    if not np.isfinite(errors).any():
        return
    noisy = _middle(plane)
    restored, seconds = _timed(method.denoise, noisy, None)
    residual, known = np.nan_to_num(noisy - restored), np.isfinite(noisy)
    correlation = autocorrelation(residual.astype(np.float64))
    scores = {
        "hidden_psnr": psnr(np.zeros(1), np.sqrt(errors[np.isfinite(errors)])),
        "residual_std": float(residual[known].std()) / gain if known.any() else 0.0,
        "residual_correlation": float(np.abs(np.delete(correlation[7:10, 7:10], 4)).mean()),
    }
    pictures = {"degraded": filled(noisy), "restored": filled(noisy) - residual, "autocorrelation": correlation}
    yield Trial("unknown_noise", scores | {"seconds": seconds}, pictures)


def _inpainted(
    job: Job, method: Method, plane: np.ndarray, seed: list[int], masks: list[np.ndarray]
) -> Iterator[Trial]:
    settings = job.settings
    clean = normalise_contrast(as_clean(plane)) if settings["contrast_normalised"] else as_clean(plane)
    for draw in range(settings["draws"]):
        random = np.random.default_rng([*seed, draw])
        if masks:
            mask = masks[random.integers(len(masks))]  # repeated or cropped to the picture's size
            known = mask[np.ix_(*(np.arange(side) % own for side, own in zip(clean.shape, mask.shape)))]
            yield _inpaint(method, clean, known, "own_masks")
        else:
            known = random.random(clean.shape[:2]) >= settings["missing"]
            yield _inpaint(method, clean, known, f"missing{100 * settings['missing']:.10g}")


def _named(file: InputFile, first: int, trials: Iterable[Trial]) -> Iterator[tuple[str, Trial]]:
    return ((plane_name(file, number), trial) for number, trial in enumerate(trials, first))


def _paired(job: Job, method: Method, noisy: InputFile, file: InputFile) -> Iterator[tuple[str, Trial]]:
    if divided_alike(noisy, file, job.settings):
        for given, clean in paired_stacks(noisy, file, job.settings):
            yield from _named(noisy, clean.first, _denoise(job, method, given, clean.stack, None))
        return
    for name, plane, truth in paired_planes(noisy, file, job.settings):
        yield name, _compared("real", truth, plane, *_timed(method.denoise, plane, None))


def _trials(job: Job, index: int, method: Method, masks: list[np.ndarray]) -> Iterator[tuple[str, Trial]]:
    """Those of one file, each with its plane's name."""
    file, settings = job.files["images"][index], job.settings
    # Seeded by content: every method and variant sees the same noise, whatever else is in the set.
    seed = int(file.digest[:15], 16)
    if "noisy" in job.files:
        yield from _paired(job, method, job.files["noisy"][index], file)
    elif settings["noisy"]:
        for each in islice(noisy_planes(file, settings), NOISY_PLANES):
            yield from zip(repeat(each.name), _without_truth(method, *each.scaled()))
    elif settings["task"] == "inpaint":
        for number, (name, plane) in enumerate(planes_of(file, settings)):
            yield from zip(repeat(name), _inpainted(job, method, plane, [seed, number], masks))
    else:
        for stack, first, *_ in clean_stacks(file, settings):
            clean = _normalised(stack) if settings["contrast_normalised"] else stack
            for draw, sigma in product(range(settings["draws"]), settings["sigmas"]):
                noisy = _with_noise(clean, sigma, seed, first, draw)
                yield from _named(file, first, _denoise(job, method, noisy, clean, sigma))


def _middle(picture: np.ndarray) -> np.ndarray:
    top, left = (max(side - EXAMPLE_SIDE, 0) // 2 for side in picture.shape[:2])
    return picture[top : top + EXAMPLE_SIDE, left : left + EXAMPLE_SIDE]


def _save_images(folder: Path, name: str, trial: Trial) -> None:
    for kind in ("degraded", "restored"):
        with writing(folder / trial.condition / kind / f"{name.removesuffix('.png')}.png") as file:
            Image.fromarray(np.rint(as_given(trial.pictures[kind]).clip(0, PEAK)).astype(np.uint8)).save(file, "PNG")


def run(job: Job) -> Record:
    (method, device), masks = method_of(job), masks_of(job)
    metrics = {name: own_code.load(frozen) for name, frozen in job.settings["metrics"].items()}
    rows: list[dict[str, Any]] = []
    examples: dict[str, dict[str, np.ndarray]] = {}
    illustrated: dict[int, str] = {}  # without clean images: by file, the plane that has an example
    progress = Progress(job.rule, len(job.files["images"]))
    for index in range(len(job.files["images"])):
        planes: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
        for name, trial in _trials(job, index, method, masks):
            draws = planes[name]
            if job.settings["save_images"] and trial.condition not in draws:
                _save_images(job.folder / "images", name, trial)
            if job.settings["noisy"] and index not in illustrated and len(illustrated) < MOST_EXAMPLES:
                examples[f"{trial.condition}{len(illustrated) or ''}"] = {
                    k: v.copy() for k, v in trial.pictures.items()
                }
                illustrated[index] = name
            elif trial.condition not in examples:
                examples[trial.condition] = {k: _middle(v).copy() for k, v in trial.pictures.items()}
            for measure, metric in metrics.items():
                trial.scores[measure] = measured_by(metric, trial.pictures["clean"], trial.pictures["restored"])
            draws[trial.condition].append(trial.scores)
        for name, draws in planes.items():
            for condition, scores in draws.items():
                means = {measure: float(np.mean([each[measure] for each in scores])) for measure in scores[0]}
                rows.append({"image": name, "condition": condition, "scores": means})
        progress.update(index + 1)
    if not rows:
        raise InputError("data.test: no image has any data in the rows that are checked")
    own_code.check_unchanged(job.settings)
    with writing(job.folder / "examples.npz") as archive:
        np.savez(archive, **{f"{c}/{k}": v for c, pictures in examples.items() for k, v in pictures.items()})  # type: ignore[arg-type]
    return {"device": device, "protocol": PROTOCOL, "rows": rows, "illustrated": list(illustrated.values())}
