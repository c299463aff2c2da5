"""Pairs of a noisy image and its clean one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.pipeline.data.pictures import as_clean, clean_scale, planes_of
from sparseloom.pipeline.jobs.job import InputFile

OTHER_EXPOSURE = 0.5  # of the squared difference: if a gain and an offset explain more, it is not noise


def at_exposure_of(clean: np.ndarray, noisy: np.ndarray, name: str) -> np.ndarray:
    """A short exposure is brought to the long one's brightness by least squares. Equal ones are left as they are."""
    signal, given = clean - clean.mean(), noisy - noisy.mean()
    gain = np.vdot(signal, given) / np.vdot(signal, signal) if signal.any() else 1.0
    if gain <= 0:
        raise InputError(f"{name}: the noisy image does not show what the clean one does")
    if np.square(given - gain * signal).sum() >= (1 - OTHER_EXPOSURE) * np.square(noisy - clean).sum():
        return noisy
    return given / gain + clean.mean()


def paired_planes(
    noisy: InputFile, clean: InputFile, settings: dict[str, Any]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each plane's name, and its noisy and clean picture as float32 on the clean one's scale of 0 to 255."""
    for (name, given), (_, truth) in zip(planes_of(noisy, settings), planes_of(clean, settings), strict=True):
        given = at_exposure_of(truth.astype(np.float64), given.astype(np.float64), noisy.path)
        low, gain = clean_scale(truth)
        yield name, ((given - low) * gain).astype(np.float32), as_clean(truth)
