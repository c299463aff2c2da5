"""A picture exactly as denoising shows it to a model, so that training can show it alike."""

import sys
from typing import NamedTuple

import numpy as np

from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture
from sparseloom.noise.sampling import SIZE
from sparseloom.noise.spectrum import equivalent_sigma
from sparseloom.restoration.denoising import denoise_picture
from sparseloom.restoration.guarded_engine import GuardedEngine
from sparseloom.restoration.passes import Pass, passes_for

SIGMA_RANGE = (5 / 255, 55 / 255)  # the shipped grey network's


class Shown(NamedTuple):
    pixels: np.ndarray  # (height, width, channels) in unit range, less the mean
    sigma: float
    spectra: np.ndarray | None  # (channels, 64) over sigma², for brightness and colour differences; None if white
    run: Pass


class _Onlooker:
    """An engine that changes nothing, and notes what it is given."""

    device, halo, multiple, sigma_range, tasks = "cpu", 0, 1, SIGMA_RANGE, ("denoise",)

    def __init__(self, channels: int) -> None:
        self.channels = channels
        self.given: list[tuple[np.ndarray, float | np.ndarray]] = []

    def tile_pixels(self) -> int:
        return sys.maxsize

    def denoise_any(self, tile: np.ndarray, noise: float | np.ndarray, known: np.ndarray | None) -> np.ndarray:
        self.given.append((tile.copy(), noise))
        return self.given[-1][0]


def as_shown(picture: Picture, noise: Noise, channels: int) -> Shown | None:
    """To a model of this many channels, no fewer than the picture's. None if it would not be shown at all."""
    engine = GuardedEngine(onlooker := _Onlooker(channels))  # type: ignore[arg-type]
    if not (passes := passes_for(picture, noise, engine, False)):
        return None
    denoise_picture(picture, noise, engine, np.dtype(np.float32))
    pixels, strength = onlooker.given[0]
    sigma, spectra = equivalent_sigma(strength), None
    if isinstance(strength, np.ndarray):
        spectra = strength / sigma**2
    elif noise.opponent:
        spectra = np.square(np.divide(noise.sigmas, passes[0].sigma))[:, None].repeat(SIZE**2, axis=1)
    if picture.values.shape[2] < channels:  # grey: the channels have one noise, which is all in the brightness
        spectra = np.outer([channels, 0, 0], np.ones(SIZE**2) if spectra is None else spectra[0])
    return Shown(pixels, sigma, spectra, passes[0])


def shown_noise(shown: Shown, picture: Picture, noise: Noise, clean: np.ndarray) -> np.ndarray:
    """The part of what is shown that the `clean` picture lacks."""
    local = shown.run.local((slice(0, len(clean)), slice(0, clean.shape[1])))[..., None]
    return (noise.stabilise(picture.values) - noise.stabilise(clean)) / (local * np.float32(shown.run.scale))
