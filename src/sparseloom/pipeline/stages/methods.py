"""What `evaluate` scores, a model file or a user's function, and what it scores them by."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparseloom.arrays.holes import smooth_fill
from sparseloom.arrays.metrics import PEAK
from sparseloom.core.blame import blaming, definition
from sparseloom.core.errors import ModelError
from sparseloom.io.stack import Restore, Stack
from sparseloom.pipeline.jobs import own_code
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.stages.restore import restorer_of
from sparseloom.restoration.api import Restorer
from sparseloom.restoration.model import as_given, restored_by


def filled(plane: np.ndarray) -> np.ndarray:
    """With smooth values in place of NaN."""
    known = np.isfinite(plane)
    if known.all():
        return plane
    channels = zip(np.moveaxis(np.where(known, plane, 0), 2, 0), np.moveaxis(known, 2, 0))
    return np.dstack([smooth_fill(values, own) if own.any() else values for values, own in channels])


class OwnFunction:
    """Called as a `Restorer` is. The picture reaches the function as it is, but for any NaN."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def denoise(self, plane: np.ndarray, sigma: float | None) -> np.ndarray:
        return restored_by(self._function, filled(plane), sigma)

    def denoising(self, sigma: float | None, neighbours: bool) -> Restore:
        """Always plane by plane."""
        return lambda stack: lambda index: self.denoise(stack[index], sigma)

    def inpaint(self, plane: np.ndarray, known: np.ndarray, keep_known: bool) -> np.ndarray:
        return restored_by(self._function, plane, known.copy())


Method = Restorer | OwnFunction


def method_of(job: Job) -> tuple[Method, str]:
    """And its device. A model's kernels are loaded here, before any clock starts."""
    if "function" in job.settings:
        return OwnFunction(own_code.load(job.settings["function"])), "cpu"
    restorer = restorer_of(job, job.settings["task"])
    picture = np.random.default_rng(0).uniform(0, PEAK, (64, 64, job.settings["channels"])).astype(np.float32)
    if job.settings["task"] == "denoise":
        Stack.of_array(np.stack([picture] * restorer.engine.depth), "ZYXS").restored(restorer.denoising(25.0))
    else:
        restorer.inpaint(picture, picture[..., 0] > PEAK / 2)
    return restorer, restorer.engine.device


def measured_by(metric: Callable[..., Any], clean: np.ndarray, restored: np.ndarray) -> float:
    with blaming(metric):
        value = float(metric(as_given(clean), as_given(restored)))
    if not math.isfinite(value):
        raise ModelError(f"{definition(metric)}: it must return a finite number, not {value}")
    return value
