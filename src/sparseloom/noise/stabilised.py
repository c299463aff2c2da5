"""A picture with its noise made uniform, and how it maps to a model's range."""

import numpy as np

from sparseloom.arrays.cosines import cosine_basis
from sparseloom.arrays.range import Levels, block_levels, to_unit_range
from sparseloom.noise.estimate import Noise, estimate_noise, sample_patches

NEGLIGIBLE = 1e-12  # of the picture's span: rounding error, not noise


class Stabilised:
    """A (height, width, channels) picture's noise, and its levels once that noise has unit variance."""

    def __init__(self, plane: np.ndarray, sigma: float | None) -> None:
        blocks = sample_patches(plane, min(3, *plane.shape[:2]))
        self.patches = None if sigma is not None else sample_patches(plane)
        if self.patches is None:
            self.noises = [Noise(float(sigma or 0), float(np.median(channel[:, 0, 0]))) for channel in blocks]
        else:
            self.noises = [estimate_noise(channel) for channel in self.patches]
        # A channel without noise keeps its place among the others, and is put back unchanged.
        spans = [float(channel.max()) - float(channel.min()) for channel in blocks]
        self.noisy = [noise.sigma > NEGLIGIBLE * span for noise, span in zip(self.noises, spans)]
        loudest = max(max(noise.sigma for noise in self.noises), NEGLIGIBLE * max(spans))
        self.noises = [n if noisy else Noise(loudest, n.level) for n, noisy in zip(self.noises, self.noisy)]
        self._blocks = self.apply(np.moveaxis(blocks, 0, -1))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.stack([noise.stabilise(values[..., c]) for c, noise in enumerate(self.noises)], axis=-1)

    def levels(self, basis: np.ndarray | None = None) -> list[Levels]:
        blocks = self._blocks if basis is None else self._blocks @ basis.T
        return [block_levels(channel) for channel in np.moveaxis(blocks, -1, 0)]

    def opponent_sigmas(self) -> list[float]:
        """Of brightness and colour differences. They differ if the channels share their noise."""
        if self.patches is None or len(self.noises) == 1:
            return [1.0] * len(self.noises)
        mixed = self.apply(np.moveaxis(self.patches, 0, -1)) @ cosine_basis(len(self.noises)).T
        return [estimate_noise(channel, signal_dependent=False).sigma for channel in np.moveaxis(mixed, -1, 0)]

    def in_unit_range(self, plane: np.ndarray, sigma_range: tuple[float, float]) -> tuple[np.ndarray, float]:
        """The picture as a model would get it, and its sigma there."""
        unit, scale = to_unit_range(self.apply(plane), 1.0, self.levels(), sigma_range)
        return unit, 1 / scale
