"""Denoise a volume or a film with a dictionary of 3-D patches: code every window of planes, and average."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sparseloom.arrays.smoothing import smooth
from sparseloom.arrays.tiling import tiles
from sparseloom.restoration.denoising import Denoising
from sparseloom.restoration.guarded_engine import GuardedEngine
from sparseloom.restoration.passes import Pass


class Whitened(NamedTuple):
    """A pass's parts of one plane, in units of their own noise, which may differ from plane to plane."""

    values: np.ndarray  # (height, width, parts)
    deviation: np.ndarray


def _whitened(run: Pass, stabilised: np.ndarray) -> Whitened:
    values = stabilised[..., run.parts] - run.means
    deviation = run.local((slice(0, len(values)), slice(0, values.shape[1])))[..., None] * np.float32(run.sigma)
    for plane in np.moveaxis(values, 2, 0) if run.uneven is not None else ():
        plane -= smooth(plane, 1, 2, 4, 8)  # dividing the picture itself would draw the map into it
    return Whitened(values / deviation, deviation)


class Blocks:
    """`self[n]` gives plane n's `Denoising` and its estimate. Asked in order, it does nothing twice."""

    def __init__(self, engine: GuardedEngine, count: int, denoising_of: Callable[[int], Denoising]) -> None:
        self._engine, self._count, self._denoising_of = engine, count, denoising_of
        self._plane, self._window = lru_cache(2 * engine.depth)(self._read), lru_cache(engine.depth)(self._code_window)

    def release(self) -> None:
        self._plane.cache_clear()
        self._window.cache_clear()

    def _read(self, number: int) -> tuple[Denoising, list[Whitened]]:
        denoising = self._denoising_of(number)
        stabilised = denoising.stabilised()
        return denoising, [_whitened(run, stabilised) for run in denoising.passes]

    def _noise_in(self, planes: list[np.ndarray]) -> list[np.ndarray]:
        engine, parts = self._engine, planes[0].shape[2]
        block = np.concatenate([plane.repeat(engine.channels // parts, axis=2) for plane in planes], axis=2)
        noise = np.empty_like(block)
        for window, core, inner in tiles(block.shape, engine.halo, engine.multiple, engine.tile_pixels()):
            noise[core] = block[core] - engine.denoise(block[window], 1.0)[inner]
        found = np.split(noise, len(planes), axis=2)  # grey was shown to a colour model three times over
        return found if parts == engine.channels else [each.mean(axis=2, keepdims=True) for each in found]

    def _code_window(self, first: int) -> list[list[np.ndarray]]:
        """The noise, by plane and pass. A plane that cannot mix with the others gives its place to the nearest."""
        planes = [self._plane(first + n) for n in range(self._engine.depth)]
        noise: list[list[np.ndarray]] = [[] for _ in planes]
        for leader, (denoising, own) in enumerate(planes):
            alike = [n for n, (other, _) in enumerate(planes) if other.layout == denoising.layout]
            nearest = [alike[np.abs(np.subtract(alike, n)).argmin()] for n in range(len(planes))]
            for run in range(len(own) if leader == alike[0] else 0):
                found = self._noise_in([planes[n][1][run].values for n in nearest])
                for n in alike:
                    noise[n].append(found[n])
        return noise

    def __getitem__(self, number: int) -> tuple[Denoising, np.ndarray]:
        depth = self._engine.depth
        firsts = range(max(number - depth + 1, 0), min(number, self._count - depth) + 1)
        votes = [self._window(first)[number - first] for first in firsts]
        denoising, whitened = self._plane(number)
        removed = []
        for run, (values, deviation), found in zip(denoising.passes, whitened, zip(*votes)):
            noise = np.mean(found, axis=0)
            run.moderate(noise, values, 1.0)
            removed.append(noise * deviation)
        return denoising, denoising.take_out(denoising.stabilised(), removed)
