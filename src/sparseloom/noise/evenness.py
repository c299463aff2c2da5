"""How the strength of noise changes from place to place, as across a mosaic, and from plane to plane."""

from dataclasses import dataclass

import numpy as np

from sparseloom.arrays.holes import smooth_fill
from sparseloom.arrays.smoothing import dilate, smooth
from sparseloom.noise.sampling import SIZE, Energies, Sample
from sparseloom.noise.variance import Variance

WHITE = 1.3  # a patch shows noise alone if its low energy is under this many times the high energy around it
UNEVEN = 1.3  # between the deviations in the noisiest and the quietest tenth
MIN_WITNESSES = 200
LIMIT = 8.0


def _ratios(patches: Energies, level: float, variance: Variance) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's high energy over what the model expects, and whether it has enough photons to tell."""
    expected = variance.at(patches.mean + level)
    return patches.high / expected, ~patches.repetitive & ~patches.clipped & (expected > variance.gain**2)


def strength(patches: Energies, level: float, variance: Variance) -> float | None:
    """The deviation of the noise in these patches, over the model's. None if too few show it."""
    ratios, usable = _ratios(patches, level, variance)
    if np.count_nonzero(usable) < MIN_WITNESSES / 2:
        return None
    busy = (patches.low / variance.at(patches.mean + level))[usable]
    return float(np.median(ratios[usable][busy <= np.quantile(busy, 0.3)])) ** 0.5


@dataclass(frozen=True, eq=False)
class Unevenness:
    """The deviation of the noise over the model's, at the middles of a sample's patches."""

    grid: np.ndarray
    step: int

    def within(self, window: tuple[slice, slice]) -> np.ndarray:
        values = self.grid
        for span in window:
            places = np.clip((np.arange(span.start, span.stop) - (SIZE - 1) / 2) / self.step, 0, len(values) - 1)
            before, share = places.astype(int), (places % 1).astype(np.float32)[:, None]
            values = (values[before] * (1 - share) + values[np.minimum(before + 1, len(values) - 1)] * share).T
        return values


def unevenness(taken: Sample, patches: Energies, level: float, variance: Variance) -> Unevenness | None:
    """None if the noise is even. Only patches that show noise alone have a say, so texture is not taken for it."""
    ratios, usable = _ratios(patches, level, variance)
    steps = (1, 2) if taken.step >= 3 else (1, 2, 4, 8)

    def around(values: np.ndarray, chosen: np.ndarray, steps: tuple[int, ...] = steps) -> tuple[np.ndarray, np.ndarray]:
        sums, shares = np.zeros((2, *taken.kept.shape), np.float32)
        sums[taken.kept], shares[taken.kept] = np.where(chosen, values, 0), chosen
        shares = smooth(shares, *steps)
        return smooth(sums, *steps) / np.maximum(shares, 1e-6), shares

    if np.count_nonzero(usable) < MIN_WITNESSES:
        return None
    logs = np.log(np.clip(ratios, LIMIT**-2, LIMIT**2))
    expected = np.exp(around(logs, usable)[0][taken.kept]) * variance.at(patches.mean + level)
    witnesses = usable & (patches.low < WHITE * expected)
    local, shares = around(logs, witnesses)
    known = shares > 0.55
    for band in (patches.low, patches.middle):  # fine stripes fill some frequencies, and noise all alike
        known &= np.abs(around(np.log((band + 1e-30) / (patches.high + 1e-30)), witnesses)[0]) < np.log(WHITE)
    if np.count_nonzero(known) < MIN_WITNESSES:
        return None
    quiet, noisy = np.quantile(local[known], [0.1, 0.9])
    if np.exp((noisy - quiet) / 2) < UNEVEN:
        return None
    # Witnesses are few at a seam, so there all patches have a say, within the range of the witnesses nearby.
    broad, reach = smooth_fill(local, known), [*steps, 2 * steps[-1], 2 * steps[-1]]
    sharp, shares = around(logs, usable, steps[:-1])
    sharp = np.where(shares > 0.5, sharp.clip(-dilate(-broad, *reach), dilate(broad, *reach)), broad)
    return Unevenness(np.exp(sharp / 2 + 0.02), taken.step)  # the mean of a logarithm is a little low
