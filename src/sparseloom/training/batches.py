"""Training examples: random crops, degraded for the task. A batch depends only on the seed and its number."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparseloom.training.recorruption import noise_like
from sparseloom.training.store import Store

RECORRUPTION = 0.3
TRIES = 8  # for a crop that is mostly data


class Batch(NamedTuple):
    degraded: Tensor
    target: Tensor
    sigma: Tensor
    mask: Tensor | None
    floor: Tensor  # the part of the mean squared error that is noise added to the target
    counted: Tensor | None = None  # 1 where a pixel counts and 0 elsewhere, if any may not

    def scored(self, restored: Tensor) -> Tensor:
        """With the target's own values where pixels do not count, so that no loss learns from them."""
        return restored if self.counted is None else torch.where(self.counted > 0, restored, self.target)


@dataclass(frozen=True)
class Degradation:
    """Noise of a level drawn from `sigma_range`; or, if `missing` is given, that range of lost pixels."""

    sigma_range: tuple[float, float]
    missing: tuple[float, float] | None = None
    masks: Sequence[np.ndarray] = ()  # the user's own, used in place of random ones


def _random_window(shape: tuple[int, ...], size: int, random: np.random.Generator) -> tuple[slice, slice]:
    top, left = (random.integers(max(side - size, 0) + 1) for side in shape[:2])
    return np.s_[top : top + size, left : left + size]


def _turned(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Under one of the eight flips and turns."""
    down, across, turn = random.integers(2, size=3)
    crop = crop[:: 1 - 2 * down, :: 1 - 2 * across]
    return crop.swapaxes(0, 1) if turn else crop


def _random_square(picture: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Small pictures are mirrored up to size."""
    crop = picture[_random_window(picture.shape, size, random)]
    if crop.shape[:2] != (size, size):
        crop = np.pad(crop, ((0, size - crop.shape[0]), (0, size - crop.shape[1]), (0, 0)), "symmetric")
    return _turned(crop, random)


class Batches:
    def __init__(self, store: Store, degradation: Degradation, count: int, size: int, seed: int, device: str) -> None:
        self._store, self._degradation, self._count, self.seed = store, degradation, count, seed
        self._size = min(size, max(min(entry.height, entry.width) for entry in store.entries))
        # Mirrored noise is not independent, so noisy pictures smaller than a crop are passed over.
        real = store.noisy or store.paired
        areas = [e.height * e.width * (not real or min(e.height, e.width) >= self._size) for e in store.entries]
        self._area_ends = np.cumsum(areas)
        self._noise = torch.Generator(device)
        self.noisy = store.noisy

    def _tensor(self, values: np.ndarray) -> Tensor:
        tensor, device = torch.from_numpy(np.ascontiguousarray(values, np.float32)), self._noise.device
        # From pinned memory, the copy does not wait for the step before to end.
        return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor

    def _masks(self, missing: tuple[float, float], random: np.random.Generator) -> np.ndarray:
        shape, own = (self._count, 1, self._size, self._size), self._degradation.masks
        if own:
            chosen = (own[index][..., None] for index in random.integers(len(own), size=self._count))
            return np.stack([_random_square(mask, self._size, random) for mask in chosen]).reshape(shape)
        masks = random.random(shape, np.float32) >= random.uniform(*missing, (self._count, 1, 1, 1))
        if missing[0] < missing[1]:  # a general model also meets scratches, which lone pixels do not teach
            for mask in masks[:, 0]:
                for top, left, length, width in random.integers((self._size, self._size, 48, 4), size=(6, 4)):
                    (mask if length % 2 else mask.T)[top : top + length, left : left + width + 1] = False
        return masks

    def _pairs(self, chosen: np.ndarray, random: np.random.Generator) -> Batch:
        crops = []
        for index in chosen:
            both = copy.deepcopy(random), random  # the same crop, flip and turn
            crops.append(
                [_random_square(self._store.pixels(index, t), self._size, r) for t, r in zip((True, False), both)]
            )
        noisy, clean = (self._tensor(each) for each in np.array(crops).transpose(1, 0, 4, 2, 3))
        sigma = self._tensor(np.array([self._store.entries[index].twin_sigma for index in chosen]))
        return Batch(noisy, clean, sigma, None, clean.new_zeros(()))

    def _noisy_square(self, index: int, random: np.random.Generator) -> np.ndarray:
        """A crop, new noise like its own, and where it counts, along the channels."""
        entry, deviation = self._store.entries[index], self._store.pixels(index, twin=True)
        for _ in range(TRIES):
            window = _random_window(deviation.shape, self._size, random)
            if (counted := deviation[window] > 0).mean() > 0.5:
                break
        noise = entry.sigma * noise_like(deviation[window], entry.spectra, random)
        return _turned(np.dstack([self._store.pixels(index)[window], noise, counted]), random)

    def _recorrupted(self, chosen: np.ndarray, random: np.random.Generator) -> Batch:
        """Recorrupted-to-recorrupted (Pang et al., 2021): the two copies' noises are independent.

        Each crop comes twice, with opposite noise, which cancels most of what the loud target adds to the gradient.
        """
        crops = np.stack([self._noisy_square(index, random) for index in chosen]).transpose(0, 3, 1, 2)
        pictures, noise, counted = self._tensor(crops).chunk(3, dim=1)
        pictures, noise, counted = torch.cat([pictures] * 2), torch.cat([noise, -noise]), torch.cat([counted] * 2)
        sigma = self._tensor(np.array([self._store.entries[index].sigma for index in chosen] * 2))
        added, level = noise / RECORRUPTION, sigma * (1 + RECORRUPTION**2) ** 0.5
        return Batch(pictures + RECORRUPTION * noise, pictures - added, level, None, added.square().mean(), counted)

    def draw(self, number: int) -> Batch:
        random = np.random.default_rng([self.seed, number])
        chosen = np.searchsorted(self._area_ends, random.integers(self._area_ends[-1], size=self._count), "right")
        if self.noisy:
            return self._recorrupted(chosen, random)
        if self._store.paired and self._degradation.missing is None:
            return self._pairs(chosen, random)
        crops = np.stack([_random_square(self._store.pixels(index), self._size, random) for index in chosen])
        pictures = self._tensor(crops.transpose(0, 3, 1, 2))
        sigma = self._tensor(random.uniform(*self._degradation.sigma_range, self._count))
        exact = pictures.new_zeros(())
        if self._degradation.missing is not None:
            mask = self._tensor(self._masks(self._degradation.missing, random))
            return Batch(pictures * mask, pictures, sigma, mask, exact)
        self._noise.manual_seed(int(random.integers(2**62)))
        noise = torch.randn(pictures.shape, generator=self._noise, device=pictures.device) * sigma.view(-1, 1, 1, 1)
        return Batch(pictures + noise, pictures, sigma, None, exact)
