"""What the noise of a picture is."""

from dataclasses import dataclass

import numpy as np

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.range import Levels, block_medians, levels_of
from sparseloom.noise.evenness import Unevenness
from sparseloom.noise.picture import Picture
from sparseloom.noise.variance import Variance


@dataclass(frozen=True, eq=False)
class Noise:
    """Each channel's `variances` make its noise uniform. The rest describes what is then left, in each of its parts."""

    variances: tuple[Variance, ...]  # sigma is 0 for a channel without noise, which is left as it is
    opponent: bool  # whether the parts are brightness and colour differences, and not the channels
    sigmas: tuple[float, ...]
    spectra: np.ndarray | None = None  # (parts, 64): if it is correlated, the variance of each 8 × 8 cosine
    uneven: tuple[Unevenness | None, ...] | None = None  # for each part
    factor: float = 1.0  # by which the spectra's deviations exceed what was measured
    absent: str = ""  # why, if no channel has noise

    @property
    def noisy(self) -> list[int]:
        return [c for c, variance in enumerate(self.variances) if variance.sigma > 0]

    @property
    def basis(self) -> np.ndarray:
        return (cosine_basis(len(self.variances)) if self.opponent else np.eye(len(self.variances))).astype(np.float32)

    def has_photons(self, values: np.ndarray) -> np.ndarray:
        """Where (count, channels) values stand for a photon or more in some channel."""
        return np.any([self.variances[c].at(values[:, c]) > self.variances[c].gain ** 2 for c in self.noisy], axis=0)

    def stabilise(self, values: np.ndarray) -> np.ndarray:
        """(..., channels) float32. A channel without noise is zero."""
        stable = np.zeros(values.shape, np.float32)
        for c in self.noisy:
            stable[..., c] = self.variances[c].stabilise(values[..., c])
        return stable

    def in_parts(self, values: np.ndarray) -> np.ndarray:
        return self.stabilise(values) @ self.basis.T if self.opponent else self.stabilise(values)

    def levels(self, picture: Picture, in_parts: bool = True) -> list[Levels]:
        blocks = picture.sample(min(3, *picture.values.shape[:2])).patches
        blocks = blocks if len(blocks) else picture.sample(1).patches
        stable = self.in_parts(blocks) if in_parts else self.stabilise(blocks)
        return [levels_of(block_medians(part) if len(part) else np.zeros(1)) for part in np.moveaxis(stable, -1, 0)]
