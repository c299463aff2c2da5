"""How noise is spread over frequencies, from a picture's flattest neighbourhoods.

Texture falls steadily from the lowest frequencies, down to a floor of white noise if there is any. Noise that a camera,
a codec or resizing has smoothed is level at first, and then falls to the end. The constants were chosen on PolyU's
Canon 80D and Sony pictures, and on clean training photographs.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.smoothing import smooth
from sparseloom.noise.sampling import FREQUENCY, SIZE, Sample

FLATTEST, FLAT = 0.1, 0.25  # shares of the picture
ALL_TEXTURE = 0.4  # the deviation in the flattest part over the picture's; grass has 0.5
RISE = 1.25  # the most that the deviation of noise gains with each ring below the fourth
ROUNDING = 0.4  # the deviation that whole numbers leave
# In-camera processing smooths flat areas most, so elsewhere the noise is stronger and finer than it is measured.
CAMERA_FACTOR, CAMERA_FLOOR, CAMERA_COLOUR = 2.2, 0.45, 0.3


class Shape(NamedTuple):
    correlation: float  # 0 for white noise, up to 1 where the measured spectrum is clearly noise's
    processing: float  # likewise, for the steep fall that a camera leaves
    all_texture: bool

    @property
    def factor(self) -> float:
        """How much stronger than it measures the noise is treated."""
        return 1 + (CAMERA_FACTOR - 1) * self.processing


def flat_power(power: np.ndarray, samples: list[Sample], *shares: float) -> list[np.ndarray]:
    """The mean of (count, 64) squared coefficients in the flattest neighbourhoods. Lone patches would bias it low."""
    details, busy = power[:, 1:].sum(axis=1), []
    for each, detail in zip(samples, np.split(details, np.cumsum([len(each.patches) for each in samples]))):
        if len(detail):
            grid, steps = np.zeros(each.kept.shape, np.float32), (1, 1) if each.step > 1 else (1, 2, 4)
            grid[each.kept] = detail
            busy.append(smooth(grid, *steps)[each.kept] / smooth(each.kept, *steps)[each.kept])
    ranked = np.concatenate(busy)
    chosen = ranked <= np.quantile(ranked, shares, method="lower")[:, None]
    return list((chosen.astype(np.float32) @ power) / chosen.sum(axis=1, keepdims=True))


def _ring(spectrum: np.ndarray, frequency: int) -> float:
    return float(spectrum[frequency == FREQUENCY].mean()) ** 0.5 + 1e-30


def _degree(value: float, none: float, full: float) -> float:
    return min(max((value - none) / (full - none), 0.0), 1.0)


def shape_of(power: np.ndarray, samples: list[Sample], grain: float) -> Shape:
    """Of the brightness. `grain` is the step between its values, if they are whole numbers."""
    flattest, flat, half = flat_power(power, samples, FLATTEST, FLAT, 0.5)
    second, fourth, sixth, eighth, tenth, last = (_ring(flattest, frequency) for frequency in range(2, 13, 2))
    share = (flattest[1:].mean() / (np.sqrt(power[:, 0]).var() / SIZE**2 + power[:, 1:].mean())) ** 0.5
    slope, bend = _ring(flat, 2) / _ring(flat, 4), fourth**2 / (second * tenth)
    floorless = 1.0 if last < ROUNDING * grain and fourth > 2 * grain else _degree(eighth / last, 1.2, 1.4)
    level = max(_degree(slope, 1.45, 1.25) * _degree(fourth / tenth, 1.25, 1.5), _degree(bend, 3.2, 4.0))
    everywhere = _degree(_ring(half, 4) / fourth, 1.5, 1.3) * _degree(share, ALL_TEXTURE, 0.3)
    cliff = _degree(fourth / sixth, 1.6, 1.9) * _degree(bend, 1.2, 1.7)
    processing = floorless * cliff * _degree(slope, 2.2, 1.8) * _degree(share, 0.18, 0.11)
    correlation = max(floorless * level * everywhere, processing)
    return Shape(correlation, processing, bool(share > ALL_TEXTURE and second > 1.5 * fourth and eighth > 1.15 * last))


def _without_shading(measured: np.ndarray, rise: float) -> np.ndarray:
    spectrum, ceiling = measured.copy(), _ring(measured, 4)
    for frequency in (3, 2, 1):
        ring = frequency == FREQUENCY
        spectrum[ring] = np.minimum(spectrum[ring], (rise * ceiling) ** 2)
        ceiling = _ring(spectrum, frequency)
    spectrum[0] = (rise * ceiling) ** 2
    return spectrum


def spectra(measured: list[np.ndarray], sigmas: list[float], shape: Shape) -> list[np.ndarray]:
    """The variance of each of the 64 cosines, for brightness and then any colour differences.

    `measured` is each one's `flat_power`, and `sigmas` what it would have if its noise were white.
    """
    found = [_without_shading(each, 2 * RISE if index else RISE) for index, each in enumerate(measured)]
    level = shape.processing * _ring(found[0], 4) ** 2
    blotches = np.where(FREQUENCY, 1 / np.maximum(FREQUENCY, 1) ** 3, 4)  # in colour, which codecs flatten altogether
    hidden = [CAMERA_FLOOR**2 * level, *[4 * CAMERA_COLOUR**2 * level * blotches] * (len(found) - 1)]
    return [
        shape.correlation * shape.factor**2 * (each + more) + (1 - shape.correlation) * sigma**2
        for each, more, sigma in zip(found, hidden, sigmas)
    ]


def equivalent_sigma(noise: float | np.ndarray) -> float:
    """Of white noise with the same power."""
    return float(np.mean(noise)) ** 0.5 if isinstance(noise, np.ndarray) else noise


def seen_by(filters: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """The deviation of noise along each of (..., channels, size, size) filters.

    `spectrum` is (channels, 64), for brightness and colour differences.
    """
    *leading, channels, size, _ = filters.shape
    nearest = np.arange(size) * SIZE // size
    variances = spectrum.reshape(channels, SIZE, SIZE)[:, nearest[:, None], nearest].ravel()
    waves = np.kron(cosine_basis(channels), np.kron(cosine_basis(size), cosine_basis(size))).astype(np.float32)
    power = (filters.reshape(-1, len(waves)) @ waves.T) ** 2
    return np.sqrt(power @ variances / np.maximum(power.sum(axis=1), 1e-30)).reshape(leading).astype(np.float32)
