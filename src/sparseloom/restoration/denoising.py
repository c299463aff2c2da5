"""Denoise one picture: make its noise uniform, bring it to the model's range, run it in tiles, and go back."""

import math
from typing import NamedTuple

import numpy as np

from sparseloom.arrays.holes import smooth_fill
from sparseloom.arrays.range import TAMING_REACH, Levels, keep_in_range, unit_scale
from sparseloom.arrays.rounding import keeping_totals
from sparseloom.arrays.smoothing import doubled, halved, smooth
from sparseloom.arrays.tiling import tiles
from sparseloom.core.threads import serial_blas
from sparseloom.noise.evenness import Unevenness
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture, Window
from sparseloom.noise.spectrum import equivalent_sigma
from sparseloom.restoration import colour, flux
from sparseloom.restoration.guarded_engine import GuardedEngine

LARGEST_CHANGE = 5.0  # in sigmas; Gaussian noise exceeds it at one pixel in two million
STRIP_PIXELS = 2**19
BLOTCHY = 6.0  # times the mean variance: noise that has this much in its lowest cosines is also removed at half size
COARSE_SHARES = (0.6, 0.35)  # of that deviation, at half and at quarter size


class _Pass(NamedTuple):
    """One run of the model, over one part of the picture or, for a colour model, over all."""

    parts: slice
    strength: float | np.ndarray  # a spectrum is (channels, 64)
    sigma: float
    means: np.ndarray
    scale: float

    def coarse_sigmas(self) -> list[float]:
        if not isinstance(self.strength, np.ndarray) or len(self.strength) > 1:
            return []
        lowest = float(self.strength[0, [1, 8, 9]].mean())
        return [share * lowest**0.5 for share in COARSE_SHARES] if lowest > BLOTCHY * self.sigma**2 else []


def _pass(parts: slice, strength: float | np.ndarray, levels: list[Levels], engine: GuardedEngine) -> _Pass:
    sigma, means = equivalent_sigma(strength), np.array([each.mean for each in levels[parts]], np.float32)
    return _Pass(parts, strength, sigma, means, unit_scale(levels[parts], sigma, engine.sigma_range))


def _without_blotches(
    noisy: np.ndarray, restored: np.ndarray, sigmas: list[float], engine: GuardedEngine
) -> np.ndarray:
    """Take the lowest frequencies of a (height, width) plane from its restoration at half size."""
    if not sigmas or min(noisy.shape) < 16:
        return restored
    small = halved(noisy)
    coarse = _without_blotches(small, engine.denoise(small[..., None], sigmas[0])[..., 0], sigmas[1:], engine)
    return restored + doubled(coarse - halved(restored), noisy.shape)


class _Denoising:
    def __init__(self, picture: Picture, noise: Noise, engine: GuardedEngine) -> None:
        self._picture, self._noise, self._engine = picture, noise, engine
        self._mixed = noise.opponent and engine.channels == 1
        levels = noise.levels(picture, self._mixed)
        if engine.channels == 1:
            strengths = noise.sigmas if noise.spectra is None else noise.spectra[:, None]
            passes = [_pass(slice(c, c + 1), strengths[c], levels, engine) for c in noise.noisy if np.any(strengths[c])]
        elif noise.spectra is None:
            passes = [_pass(slice(None), max(*noise.sigmas, 1.0), levels, engine)]
        else:
            spectra = noise.spectra if noise.opponent else np.tile(noise.spectra[noise.noisy].mean(axis=0), (3, 1))
            passes = [_pass(slice(None), spectra, levels, engine)]
        self._passes = passes
        self._blotchy_colour = self._mixed and noise.spectra is not None and len(passes) == 3

    def _read(self, window: Window) -> np.ndarray:
        """Stabilised, and filled in smoothly where pixels do not count."""
        with np.errstate(invalid="ignore", over="ignore"):
            tile = self._noise.stabilise(self._picture.read(window))
        if self._picture.counted is not None:
            for c in self._noise.noisy:
                counted = self._picture.counted[window][..., c]
                usual = self._noise.variances[c].stabilise(np.array([self._noise.variances[c].level]))[0]
                tile[..., c] = np.where(counted, tile[..., c], usual)
                if counted.any():
                    # From local means: a noisy edge that was drawn outwards would pass for detail.
                    means = smooth(tile[..., c] * counted, 1, 1) / np.maximum(smooth(counted, 1, 1), 1e-6)
                    np.copyto(tile[..., c], smooth_fill(means, counted), where=~counted)
        return tile @ self._noise.basis.T if self._mixed else tile

    def _uneven(self, run: _Pass) -> Unevenness | None:
        return self._noise.uneven[run.parts.start or 0] if self._noise.uneven else None

    def _known(self, run: _Pass, window: Window) -> np.ndarray | None:
        if self._picture.counted is None:
            return None
        return np.asarray(self._picture.counted[window][..., slice(None) if self._mixed else run.parts].any(axis=2))

    def _removed(self, tile: np.ndarray, run: _Pass, window: Window) -> np.ndarray:
        """The noise that the model finds in these parts of a tile."""
        uneven = self._uneven(run)
        local = np.ones((1, 1), np.float32) if uneven is None else uneven.within(window)
        unit = (tile - run.means) / np.float32(run.scale)
        for plane in np.moveaxis(unit, 2, 0):
            if uneven is not None:  # dividing the picture itself would draw the map into it
                plane[:] = (plane - smooth(plane, 1, 2, 4, 8)) / local
            # A model with no range of noise has none of values either.
            keep_in_range(plane, run.sigma / run.scale, tame=math.isfinite(self._engine.sigma_range[1]))
        spectral = isinstance(run.strength, np.ndarray)
        shown = unit if unit.shape[2] == self._engine.channels else unit.repeat(3, axis=2)  # grey, for a colour model
        restored = self._engine.denoise(shown, run.strength / run.scale ** (1 + spectral), self._known(run, window))
        restored = restored if shown is unit else restored.mean(axis=2, keepdims=True)
        if coarse := [sigma / run.scale for sigma in run.coarse_sigmas()]:
            restored = _without_blotches(unit[..., 0], restored[..., 0], coarse, self._engine)[..., None]
        unit -= restored
        unit *= run.scale / run.sigma
        np.clip(unit, -LARGEST_CHANGE, LARGEST_CHANGE, out=unit)
        if not spectral:
            for c in range(1 if self._mixed and run.parts.start == 0 else 0 if self._mixed else unit.shape[2]):
                flux.keep_spots(unit[..., c], tile[..., c] / run.sigma - unit[..., c])
        unit *= local[..., None] * np.float32(run.sigma)
        return unit

    def _reach(self) -> tuple[int, int]:
        """How far a pixel can affect another, and what tiles must start at multiples of."""
        zoom = 2 ** max(len(each.coarse_sigmas()) for each in self._passes)
        # The far ends of a deep model's reach and of taming's are each too faint to add up to anything.
        halo = max(zoom * self._engine.halo, TAMING_REACH + min(self._engine.halo, 48)) + flux.SPOT_REACH
        return halo, math.lcm(zoom * self._engine.multiple, flux.MULTIPLE)

    def _put_back(self, tile: np.ndarray, window: Window, inner: Window, out: np.ndarray, limits: np.ndarray) -> None:
        """In strips, as it works in double precision."""
        top, left = window[0].start, window[1].start
        for c in self._noise.noisy:
            variance = self._noise.variances[c]
            margin = flux.REACH if variance.gain else 0
            rows = max(STRIP_PIXELS // tile.shape[1] // flux.MULTIPLE, 1, margin // 2) * flux.MULTIPLE
            for start in range(inner[0].start, inner[0].stop, rows):
                stop, first = min(start + rows, inner[0].stop), max(start - margin, 0)
                strip = tile[first : stop + margin, :, c]
                place = np.s_[top + first : top + first + len(strip), window[1]]
                counted = None if self._picture.counted is None else self._picture.counted[place][..., c]
                values = variance.restore(strip)
                np.clip(values, *limits[c], out=values)
                if variance.gain:
                    flux.keep_totals(self._picture.read(place)[..., c], values, counted, variance)
                    np.clip(values, *limits[c], out=values)
                core = np.s_[start - first : stop - first, inner[1]]
                target = out[top + start : top + stop, left + inner[1].start : left + inner[1].stop, c]
                kept = True if counted is None else counted[core]
                np.copyto(target, keeping_totals(np.where(kept, values[core], 0), out.dtype), where=kept)

    def into(self, out: np.ndarray) -> None:
        values, counted = self._picture[:2]
        limits = np.zeros((values.shape[2], 2))
        for c in self._noise.noisy:  # no estimate lies beyond all that was measured
            measured = values[..., c] if counted is None else values[..., c][counted[..., c]]
            limits[c] = (measured.min(), measured.max()) if measured.size else 0
        halo, multiple = self._reach()
        halo += flux.REACH * any(each.gain for each in self._noise.variances) + colour.REACH * self._blotchy_colour
        for window, _, inner in tiles(values.shape, halo, multiple, self._engine.tile_pixels()):
            tile = self._read(window)
            for each in self._passes:
                tile[..., each.parts] -= self._removed(tile[..., each.parts], each, window)
            if self._blotchy_colour:
                colour.follow_brightness(tile, [each.sigma for each in self._passes])
            self._put_back(tile @ self._noise.basis if self._mixed else tile, window, inner, out, limits)


def denoise_picture(picture: Picture, noise: Noise, engine: GuardedEngine, dtype: np.dtype) -> np.ndarray:
    """A grey model takes a colour picture's parts in turn."""
    out = picture.values.astype(dtype)
    if noise.noisy and any(noise.sigmas):
        with serial_blas():
            _Denoising(picture, noise, engine).into(out)
    return out
