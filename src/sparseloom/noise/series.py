"""The noise of each plane of a stack: one model for each channel, unless a plane's really differs."""

from dataclasses import replace
from statistics import median

import numpy as np

from sparseloom.io.stack import Index, Stack
from sparseloom.noise.evenness import strength, unevenness
from sparseloom.noise.measuring import measure_noise, white_noise
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture
from sparseloom.noise.sampling import SIZE, energies

SEQUENCES = "ZTQI"  # axes along which planes show one channel of one scene
POOLED = 6  # planes
OTHER_STRENGTH = 1.1
MISFIT = 1.3


def _fit(picture: Picture, noise: Noise) -> tuple[float | None, Noise]:
    """The deviation of a picture's noise over the model's, if it shows; and the model with its unevenness."""
    taken = picture.sample(SIZE)
    strengths, maps = [], []
    for c, variance in enumerate(noise.variances):
        found = energies(taken.patches[..., c], variance.level) if variance.sigma else None
        strengths.append(found and strength(found, variance.level, variance))
        maps.append(found and unevenness(taken, found, variance.level, variance))
    shown = [each for each in strengths if each]
    if any(maps) and noise.spectra is None:
        noise = replace(noise, uneven=(next(filter(None, maps)),) * 3 if noise.opponent else tuple(maps))
    return median(shown) if shown else None, noise


class _Sequence:
    def __init__(self, pictures: list[Picture]) -> None:
        alike = [each for each in pictures if each.values.shape == pictures[0].values.shape]
        self._noise = measure_noise(alike)
        strengths = [found for each in alike if (found := _fit(each, self._noise)[0])]
        self._usual = median(strengths) if strengths else None

    def noise_of(self, picture: Picture) -> Noise:
        noise, usual = self._noise, self._usual
        if noise.noisy and len(noise.variances) == picture.values.shape[2]:
            own, fitted = _fit(picture, noise)
            if not own or (usual and 1 / MISFIT < usual < MISFIT and 1 / OTHER_STRENGTH < own / usual < OTHER_STRENGTH):
                return fitted
        return measure_noise([picture])


class StackNoise:
    """A given `sigma` means white noise of that level, with no stripes."""

    def __init__(self, stack: Stack, sigma: float | None) -> None:
        self._stack, self._sigma = stack, sigma
        self._along = [axis for axis, letter in enumerate(stack.axes) if letter in SEQUENCES]
        self._sequences: dict[Index, _Sequence] = {}

    def sequence_of(self, index: Index) -> Index:
        """The index of the first plane of the same channel and position."""
        return tuple(0 if axis in self._along else place for axis, place in enumerate(index))

    def label_of(self, index: Index) -> str:
        """Such as C2, counted from 1."""
        named = zip(self._stack.axes, index, self._stack.shape)
        return " ".join(
            f"{letter}{place + 1}" for letter, place, length in named if letter not in SEQUENCES and length > 1
        )

    def _picture(self, index: Index) -> Picture:
        return Picture.of(self._stack[index], self._stack.no_data, find_stripes=self._sigma is None)

    def __getitem__(self, index: Index) -> tuple[Picture, Noise]:
        picture, first = self._picture(index), self.sequence_of(index)
        if self._sigma is not None:
            return picture, white_noise(picture, self._sigma)
        lengths = [length if axis in self._along else 1 for axis, length in enumerate(self._stack.shape)]
        if (count := int(np.prod(lengths))) == 1:
            return picture, measure_noise([picture])
        if first not in self._sequences:
            numbers = (2 * np.arange(min(count, POOLED)) + 1) * count // (2 * min(count, POOLED))
            places = np.transpose(np.unravel_index(numbers, lengths)) + first
            self._sequences[first] = _Sequence([self._picture(tuple(place)) for place in places.tolist()])
        return picture, self._sequences[first].noise_of(picture)
