"""Find the noise of a picture, or of pictures that share it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.core.threads import parallel_map, serial_blas
from sparseloom.noise import spectrum
from sparseloom.noise.evenness import unevenness
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture
from sparseloom.noise.sampling import MAX_SAMPLE, SIZE, Sample, coefficients, energies, in_pieces
from sparseloom.noise.variance import Variance, fit_variance

NEGLIGIBLE = 1e-12  # of the picture's span: rounding error, not noise
ROUNDED = 1 / 3  # rounding alone leaves a deviation of 0.29
MIN_PATCHES_FOR_SPECTRUM = 500


def _middles(patches: np.ndarray) -> list[float]:
    """A typical value of each channel, which is taken off before anything is done in single precision."""
    corners = patches[:, 0, 0].astype(np.float64)
    return (
        np.nan_to_num(np.median(corners, axis=0), posinf=0, neginf=0).tolist()
        if len(patches)
        else [0.0] * corners.shape[1]
    )


def _channels_are_alike(noise: Noise, patches: np.ndarray) -> bool:
    """Whether brightness and colour differences hold these (count, size, size, 3) patches' detail more compactly."""
    stable = noise.stabilise(patches[:: max(len(patches) // 2000, 1)])
    stable = stable - stable.mean(axis=(1, 2), keepdims=True)
    costs = [np.log1p((parts**2).mean(axis=(1, 2))).sum() for parts in (stable, stable @ cosine_basis(3).T)]
    return bool(costs[1] <= costs[0] * 1.002)


def _no_noise(picture: Picture, why: str) -> Noise:
    channels = picture.values.shape[2]
    return Noise((Variance(0.0),) * channels, False, (1.0,) * channels, absent=why)


def white_noise(picture: Picture, sigma: float) -> Noise:
    """Of a given level, in every channel."""
    if picture.values.dtype == bool:
        return _no_noise(picture, "it has only two values")
    patches = picture.sample(min(SIZE, *picture.values.shape[:2]), MAX_SAMPLE // 8).patches
    patches = patches if len(patches) else picture.sample(1).patches
    live = picture.live if len(patches) else [False] * patches.shape[3]
    spans = [float(each.max()) - float(each.min()) if used else 0 for each, used in zip(patches.T, live)]
    variances = (
        Variance(float(sigma) if used and sigma > NEGLIGIBLE * span else 0.0, level)
        for used, span, level in zip(live, spans, _middles(patches))
    )
    noise = Noise(tuple(variances), False, (1.0,) * len(spans), absent="sigma is 0" if any(live) else "no pixel counts")
    return replace(noise, opponent=len(noise.noisy) == 3 and _channels_are_alike(noise, patches))


def _joined(samples: list[Sample]) -> np.ndarray:
    return samples[0].patches if len(samples) == 1 else np.concatenate([each.patches for each in samples])


def _shape(samples: list[Sample]) -> spectrum.Shape:
    """An empty ground shows nothing of the noise, and is left out."""
    samples = [each.only((each.patches != each.patches[:, :1, :1]).any(axis=(1, 2, 3))) for each in samples]
    if len(patches := _joined(samples)) < MIN_PATCHES_FOR_SPECTRUM:
        return spectrum.Shape(0.0, 0.0, False)
    least = float(patches.min())
    unit = float(patches.max()) - least or 1.0

    def power_of(piece: np.ndarray) -> np.ndarray:
        brightness = sum(np.subtract(channel, least, dtype=np.float64) for channel in np.moveaxis(piece, 3, 0))
        return coefficients(np.asarray(brightness * (1 / unit), np.float32)) ** 2

    whole = patches.dtype.kind in "iub" or bool((patches[::64] % 1 == 0).all())
    power = np.concatenate([power_of(piece) for piece in in_pieces(patches)])
    return spectrum.shape_of(power, samples, whole * patches.shape[3] / unit)


def _with_spectra(noise: Noise, samples: list[Sample], shape: spectrum.Shape) -> Noise:
    if shape.correlation and any(
        each.gain for each in noise.variances
    ):  # look again, where there are photons enough to stabilise
        lit = [noise.has_photons(each.patches.mean(axis=(1, 2), dtype=np.float64)) for each in samples]
        samples = [each.only(chosen) for each, chosen in zip(samples, lit)]
        shape = _shape([each._replace(patches=noise.stabilise(each.patches)) for each in samples])._replace(
            processing=0
        )
    if not shape.correlation:
        return noise
    parts = np.moveaxis(noise.in_parts(_joined(samples)), -1, 0)
    flat = [spectrum.flat_power(coefficients(part) ** 2, samples, spectrum.FLAT)[0] for part in parts]
    groups = [[0, 1, 2]] if noise.opponent else [[c] for c in range(len(parts))]
    found = [spectrum.spectra([flat[c] for c in group], [noise.sigmas[c] for c in group], shape) for group in groups]
    return replace(noise, spectra=np.concatenate(found), factor=shape.factor)


@serial_blas()
def measure_noise(pictures: Sequence[Picture]) -> Noise:
    """One model for pictures that share their noise. Only a lone picture's may be uneven."""
    samples = [each.sample(SIZE, MAX_SAMPLE // min(len(pictures), 4)) for each in pictures]
    live = np.any([each.live for each in pictures], axis=0)
    for each in samples:
        each.patches[..., ~live] = 0
    patches = _joined(samples)
    levels = _middles(patches)
    if not len(patches) or not live.any() or patches.dtype == bool:
        return _no_noise(pictures[0], "too few pixels vary to measure any")
    jobs: list[Callable[[], Any]] = [partial(_shape, samples)]
    jobs += [partial(energies, patches[..., c], level) for c, level in enumerate(levels)]
    shape, *measured = parallel_map(lambda job: job(), jobs)
    if shape.all_texture:
        return _no_noise(pictures[0], "it is all texture, with no flat part that would show noise")
    processed = shape.processing > 0.5  # then the finest detail follows the texture, and not the brightness
    variances = [fit_variance(each, level, not processed) for each, level in zip(measured, levels)]
    variances = [
        each if each.sigma > NEGLIGIBLE * np.ptp(found.mean) else replace(each, sigma=0.0)
        for each, found in zip(variances, measured)
    ]
    if processed and (loudest := max(each.sigma for each in variances)):
        variances = [replace(each, sigma=loudest * used) for each, used in zip(variances, live.tolist())]
    noise = replace(_no_noise(pictures[0], "its flat parts show none"), variances=tuple(variances))
    if not noise.noisy:
        return noise
    if (
        patches.dtype.kind in "iu"
        and not shape.correlation
        and all(v.sigma < ROUNDED and not v.gain for v in variances)
    ):
        return _no_noise(pictures[0], "its only noise is the rounding to whole numbers")
    if len(noise.noisy) == 3 and _channels_are_alike(noise, patches):
        noise = replace(noise, opponent=True)
        levels, measured = [0.0] * 3, [energies(part, 0.0) for part in np.moveaxis(noise.in_parts(patches), -1, 0)]
        variances = [fit_variance(each, 0.0, signal_dependent=False) for each in measured]  # channels may share noise
        noise = replace(noise, sigmas=tuple(each.sigma for each in variances))
    noise = _with_spectra(noise, samples, shape)
    if noise.spectra is not None or len(pictures) > 1:
        return noise
    maps = [unevenness(samples[0], *each) if each[2].sigma else None for each in zip(measured, levels, variances)]
    return replace(noise, uneven=tuple(maps) if any(maps) else None)
