"""Colour differences, which mostly change where the brightness does."""

import numpy as np

from sparseloom.arrays.smoothing import smooth
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture
from sparseloom.noise.sampling import MAX_SAMPLE, SIZE, coefficients
from sparseloom.restoration.guarded_engine import GuardedEngine

STEPS = (1, 2, 4)
REACH = 6 * sum(STEPS)
DOUBT = 1.0  # in sigmas of the colour: what brightness does not explain is mostly noise below this
DETAIL = 1.7  # times the noise's power: what noise alone hardly ever reaches in a patch
PLAIN = 0.004  # the mean excess over that, below which a difference loses nothing at half size
MIN_PATCHES = 500
# On both sides of the cut: detail that is too faint to measure above it shows below.
_AROUND_CUT = np.isin(np.maximum.outer(np.arange(SIZE), np.arange(SIZE)).ravel(), [2, 3, 4, 5])
_LOW_PASS = np.sinc((np.arange(12) - 5.5) / 2) * np.sinc((np.arange(12) - 5.5) / 6)
_TAPS = (_LOW_PASS / _LOW_PASS.sum()).tolist()
HALVED_NOISE = 0.5


def plain_differences(picture: Picture, noise: Noise) -> list[int]:
    """The parts that show no fine detail above their white noise."""
    if len(patches := picture.sample(SIZE, MAX_SAMPLE // 4).patches) < MIN_PATCHES:
        return []
    parts = noise.in_parts(patches)
    powers = {c: np.square(coefficients(parts[..., c])[:, _AROUND_CUT]).mean(axis=1) for c in (1, 2) if noise.sigmas[c]}
    return [c for c, power in powers.items() if np.mean(np.maximum(power / noise.sigmas[c] ** 2 - DETAIL, 0)) < PLAIN]


def _reduced(plane: np.ndarray) -> np.ndarray:
    """Half as many rows, turned. Means of pairs would blur, and cost a tenth of a decibel."""
    padded = np.pad(plane, [(5, 5 + len(plane) % 2), (0, 0)], "symmetric")
    return np.asarray(sum(tap * padded[n : n + len(plane) : 2] for n, tap in enumerate(_TAPS))).T


def _enlarged(plane: np.ndarray, rows: int) -> np.ndarray:
    padded, out = np.pad(plane, [(3, 3), (0, 0)], "symmetric"), np.empty((2 * len(plane), plane.shape[1]), np.float32)
    for odd in (0, 1):
        out[odd::2] = sum(2 * tap * padded[odd + n :][: len(plane)] for n, tap in enumerate(_TAPS[11 - odd :: -2]))
    return out[:rows].T


def denoised_at_half_size(plane: np.ndarray, sigma: float, engine: GuardedEngine) -> np.ndarray:
    """Of a (height, width) plane. Any fine detail that does stand out, such as a small red lamp, is kept as it is."""
    small = engine.denoise(_reduced(_reduced(plane))[..., None], HALVED_NOISE * sigma)[..., 0]
    restored = _enlarged(_enlarged(small, len(plane)), plane.shape[1])
    rest = plane - restored
    return restored + rest * np.maximum(1 - 2 * DETAIL * sigma**2 / (smooth(rest**2, 1) + 1e-30), 0)


def follow_brightness(parts: np.ndarray, sigmas: list[float]) -> None:
    """In place, on restored (height, width, 3) parts: take off faint colour that has no counterpart in brightness.

    Cameras and codecs leave blotches of colour that are too broad to tell from the scene in any other way.
    """
    guide = parts[..., 0] - smooth(parts[..., 0], *STEPS)
    contrast = smooth(guide**2, *STEPS) + sigmas[0] ** 2
    for c in (1, 2):
        detail, doubt = parts[..., c] - smooth(parts[..., c], *STEPS), (DOUBT * sigmas[c]) ** 2
        detail -= guide * smooth(guide * detail, *STEPS) / contrast
        parts[..., c] -= detail * doubt / (doubt + smooth(detail**2, *STEPS))
