"""One run of the model, over one part of a picture or, for a colour model, over all: into its range, and back."""

import math
from typing import NamedTuple

import numpy as np

from sparseloom.arrays.range import TAMING_REACH, keep_in_range, unit_scale
from sparseloom.arrays.smoothing import doubled, halved, smooth
from sparseloom.noise.evenness import Unevenness
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture, Window
from sparseloom.noise.spectrum import equivalent_sigma
from sparseloom.restoration import colour, flux
from sparseloom.restoration.guarded_engine import GuardedEngine

LARGEST_CHANGE = 5.0  # in sigmas; Gaussian noise exceeds it at one pixel in two million
BLOTCHY = 6.0  # times the mean variance: noise that has this much in its lowest cosines is also removed at half size
COARSE_SHARES = (0.6, 0.35)  # of that deviation, at half and at quarter size


def _without_blotches(
    noisy: np.ndarray, restored: np.ndarray, sigmas: list[float], engine: GuardedEngine
) -> np.ndarray:
    """Take the lowest frequencies of a (height, width) plane from its restoration at half size."""
    if not sigmas or min(noisy.shape) < 16:
        return restored
    small = halved(noisy)
    coarse = _without_blotches(small, engine.denoise(small[..., None], sigmas[0])[..., 0], sigmas[1:], engine)
    return restored + doubled(coarse - halved(restored), noisy.shape)


class Pass(NamedTuple):
    engine: GuardedEngine
    parts: slice
    strength: float | np.ndarray  # a spectrum is (channels, 64)
    means: np.ndarray
    scale: float
    uneven: Unevenness | None
    has_spots: bool  # whether it is light, and not a difference
    at_half_size: bool

    @property
    def sigma(self) -> float:
        return equivalent_sigma(self.strength)

    def _coarse_sigmas(self) -> list[float]:
        if not isinstance(self.strength, np.ndarray) or len(self.strength) > 1:
            return []
        lowest = float(self.strength[0, [1, 8, 9]].mean())
        return [share * lowest**0.5 for share in COARSE_SHARES] if lowest > BLOTCHY * self.sigma**2 else []

    def reach(self) -> tuple[int, int]:
        """How far a pixel can affect another, and what tiles must start at multiples of."""
        zoom = 2 if self.at_half_size else 2 ** len(self._coarse_sigmas())
        # The far ends of a deep model's reach and of taming's are each too faint to add up to anything.
        halo = max(zoom * self.engine.halo, TAMING_REACH + min(self.engine.halo, 48)) + flux.SPOT_REACH
        return halo, zoom * self.engine.multiple

    def local(self, window: Window) -> np.ndarray:
        """The noise's deviation over `sigma`."""
        return np.ones((1, 1), np.float32) if self.uneven is None else self.uneven.within(window)

    def for_band(self, means: np.ndarray, strength: float, contrast: float) -> "Pass":
        """For a mixture of planes, whose noise and signal are this many times a plane's."""
        least, most = (self.sigma * strength / end for end in reversed(self.engine.sigma_range))
        return self._replace(
            strength=self.strength * strength ** (1 + isinstance(self.strength, np.ndarray)),
            means=means,
            scale=min(max(self.scale * contrast, least), most),
            has_spots=False,
        )

    def _restored(self, unit: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        if self.at_half_size:
            return colour.denoised_at_half_size(unit[..., 0], self.sigma / self.scale, self.engine)[..., None]
        shown = unit if unit.shape[2] == self.engine.channels else unit.repeat(3, axis=2)  # grey, for a colour model
        strength = self.strength / self.scale ** (1 + isinstance(self.strength, np.ndarray))
        restored = self.engine.denoise(shown, strength, known)
        restored = restored if shown is unit else restored.mean(axis=2, keepdims=True)
        if coarse := [sigma / self.scale for sigma in self._coarse_sigmas()]:
            return _without_blotches(unit[..., 0], restored[..., 0], coarse, self.engine)[..., None]
        return restored

    def moderate(self, noise: np.ndarray, values: np.ndarray, sigma: float) -> None:
        """In place, on the noise found in `values`, in units of `sigma`: bound it, and leave spots their flux."""
        np.clip(noise, -LARGEST_CHANGE, LARGEST_CHANGE, out=noise)
        for c in range(noise.shape[2] if self.has_spots else 0):
            flux.keep_spots(noise[..., c], values[..., c] / sigma - noise[..., c])

    def removed(self, tile: np.ndarray, window: Window, known: np.ndarray | None) -> np.ndarray:
        """The noise that the model finds in its parts of a stabilised tile."""
        tile, sigma, local = tile[..., self.parts], self.sigma, self.local(window)
        unit = (tile - self.means) / np.float32(self.scale)
        for plane in np.moveaxis(unit, 2, 0):
            if self.uneven is not None:  # dividing the picture itself would draw the map into it
                plane[:] = (plane - smooth(plane, 1, 2, 4, 8)) / local
            # A model with no range of noise has none of values either.
            keep_in_range(plane, sigma / self.scale, tame=math.isfinite(self.engine.sigma_range[1]))
        unit -= self._restored(unit, known)
        unit *= self.scale / sigma
        self.moderate(unit, tile, sigma)
        unit *= local[..., None] * np.float32(sigma)
        return unit


def passes_for(picture: Picture, noise: Noise, engine: GuardedEngine, mixed: bool) -> list[Pass]:
    """`mixed` says that the parts are brightness and colour differences. A grey model takes the parts in turn."""
    if not noise.noisy or not any(noise.sigmas):
        return []
    levels, white = noise.levels(picture, mixed), noise.spectra is None
    plain = colour.plain_differences(picture, noise) if mixed and white else []

    def one(first: int, stop: int, strength: float | np.ndarray) -> Pass:
        sigma, means = equivalent_sigma(strength), np.array([each.mean for each in levels[first:stop]], np.float32)
        scale = unit_scale(levels[first:stop], sigma, engine.sigma_range)
        small = first in plain and colour.HALVED_NOISE * sigma / scale >= engine.sigma_range[0]
        uneven = noise.uneven[first] if noise.uneven else None
        return Pass(engine, slice(first, stop), strength, means, scale, uneven, white and not (mixed and first), small)

    if engine.channels == 1:
        strengths = noise.sigmas if noise.spectra is None else noise.spectra[:, None]
        return [one(c, c + 1, strengths[c]) for c in noise.noisy if np.any(strengths[c])]
    if noise.spectra is None:
        return [one(0, len(levels), max(*noise.sigmas, 1.0))]
    spectra = noise.spectra if noise.opponent else np.tile(noise.spectra[noise.noisy].mean(axis=0), (3, 1))
    return [one(0, len(levels), spectra)]
