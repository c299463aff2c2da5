"""Denoise one picture: make its noise uniform, bring it to the model's range, run it in tiles, and go back."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from sparseloom.arrays.holes import smooth_fill
from sparseloom.arrays.rounding import keeping_totals
from sparseloom.arrays.smoothing import smooth
from sparseloom.arrays.tiling import Tile, tiles
from sparseloom.core.threads import serial_blas
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture, Window
from sparseloom.restoration import colour, flux
from sparseloom.restoration.guarded_engine import GuardedEngine
from sparseloom.restoration.passes import Pass, passes_for

STRIP_PIXELS = 2**19
OTHER_NOISE = 1.5  # between variances


class Denoising:
    """Its arrays are (height, width, parts) and stabilised, unless they are said to be otherwise."""

    def __init__(self, picture: Picture, noise: Noise, engine: GuardedEngine) -> None:
        self.picture, self.noise, self._engine = picture, noise, engine
        self._mixed = noise.opponent and engine.channels == 1
        self.passes = passes_for(picture, noise, engine, self._mixed)
        self._blotchy_colour = self._mixed and noise.spectra is not None and len(self.passes) == 3
        # Planes can be denoised together only if this is equal.
        self.layout = picture.values.shape, self._mixed, [each.parts for each in self.passes]

    def _read(self, window: Window) -> np.ndarray:
        """Stabilised, and filled in smoothly where pixels do not count."""
        with np.errstate(invalid="ignore", over="ignore"):
            tile = self.noise.stabilise(self.picture.read(window))
        if self.picture.counted is not None:
            for c in self.noise.noisy:
                counted = self.picture.counted[window][..., c]
                usual = self.noise.variances[c].stabilise(np.array([self.noise.variances[c].level]))[0]
                tile[..., c] = np.where(counted, tile[..., c], usual)
                if counted.any():
                    # From local means: a noisy edge that was drawn outwards would pass for detail.
                    means = smooth(tile[..., c] * counted, 1, 1) / np.maximum(smooth(counted, 1, 1), 1e-6)
                    np.copyto(tile[..., c], smooth_fill(means, counted), where=~counted)
        return tile @ self.noise.basis.T if self._mixed else tile

    def _known(self, run: Pass, window: Window) -> np.ndarray | None:
        if self.picture.counted is None:
            return None
        return np.asarray(self.picture.counted[window][..., slice(None) if self._mixed else run.parts].any(axis=2))

    def _tiles(self) -> Iterator[Tile]:
        halos, multiples = zip((0, flux.MULTIPLE), *(each.reach() for each in self.passes))
        more = flux.REACH * any(each.gain for each in self.noise.variances) + colour.REACH * self._blotchy_colour
        return tiles(self.picture.values.shape, max(halos) + more, math.lcm(*multiples), self._engine.tile_pixels())

    def take_out(self, tile: np.ndarray, removed: Iterable[np.ndarray]) -> np.ndarray:
        """Turn a tile into its estimate, in place, given the noise that was found for each pass."""
        for each, noise in zip(self.passes, removed, strict=True):
            tile[..., each.parts] -= noise
        if self._blotchy_colour:
            colour.follow_brightness(tile, [each.sigma for each in self.passes])
        return tile

    def _estimate(self, window: Window) -> np.ndarray:
        tile = self._read(window)
        return self.take_out(tile, (each.removed(tile, window, self._known(each, window)) for each in self.passes))

    def _everything(self) -> Window:
        return slice(0, len(self.picture.values)), slice(0, self.picture.values.shape[1])

    def stabilised(self) -> np.ndarray:
        return self._read(self._everything())

    def whole(self) -> tuple[np.ndarray, np.ndarray]:
        """The picture, and its estimate."""
        estimate = np.empty(self.picture.values.shape, np.float32)
        for window, core, inner in self._tiles():
            estimate[core] = self._estimate(window)[inner]
        return self.stabilised(), estimate

    def mixes_with(self, other: "Denoising") -> bool:
        """Whether a scene looks the same in both once it is stabilised, which takes noise of about one strength."""
        return self.layout == other.layout and all(
            1 / OTHER_NOISE < theirs.at(np.array(own.level)) / own.sigma**2 < OTHER_NOISE
            for own, theirs in zip(self.noise.variances, other.noise.variances)
            if own.sigma
        )

    def sigmas(self) -> np.ndarray:
        """The noise's deviation, as (parts, height or 1, width or 1)."""
        found = [np.ones((1, 1), np.float32)] * self.picture.values.shape[2]
        for each in self.passes:
            local = each.local(self._everything()) * np.float32(each.sigma / self.noise.factor)
            found[each.parts] = [local] * len(each.means)
        return np.stack(np.broadcast_arrays(*found))

    def brightness(self, parts: np.ndarray) -> np.ndarray:
        """Of (parts, height, width), in units of its noise."""
        chosen = (parts / self.sigmas().mean(axis=(1, 2), keepdims=True))[: 1 if self._mixed else None]
        return np.asarray(chosen.sum(axis=0) / np.float32(len(chosen) ** 0.5))

    def denoise_band(self, band: np.ndarray, strength: float, contrast: float) -> None:
        """In place, on a mixture of planes like this one, whose noise and signal are this many times its own."""
        noisy = band.copy()
        for each in self.passes:
            run = each.for_band(noisy[::4, ::4, each.parts].mean(axis=(0, 1)), strength, contrast)
            for window, core, inner in self._tiles():
                band[core][..., each.parts] -= run.removed(noisy[window], window, None)[inner]

    def _put_back(self, tile: np.ndarray, window: Window, inner: Window, out: np.ndarray, limits: np.ndarray) -> None:
        """In strips, as it works in double precision."""
        top, left = window[0].start, window[1].start
        for c in self.noise.noisy:
            variance = self.noise.variances[c]
            margin = flux.REACH if variance.gain else 0
            rows = max(STRIP_PIXELS // tile.shape[1] // flux.MULTIPLE, 1, margin // 2) * flux.MULTIPLE
            for start in range(inner[0].start, inner[0].stop, rows):
                stop, first = min(start + rows, inner[0].stop), max(start - margin, 0)
                strip = tile[first : stop + margin, :, c]
                place = np.s_[top + first : top + first + len(strip), window[1]]
                counted = None if self.picture.counted is None else self.picture.counted[place][..., c]
                values = variance.restore(strip)
                np.clip(values, *limits[c], out=values)
                if variance.gain:
                    flux.keep_totals(self.picture.read(place)[..., c], values, counted, variance)
                    np.clip(values, *limits[c], out=values)
                core = np.s_[start - first : stop - first, inner[1]]
                target = out[top + start : top + stop, left + inner[1].start : left + inner[1].stop, c]
                kept = True if counted is None else counted[core]
                np.copyto(target, keeping_totals(np.where(kept, values[core], 0), out.dtype), where=kept)

    def result(self, dtype: np.dtype, estimate: np.ndarray | None = None) -> np.ndarray:
        """In the picture's own units: the given estimate, or else the model's."""
        values, counted = self.picture[:2]
        out, limits = values.astype(dtype), np.zeros((values.shape[2], 2))
        for c in self.noise.noisy:  # no estimate lies beyond all that was measured
            measured = values[..., c] if counted is None else values[..., c][counted[..., c]]
            limits[c] = (measured.min(), measured.max()) if measured.size else 0
        for window, _, inner in self._tiles() if self.passes else ():
            tile = self._estimate(window) if estimate is None else estimate[window]
            self._put_back(tile @ self.noise.basis if self._mixed else tile, window, inner, out, limits)
        return out


def denoise_picture(picture: Picture, noise: Noise, engine: GuardedEngine, dtype: np.dtype) -> np.ndarray:
    with serial_blas():
        return Denoising(picture, noise, engine).result(dtype)
