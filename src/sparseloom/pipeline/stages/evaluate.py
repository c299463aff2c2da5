"""Score one model on one test set, through the same code that restores users' images."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sparseloom.arrays.metrics import PEAK, autocorrelation, psnr, ssim
from sparseloom.core.files import writing
from sparseloom.core.progress import Progress
from sparseloom.pipeline.data.pictures import as_clean, masks_of, normalise_contrast, planes_of
from sparseloom.pipeline.jobs.job import MODEL, Job
from sparseloom.pipeline.jobs.records import Record
from sparseloom.restoration.api import Restorer

EXAMPLE_SIDE = 512
NOISY_PLANES = 4  # of each file: a residual check needs no more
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


def _denoise(restorer: Restorer, clean: np.ndarray, sigma: float, seed: list[int]) -> Trial:
    noisy = clean + np.float32(sigma) * np.random.default_rng(seed).standard_normal(clean.shape, np.float32)
    return _compared(f"sigma{sigma:.12g}", clean, noisy, *_timed(restorer.denoise, noisy, sigma))


def _inpaint(restorer: Restorer, clean: np.ndarray, known: np.ndarray, condition: str) -> Trial:
    degraded = clean * known[..., None]
    estimate, seconds = _timed(restorer.inpaint, degraded, known, False)
    trial = _compared(condition, clean, degraded, np.where(known[..., None], clean, estimate), seconds)
    trial.scores["psnr_without_known"] = psnr(clean, estimate.clip(0, PEAK))
    return trial


def _without_truth(restorer: Restorer, plane: np.ndarray) -> Trial:
    """If only noise was removed, the residual is white."""
    noisy = np.subtract(plane, np.median(plane), dtype=np.float64).astype(np.float32)
    restored, seconds = _timed(restorer.denoise, noisy, None)
    correlation = autocorrelation(noisy - restored)
    neighbours = np.abs(np.delete(correlation[7:10, 7:10], 4)).mean()
    scores = {"residual_std": float((noisy - restored).std()), "residual_correlation": float(neighbours)}
    pictures = {"degraded": noisy, "restored": restored, "autocorrelation": correlation}
    return Trial("unknown_noise", scores | {"seconds": seconds}, pictures)


def _trials(
    job: Job, restorer: Restorer, plane: np.ndarray, seed: list[int], masks: list[np.ndarray]
) -> Iterator[Trial]:
    settings = job.settings
    if settings["noisy"]:
        yield _without_truth(restorer, _middle(plane))
        return
    clean = normalise_contrast(as_clean(plane)) if settings["contrast_normalised"] else as_clean(plane)
    for draw in range(settings["draws"]):
        random = np.random.default_rng([*seed, draw])
        if settings["task"] == "denoise":
            yield from (_denoise(restorer, clean, sigma, [*seed, draw]) for sigma in settings["sigmas"])
        elif masks:
            mask = masks[random.integers(len(masks))]  # repeated or cropped to the picture's size
            known = mask[np.ix_(*(np.arange(side) % own for side, own in zip(clean.shape, mask.shape)))]
            yield _inpaint(restorer, clean, known, "own_masks")
        else:
            known = random.random(clean.shape[:2]) >= settings["missing"]
            yield _inpaint(restorer, clean, known, f"missing{100 * settings['missing']:.10g}")


def _middle(picture: np.ndarray) -> np.ndarray:
    top, left = (max(side - EXAMPLE_SIDE, 0) // 2 for side in picture.shape[:2])
    return picture[top : top + EXAMPLE_SIDE, left : left + EXAMPLE_SIDE]


def _warm_up(restorer: Restorer, job: Job) -> None:
    """Load the kernels before the clock starts."""
    picture = np.random.default_rng(0).uniform(0, PEAK, (32, 32, job.settings["channels"])).astype(np.float32)
    if job.settings["task"] == "denoise":
        restorer.denoise(picture, 25.0)
    else:
        restorer.inpaint(picture, picture[..., 0] > PEAK / 2)


def run(job: Job) -> Record:
    restorer = Restorer(job.settings["task"], job.input("model") / MODEL, job.execution["device"])
    masks = masks_of(job)
    rows: list[dict[str, Any]] = []
    examples: dict[str, dict[str, np.ndarray]] = {}
    progress = Progress(job.rule, len(job.files["images"]))
    most_planes = NOISY_PLANES if job.settings["noisy"] else None
    _warm_up(restorer, job)
    for done, file in enumerate(job.files["images"], 1):
        for number, (name, plane) in enumerate(islice(planes_of(file, job.settings), most_planes)):
            draws = defaultdict(list)
            # Seeded by content: every method and variant sees the same noise, whatever else is in the set.
            for trial in _trials(job, restorer, plane, [int(file.digest[:15], 16), number], masks):
                draws[trial.condition].append(trial.scores)
                if trial.condition not in examples:
                    examples[trial.condition] = {k: _middle(v).copy() for k, v in trial.pictures.items()}
            for condition, scores in draws.items():
                means = {measure: float(np.mean([each[measure] for each in scores])) for measure in scores[0]}
                rows.append({"image": name, "condition": condition, "scores": means})
        progress.update(done)
    with writing(job.folder / "examples.npz") as archive:
        np.savez(archive, **{f"{c}/{k}": v for c, pictures in examples.items() for k, v in pictures.items()})  # type: ignore[arg-type]
    return {"device": restorer.engine.device, "protocol": PROTOCOL, "rows": rows}
