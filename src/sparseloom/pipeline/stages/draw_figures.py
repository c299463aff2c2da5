"""A variant's figures: atoms, filters, learning curves, and examples of each test."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sparseloom.core.files import write_bytes
from sparseloom.dictionary.model import Dictionary
from sparseloom.io.modelfile import read_model
from sparseloom.pipeline.jobs.job import MODEL, Job
from sparseloom.pipeline.jobs.records import Record, read_curve, read_record
from sparseloom.pipeline.names import file_name
from sparseloom.pipeline.reporting import figures
from sparseloom.pipeline.reporting.scores import Score, Test, evaluations, image_scores

MOST_ATOMS = 1024
CAPTIONS = {
    "atoms": "Each dictionary's atoms, or their middle planes, at full contrast. Learned ones are in order of use.",
    "filters": "The network's first analysis filters and last synthesis filters, each at full contrast.",
    "curves": "A dictionary's training error during each pass, and a network's score on held-out images.",
    "example": "One of the test's images, with each method's result. Below is the marked square, enlarged.",
    "residual": "What each method removed, and its autocorrelation. Pure noise shows no shapes, and a single dot.",
}

Drawn = tuple[str, str, Figure]  # its name, and which caption it has


def _models(folders: dict[str, Path]) -> Iterator[Drawn]:
    atoms, filters = {}, {}
    for name, folder in folders.items():
        arrays, description = read_model(folder / MODEL)
        if description["kind"] == "dictionary":
            patches = Dictionary.from_saved(arrays, description).as_patches()[:MOST_ATOMS]
            atoms[name] = patches if patches.ndim == 4 else patches[:, :, :, patches.shape[3] // 2]
        elif name == "lista" and description["kind"] == "network":  # a module of the user's own has no such filters
            filters["first step: analysis"] = np.moveaxis(arrays["analysis"][0], 1, -1)
            filters["last step: synthesis"] = np.moveaxis(arrays["synthesis"][-1], 1, -1)
    for name, banks in (("atoms", atoms), ("filters", filters)):
        if banks:
            yield name, name, figures.draw_banks(banks)
    if curves := {name: points for name, folder in folders.items() if (points := read_curve(folder))}:
        yield "curves", "curves", figures.draw_curves(curves)


def _example(scores: dict[str, Score], folders: dict[str, Path], number: int) -> Iterator[Drawn]:
    """Of one image, from each method's score and folder."""
    pictures: dict[str, np.ndarray] = {}
    residuals = {}
    for method, score in scores.items():
        test, prefix = score.test, f"{score.test.condition}{number or ''}/"
        with np.load(folders[method] / "examples.npz") as saved:
            own = {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
        if "clean" in own:
            given = f"{'noisy' if test.task == 'denoise' else 'masked'}, {score.values['input_psnr']:.2f} dB"
            pictures |= {"clean": own["clean"], given: own["degraded"]}
            pictures[f"{method}, {score.values['psnr']:.2f} dB"] = own["restored"]
        else:
            pictures |= {"noisy": own["degraded"], method: own["restored"]}
            residuals[method] = own["degraded"] - own["restored"], own["autocorrelation"]
    title = f"{test.name}: {score.image}, {test.condition}"
    name = file_name("-".join([*test, str(number + 1)] if number else test))
    low, high = np.percentile(own["degraded"], [0.2, 99.8]) if residuals else (0, 255)
    yield name, "example", figures.draw_comparison(title, pictures, (low, high))
    if residuals:
        yield f"{name}-residual", "residual", figures.draw_residuals(title, residuals)


def _examples(stages: dict[str, str]) -> Iterator[Drawn]:
    tests: dict[Test, dict[str, dict[str, Score]]] = defaultdict(lambda: defaultdict(dict))
    for score in image_scores(stages):
        tests[score.test][score.image][score.method] = score
    evaluated = evaluations(stages)
    for test, images in tests.items():
        first = next(iter(images))
        folders = {method: evaluated[test.task, method, test.name] for method in images[first]}
        for number, image in enumerate(read_record(next(iter(folders.values())))["illustrated"] or [first]):
            yield from _example(images[image], folders, number)


def run(job: Job) -> Record:
    models = {role.partition("/")[2]: job.input(role) for role in job.inputs if role.startswith("model/")}
    drawn, captions = [], {}
    for name, subject, figure in chain(_examples(job.inputs), _models(models)):
        for kind in ("png", "pdf") if subject == "curves" else ("png",):  # the others are made of pixels
            write_bytes(job.folder / f"{name}.{kind}", figures.encoded(figure, kind))
            drawn.append(f"{name}.{kind}")
        captions[f"{name}.png"] = CAPTIONS[subject]
    return {"figures": drawn, "captions": captions}
