"""Estimate noise whose variance is affine in the signal, and make it uniform."""

from dataclasses import dataclass

import numpy as np

from sparseloom.arrays.cosines import cosine_basis

SIZE = 8
MAX_SAMPLE = 2**14
MIN_BIN = 100  # patches
FLAT_SHARE = 0.3
TEXTURE_LEAK = 0.05  # of a patch's excess at low frequencies, that shows at high ones
MIN_VARIANCE_RATIO = 1.4  # between bright and dark, to call the noise signal-dependent


@dataclass(frozen=True)
class Noise:
    """Variance `sigma`² at the value `level`, growing by `gain` a unit: Poisson-Gaussian if that is above 0.

    `floor` is the least variance that the fit is trusted for.
    """

    sigma: float
    level: float = 0.0
    gain: float = 0.0
    floor: float = 0.0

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


def sample_patches(plane: np.ndarray, size: int = SIZE) -> np.ndarray:
    """An even grid of patches of a (height, width, channels) plane, as (channels, count, size, size)."""
    if min(plane.shape[:2]) < size:
        return np.empty((plane.shape[2], 0, size, size), plane.dtype)
    area = plane.shape[0] * plane.shape[1]
    step = max(int(np.ceil((area / MAX_SAMPLE) ** 0.5)), 1 if area < 4096 else 3)
    windows = np.lib.stride_tricks.sliding_window_view(plane, (size, size), (0, 1))[::step, ::step]
    return np.moveaxis(windows, 2, 0).reshape(plane.shape[2], -1, size, size)


def _band_energies(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each patch's mean, and its mean squared cosine coefficient at low and at high frequencies."""
    waves = cosine_basis(SIZE)
    frequency = np.add.outer(np.arange(SIZE), np.arange(SIZE)).ravel()
    bands = np.stack([(frequency > 0) & (frequency < SIZE), frequency >= SIZE], axis=1)
    coefficients = patches.reshape(len(patches), -1) @ np.kron(waves, waves).T
    low, high = (coefficients**2 @ (bands / bands.sum(axis=0))).T
    return coefficients[:, 0] / SIZE, low, high


def _bins(means: np.ndarray) -> list[np.ndarray]:
    """Indices of patches of like brightness: equal counts, cut again so that rare bright ones get their own."""
    order = np.argsort(means, kind="stable")
    darkest, brightest = np.percentile(means, [0.1, 99.9])
    even = np.searchsorted(means[order], np.linspace(darkest, brightest, 9)[1:-1])
    cuts = [0]
    for cut in sorted({*even.tolist(), *(len(means) * np.arange(1, 8) // 8).tolist()}):
        if cut - cuts[-1] >= MIN_BIN and len(means) - cut >= MIN_BIN:
            cuts.append(cut)
    return np.split(order, cuts[1:])


def estimate_noise(patches: np.ndarray, signal_dependent: bool = True) -> Noise:
    """From (count, 8, 8) patches of one channel. A picture without noise gets sigma 0.

    After Ponomarenko et al. (2007): low frequencies pick the flat patches, and high ones, which white noise
    fills independently, measure it.
    """
    flat = patches.reshape(-1, SIZE * SIZE)
    # Padding, saturation and drawings repeat values; noise does not.
    varied = flat[(flat[:, 1:] == flat[:, :-1]).sum(axis=1) < SIZE * SIZE // 2]
    if len(varied) <= 0.1 * len(flat):
        return Noise(0.0)
    level = float(np.median(varied[:, 0]))
    means, low, high = _band_energies(np.subtract(varied, level, dtype=np.float64))
    clipped = (varied.min(axis=1) == flat.min()) | (varied.max(axis=1) == flat.max())
    points = []
    for members in _bins(means):
        chosen = members[np.argsort(low[members], kind="stable")[: max(int(FLAT_SHARE * len(members)), 1)]]
        chosen = chosen[high[chosen] <= 4 * np.median(high[chosen])]  # hot pixels
        energy = high[chosen].mean()
        texture = min(TEXTURE_LEAK * max(low[chosen].mean() - energy, 0), 0.9 * energy)
        points.append((means[chosen].mean(), energy - texture, len(chosen), clipped[chosen].mean()))
    table = np.array(points)
    if (table[:, 3] < 0.3).sum() >= 3:  # clipping hides variance
        table = table[table[:, 3] < 0.3]
    brightness, variance, count, _ = table.T
    # Texture only ever adds, so a low quantile is nearer the truth than the median.
    uniform = Noise(float(np.quantile(variance, 0.3, weights=count, method="inverted_cdf")) ** 0.5, level)
    if not signal_dependent or len(table) < 3 or variance.min() <= 0:
        return uniform
    # In units of the uniform sigma, so that the fit is as well conditioned at any gain.
    brightness, variance = brightness / uniform.sigma, variance / uniform.sigma**2
    weights = count**0.25 / variance
    gain, base = np.linalg.lstsq(np.stack([brightness * weights, weights], axis=1), variance * weights)[0]
    fitted = gain * brightness + base
    misfit, spread = (np.abs(guess / variance - 1).mean() for guess in (fitted, 1))
    if base <= 0 or fitted[-1] < MIN_VARIANCE_RATIO * fitted[0] or gain <= 0 or misfit > spread / 2:
        return uniform
    unit = uniform.sigma
    return Noise(unit * float(base) ** 0.5, level, unit * float(gain), unit**2 * float(variance.min()) / 4)
