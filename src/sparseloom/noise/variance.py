"""Noise whose variance is affine in the signal: fit it, make it uniform, and go back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparseloom.noise.sampling import Energies

MIN_BIN = 50  # patches
FLAT_SHARE = 0.3
LOW_LEAK, MIDDLE_LEAK = 0.05, 0.4
MIN_VARIANCE_RATIO = 1.4  # between bright and dark, to call the noise signal-dependent
TEXTURED = 2.6  # with more middle energy than this many times the high, a bin shows texture and not noise
SMOOTH = 15.0  # and with this many, things such as stars, whose spectrum ends before the high frequencies
CLIPPED = 0.3  # of a bin's patches; with more at the picture's extremes, some of its variance is hidden


@dataclass(frozen=True)
class Variance:
    """`sigma`² at the value `level`, growing by `gain` a unit: Poisson-Gaussian if that is above 0.

    `floor` is the least variance that the fit is trusted for.
    """

    sigma: float
    level: float = 0.0
    gain: float = 0.0
    floor: float = 0.0

    def at(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(self.sigma**2 + self.gain * (values - self.level), self.floor)

    def _knee(self) -> float:
        return 2 * (self.floor / self.gain**2 + 3 / 8) ** 0.5

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        """To float32 with noise of unit variance: the generalised Anscombe transform, linear below the floor."""
        exact = np.float32 if values.itemsize <= 2 or values.dtype == np.float32 else np.float64
        shifted = np.subtract(values, self.level, dtype=exact)
        if not self.gain:
            shifted /= self.sigma or 1
            return shifted.astype(np.float32, copy=False)
        knee = self._knee()
        shifted /= self.gain
        shifted += (self.sigma / self.gain) ** 2 + 3 / 8
        shifted *= 4
        below = np.minimum(shifted - knee**2, 0) / (2 * knee)
        below += np.sqrt(np.maximum(shifted, knee**2, out=shifted), out=shifted)
        return below.astype(np.float32, copy=False)

    def restore(self, stable: np.ndarray) -> np.ndarray:
        """The float64 mean of the values whose stabilised mean is `stable`.

        The closed-form unbiased inverse of Mäkitalo and Foi (2013).
        """
        if not self.gain:
            return stable.astype(np.float64) * (self.sigma or 1) + self.level
        knee, root = self._knee(), 1.5**0.5
        above = np.maximum(stable, knee, dtype=np.float64)
        counts = above**2 / 4 - 1 / 8 + (root / 4 + (5 / 8 * root / above - 11 / 8) / above) / above
        counts += (stable - above) * knee / 2
        return (counts - (self.sigma / self.gain) ** 2) * self.gain + self.level


class Bins(NamedTuple):
    """The means of the `Energies` of each bin's flattest patches, from dark to bright."""

    mean: np.ndarray
    low: np.ndarray
    middle: np.ndarray
    high: np.ndarray
    clipped: np.ndarray
    count: np.ndarray  # type: ignore[assignment]

    def only(self, chosen: np.ndarray) -> "Bins":
        return Bins(*(each[chosen] for each in self))


def _bins(means: np.ndarray) -> list[np.ndarray]:
    """Indices of patches of like brightness: equal counts, cut again so that rare bright ones get their own."""
    order = np.argsort(means, kind="stable")
    darkest, brightest = np.percentile(means, [0.1, 99.9])
    even = np.searchsorted(means[order], darkest + (brightest - darkest) * np.linspace(0, 1, 9)[1:-1] ** 2)
    cuts, least = [0], min(max(len(means) // 100, MIN_BIN), 2 * MIN_BIN)
    for cut in sorted({*even.tolist(), *(len(means) * np.arange(1, 8) // 8).tolist()}):
        if cut - cuts[-1] >= least and len(means) - cut >= least:
            cuts.append(cut)
    return np.split(order, cuts[1:])


def _flattest_by_brightness(patches: Energies) -> Bins:
    """After Ponomarenko et al. (2007): low frequencies pick the flat patches, and high ones measure their noise."""
    rows = []
    for members in _bins(patches.mean):
        chosen = members[np.argsort(patches.low[members], kind="stable")[: max(int(FLAT_SHARE * len(members)), 1)]]
        chosen = chosen[patches.high[chosen] <= 4 * np.median(patches.high[chosen])]  # hot pixels
        rows.append((*(each[chosen].mean() for each in patches[:5]), len(chosen)))
    return Bins(*np.array(rows).T)


def _unclipped(bins: Bins) -> Bins:
    return bins.only(bins.clipped < CLIPPED) if (bins.clipped < CLIPPED).sum() >= 3 else bins


def _typical(variances: np.ndarray, counts: np.ndarray) -> float:
    """Texture only ever adds, so a low quantile is nearer the truth than the median."""
    return float(np.quantile(variances, 0.3, weights=counts, method="inverted_cdf"))


def _without_texture(bins: Bins) -> np.ndarray:
    """Texture raises low and middle frequencies, and a share reaches the high. Shading raises the low alone."""
    leak = np.minimum(LOW_LEAK * (bins.low - bins.high), MIDDLE_LEAK * (bins.middle - bins.high))
    return bins.high - np.clip(leak, 0, 0.6 * bins.high)


def _uniform_sigma(bins: Bins) -> float:
    return max(_typical(_without_texture(bins), bins.count), 0.7 * bins.high.min()) ** 0.5


def _at_middle_frequencies(bins: Bins) -> np.ndarray:
    """They matter most. Detectors blur noise a little, which raises them as much as the low ones."""
    blur = bins.middle - bins.high - np.abs(bins.low - bins.middle) / 3
    return _without_texture(bins) + np.clip(blur, 0, 0.3 * bins.high)


def _line(bins: Bins, variance: np.ndarray) -> tuple[float, float] | None:
    """The gain, and the variance at brightness 0, if a rising line fits far better than a constant."""
    brightness, _, middle, _, _, count = bins
    if len(count) < 3 or not variance.any():
        return None
    unit = variance.mean()  # so that the fit is as well conditioned at any gain
    brightness, middle, variance = brightness / unit**0.5, middle / unit, variance / unit
    scale = np.maximum(variance, variance[variance > 1e-9].min())
    trust = count**0.25 / np.maximum(middle / scale, 1) ** 0.5  # where the flattest patches are not flat, less
    weights = trust / scale
    gain, base = np.linalg.lstsq(np.stack([brightness * weights, weights], axis=1), variance * weights)[0]
    fitted, constant = gain * brightness + base, _typical(variance, count)
    misfit, spread = (np.average(np.abs(guess - variance) / scale, weights=trust) for guess in (fitted, constant))
    if gain <= 0 or fitted[-1] < MIN_VARIANCE_RATIO * fitted[0] or misfit > spread / 2:
        return None
    return gain * unit**0.5, base * unit


def fit_variance(patches: Energies, level: float, signal_dependent: bool = True) -> Variance:
    """From one channel's patches, whose means are taken from `level`. A picture without noise gets sigma 0."""
    varied = Energies(*(each[~patches.repetitive] for each in patches))
    # Drawings repeat values, and so do a few photons on a dark ground; only the photons' pattern is white.
    drawn = len(varied.mean) <= 0.1 * len(patches.mean)
    every = None
    if signal_dependent and len(patches.mean):
        bins = every = _flattest_by_brightness(patches)
        noisy = bins.only(bins.high > 1e-9 * bins.high.max())
        bins = bins.only(
            (bins.middle <= TEXTURED * bins.high + 1e-9 * bins.high.max()) | (bins.middle > SMOOTH * bins.high)
        )
        clear = _unclipped(bins)
        if ((noisy.low < 1.5 * noisy.high).any() or not drawn) and (line := _line(clear, _without_texture(clear))):
            # A count of photons has a least value too, which is no clipping.
            unsaturated = bins.only((bins.clipped < CLIPPED) | (bins.mean <= (bins.mean[0] + bins.mean[-1]) / 2))
            gain, base = _line(unsaturated, _at_middle_frequencies(unsaturated)) or line
            middle = float(np.median(noisy.mean))
            if (variance := base + gain * middle) > 0:
                return Variance(variance**0.5, level + middle, gain, max(bins.high.min() / 4, 1e-3 * gain**2))
    if drawn:
        return Variance(0.0, level)
    plain = _flattest_by_brightness(varied) if every is None or patches.repetitive.any() else every
    return Variance(_uniform_sigma(_unclipped(plain)), level)
