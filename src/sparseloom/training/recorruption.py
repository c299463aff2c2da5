"""Noise like a picture's own, to add to it. Any that is stronger, weaker or whiter would mislead a network."""

import numpy as np

from sparseloom.arrays.correlation import noise_correlations
from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.smoothing import dilate, smooth
from sparseloom.noise.sampling import SIZE, coefficients, sample
from sparseloom.noise.spectrum import FLAT, flat_power

PIXELS_PER_LEVEL, MOST_LEVELS = 4096, 32
LEAST_FINEST = 0.2  # of the variance; below this, a small error in a correlation would be a large one in the noise


def mean_by_level(levels: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The mean of `values` as a function of `levels`, from bands of equal counts."""
    cuts = np.unique(np.quantile(levels, np.linspace(0, 1, min(levels.size // PIXELS_PER_LEVEL, MOST_LEVELS) + 1)))
    band = np.digitize(levels.ravel(), cuts[1:-1])
    counts = np.bincount(band)
    centres, means = (np.bincount(band, each.ravel())[counts > 0] / counts[counts > 0] for each in (levels, values))
    return np.interp(at, centres, means)


def faint_spectrum(picture: np.ndarray, counted: np.ndarray) -> np.ndarray | None:
    """(64,) variances over that of the finest detail, if there is a correlation that denoising passes over.

    A network would learn it as signal.
    """
    down, across = (each or [] for each in noise_correlations(picture, counted))
    if not down and not across:
        return None
    angles = np.pi * (np.arange(SIZE) + 0.5) / SIZE
    lines = (1 + 2 * np.cos(np.outer(angles, np.arange(len(each)) + 1)) @ each for each in (down, across))
    spectrum = np.outer(*(line.clip(0.05) for line in lines)).ravel()
    finest = np.sin(angles / 2) ** 4
    return spectrum / max(np.average(spectrum, weights=np.outer(finest, finest).ravel()), LEAST_FINEST)


def measured_deviation(plane: np.ndarray, sigma: float, counted: np.ndarray) -> np.ndarray:
    """Of a (height, width) plane's noise at each brightness, over `sigma`, from its finest detail.

    Stabilising leaves it well short of 1 where photons are few. Texture could only add, so its mean is at most 1.
    """
    finest = np.diff(np.diff(np.pad(plane, 1, "reflect"), 2, axis=0), 2, axis=1) / (6 * sigma)
    levels, clear = smooth(plane, 1), dilate(~counted, 1) == 0
    if not clear.any():
        return np.ones_like(plane)
    variances = mean_by_level(levels[clear], np.square(finest[clear]), levels).clip(1e-6)
    return np.sqrt(variances / max(variances[clear].mean(), 1))


def measured_spectra(picture: np.ndarray, spectra: np.ndarray, counted: np.ndarray | None) -> np.ndarray:
    """No more than the flat parts hold. Denoising assumes more after a camera's processing."""
    taken = sample(picture @ cosine_basis(picture.shape[2]).T.astype(np.float32), counted)
    if not len(taken.patches):
        return spectra
    parts = np.moveaxis(taken.patches, -1, 0)
    flat = np.array([flat_power(coefficients(part) ** 2, [taken], FLAT)[0] for part in parts])
    flat[:, 0] = flat[:, 1:].max(axis=1)  # a patch's mean shows the picture, and not its noise
    return np.minimum(spectra, flat)


def noise_like(deviation: np.ndarray, spectra: list[list[float]] | None, random: np.random.Generator) -> np.ndarray:
    """For a square (size, size, channels) of deviations. `spectra` is as in the store."""
    size, _, channels = deviation.shape
    noise = random.standard_normal((channels, size, size), np.float32)
    if spectra is not None:
        nearest, waves = np.arange(size) * SIZE // size, cosine_basis(size)
        noise = noise * np.sqrt(np.reshape(spectra, (channels, SIZE, SIZE)))[:, nearest[:, None], nearest]
        noise = np.tensordot(cosine_basis(channels).T, waves.T @ noise @ waves, 1)
    return deviation * np.moveaxis(noise, 0, 2)
