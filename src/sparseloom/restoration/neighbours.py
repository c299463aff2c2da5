"""Denoise the planes of a volume or a film together, as far as they are alike.

Each plane is first denoised alone. Overlapping windows of planes are then aligned, turned into cosines along the
stack, and denoised band by band. A window's result counts where its higher bands are quiet, and the lone result
elsewhere, so nothing bleeds from unlike planes. The constants were chosen on synthetic stacks.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.motion import chained, flow_between, moved, reversed_flow, steps_of
from sparseloom.arrays.smoothing import dilate, smooth
from sparseloom.core.threads import parallel_map
from sparseloom.restoration.denoising import Denoising

DEPTH, HOP = 6, 3
MIN_SIDE = 16
QUIET = 0.3  # in sigmas: with this much in its higher bands, a window counts half
LONE_WEIGHT = 0.06  # a window whose weight would be less counts for nothing
UNLIKE = (0.15, 0.35)  # the higher bands' power over the lowest's, which is 1 for unrelated planes
PASSING = (0.4, 0.7)  # in sigmas: where what is in one plane only begins to be kept out of a window, and is in full
AGREED = 3.0  # times the others' deviation, which that must exceed
LEAST_ALIKE = 0.02  # of a window's pixels, for it to be worth the work
SHARED_NOISE = (0.1, 0.25)  # correlation between planes' removed noise: lost texture explains the first
SURPRISE = (2.4, 3.4)  # deviations of the smoothed residual: where a flash begins to count, and counts in full
SHOWN_ALONE = (0.05, 0.15)  # likewise, in sigmas, for how far the lone result must bear it out
SMOOTHED_NOISE = 0.196  # what `smooth(plane, 1, 1)` leaves of white noise


class Plane(NamedTuple):
    """The arrays are (parts, height, width), stabilised."""

    denoising: Denoising
    noisy: np.ndarray
    alone: np.ndarray


class Vote(NamedTuple):
    change: np.ndarray  # to the lone result
    weight: np.ndarray


def _ramp(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return np.clip((values - ends[0]) / (ends[1] - ends[0]), 0, 1)


def _each(function: Callable[..., np.ndarray], parts: np.ndarray, *arguments: object) -> np.ndarray:
    return np.stack([function(part, *arguments) for part in parts])


def _bands(planes: np.ndarray) -> np.ndarray:
    return np.tensordot(cosine_basis(len(planes)).astype(np.float32), planes, 1)


def _weight(bands: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """How much a window counts, from its (depth, parts, height, width) bands without noise."""
    bands = bands - np.median(bands[..., ::4, ::4], axis=(-2, -1), keepdims=True)
    bands /= QUIET * sigmas
    busy, common = _each(smooth, np.square(bands[1:]).mean(axis=0), 1, 2), _each(smooth, bands[0] ** 2, 1, 2)
    unlike = _each(smooth, busy, 4, 8, 16) / (_each(smooth, common, 4, 8, 16) + 1)
    return np.maximum(1 / (1 + busy) - LONE_WEIGHT / 2, 0) * (1 - _ramp(unlike, UNLIKE))


def _take_out_passing(noisy: np.ndarray, alone: np.ndarray, sigmas: np.ndarray) -> None:
    """In place, from both: what one denoised plane has, and all the others agree on lacking."""
    mean, gain = alone.mean(axis=0), len(alone) / (len(alone) - 1)
    broad = [np.abs(_each(smooth, each - mean, 1)) / sigmas for each in alone]
    spread = sum(np.square(each) for each in broad)
    for n, own in enumerate(broad):
        others = np.sqrt(np.maximum(spread - gain * own**2, 0) / (len(alone) - 2))
        clear = _each(smooth, _each(dilate, _ramp(gain * own - AGREED * others, PASSING), 1, 2), 1)
        passing = gain * clear * (alone[n] - mean)
        noisy[n] -= passing
        alone[n] -= passing


def _strengths(planes: list[Plane]) -> np.ndarray:
    """The deviation of each band's noise. Repeated frames or a fixed pattern put it all in the lowest."""
    removed = np.stack([(each.noisy[:, ::2, ::2] - each.alone[:, ::2, ::2]).ravel() for each in planes])
    products = removed @ removed.T
    products /= products.diagonal().mean() + 1e-30
    basis, shared = cosine_basis(len(planes)), _ramp(products.diagonal(1).mean(), SHARED_NOISE)
    return np.sqrt(np.maximum(1 + shared * ((basis @ products @ basis.T).diagonal() - 1), 0.05))


class Neighbours:
    """`self[n]` gives plane n's `Denoising` and its estimate. Asked in order, it does nothing twice."""

    def __init__(self, count: int, denoising_of: Callable[[int], Denoising]) -> None:
        self._count, self._denoising_of, self._depth = count, denoising_of, min(count, DEPTH)
        self._plane, self._flow = lru_cache(2 * DEPTH)(self._read), lru_cache(DEPTH)(self._measure_flow)
        self._votes, self._joint = lru_cache(3)(self._denoise_window), lru_cache(3)(self._count_votes)

    def release(self) -> None:
        for cache in (self._plane, self._flow, self._votes, self._joint):
            cache.cache_clear()

    def _read(self, number: int) -> Plane:
        denoising = self._denoising_of(number)
        return Plane(denoising, *(np.ascontiguousarray(np.moveaxis(each, 2, 0)) for each in denoising.whole()))

    def _measure_flow(self, number: int) -> np.ndarray:
        """To the next plane."""
        return flow_between(*(each.denoising.brightness(each.alone) for each in map(self._plane, (number, number + 1))))

    def _flows_from_middle(self, first: int) -> list[np.ndarray]:
        onward = parallel_map(self._flow, range(first, first + self._depth - 1))
        flows, middle = [np.zeros_like(onward[0])], self._depth // 2
        for flow in onward[middle:]:
            flows.append(chained(flows[-1], flow))
        for flow in reversed(onward[:middle]):
            flows.insert(0, chained(flows[0], reversed_flow(flow)))
        return flows

    def _denoise_window(self, first: int) -> list[Vote]:
        """One for each of its planes, or none."""
        planes = [self._plane(number) for number in range(first, first + self._depth)]
        middle, shape = planes[self._depth // 2].denoising, planes[0].noisy.shape[1:]
        if not middle.passes or not all(middle.mixes_with(each.denoising) for each in planes):
            return []
        flows, sigmas = self._flows_from_middle(first), middle.sigmas()

        noisy, alone = np.empty((2, self._depth, *planes[0].noisy.shape), np.float32)

        def align(n: int) -> None:
            steps = steps_of(flows[n], shape)
            noisy[n], alone[n] = (_each(moved, parts, steps, True) for parts in planes[n][1:])

        parallel_map(align, range(self._depth))
        if np.mean(_weight(_bands(alone), sigmas) > LONE_WEIGHT) < LEAST_ALIKE:
            return []
        if self._depth > 3:
            _take_out_passing(noisy, alone, sigmas)
        noisy, alone = _bands(noisy), _bands(alone)
        for n, (band, strength) in enumerate(zip(noisy, _strengths(planes))):
            middle.denoise_band(np.moveaxis(band, 0, 2), float(strength), 1 if n else self._depth**0.5)
        weight, shares = _weight(noisy, sigmas), np.hanning(self._depth + 2)[1:-1].tolist()
        noisy -= alone
        changes = np.tensordot(cosine_basis(self._depth).T.astype(np.float32), noisy, 1)

        def back(n: int) -> Vote:
            steps = steps_of(reversed_flow(flows[n]), shape)
            return Vote(_each(moved, changes[n], steps, True), shares[n] * _each(moved, weight, steps))

        return parallel_map(back, range(self._depth))

    def _count_votes(self, number: int) -> Vote:
        """The change that the windows make to a plane; and where it has lost something that was in this plane only."""
        last = self._count - self._depth
        firsts = [
            n for n in range(max(number - self._depth + 1, 0), min(number, last) + 1) if n % HOP == 0 or n == last
        ]
        votes = [found[number - first] for first in firsts if (found := self._votes(first))]
        denoising, noisy, alone = self._plane(number)
        if not votes:
            return Vote(*np.zeros((2, *alone.shape), np.float32))
        changes, weights = np.stack(votes, axis=1)
        change = (changes * weights).sum(axis=0) / (weights.sum(axis=0) + LONE_WEIGHT)
        sigmas, missed = denoising.sigmas(), _each(smooth, noisy - alone - change, 1, 1)
        usual = np.maximum(1.4 * np.median(np.abs(missed[:, ::3, ::3]), (1, 2), keepdims=True), SMOOTHED_NOISE * sigmas)
        lost = _each(smooth, -change, 1) / sigmas
        flashes = _ramp(missed * np.sign(lost) / usual, SURPRISE) * _ramp(np.abs(lost), SHOWN_ALONE)
        return Vote(change, _each(smooth, _each(dilate, flashes, 1, 2), 1))

    def __getitem__(self, number: int) -> tuple[Denoising, np.ndarray]:
        # A flash leaves ghosts in the planes beside it, so the lone result stands there too.
        near = {n: self._joint(n) for n in range(max(number - 1, 0), min(number + 2, self._count))}
        denoising, noisy, alone = self._plane(number)
        change, flashes = near[number]
        estimate = alone + change * (1 - np.max([each.weight for each in near.values()], axis=0))
        estimate += flashes * _each(smooth, noisy - estimate, 1, 1)
        return denoising, np.moveaxis(estimate, 0, 2)
