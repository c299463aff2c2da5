"""A network, ready to restore NumPy tiles. On a CPU this needs no PyTorch, which takes seconds to import."""

import numpy as np

from sparseloom.lista.executors.cpu_integers import fastest_banks
from sparseloom.lista.executors.cpu_passes import Batch, infer
from sparseloom.lista.weights import Weights
from sparseloom.noise.spectrum import seen_by

TILE_VALUES = 14_000_000  # about 0.8 GB of planes and codes for the shipped grey model


class NetworkEngine:
    device = "cpu"

    def __init__(self, weights: Weights) -> None:
        self._architecture = shape = weights.architecture
        self.channels, self.halo, self.multiple = shape.channels, shape.halo, shape.stride
        self.sigma_range, self.tasks = weights.sigma_range, (weights.task,)
        self._arrays = weights.arrays
        self._place(*shape.step_filters(np, weights.arrays["analysis"], weights.arrays["synthesis"]))

    def _place(self, analysis: np.ndarray, synthesis: np.ndarray) -> None:
        self._banks = fastest_banks(analysis, synthesis, self._architecture.stride)

    def _unroll(self, image: np.ndarray, mask: np.ndarray | None, thresholds: np.ndarray) -> np.ndarray:
        return infer(Batch(self._banks, image, mask, thresholds))

    def tile_pixels(self) -> int:
        return TILE_VALUES // self.channels

    def _run(self, tile: np.ndarray, sigma: float | np.ndarray, known: np.ndarray | None) -> np.ndarray:
        height, width, _ = tile.shape
        padding = [(0, -side % self.multiple) for side in (height, width)]
        if height % self.multiple or width % self.multiple:
            tile = np.pad(tile, [*padding, (0, 0)], "edge")
        mask = None if known is None else np.pad(known, padding)[None, None]
        thresholds = self._architecture.step_thresholds(np, self._arrays["threshold"], np.float32(sigma))
        restored = self._unroll(tile.transpose(2, 0, 1)[None], mask, thresholds)
        return restored[0, :, :height, :width].transpose(1, 2, 0)

    def denoise(self, tile: np.ndarray, sigma: float) -> np.ndarray:
        return self._run(tile, sigma, None)

    def denoise_any(self, tile: np.ndarray, noise: float | np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """`noise` is a sigma or a (channels, 64) spectrum, and only pixels that are `known` have a say.

        Correlated noise needs no other network: each filter gets the threshold of the noise that it sees.
        """
        sigma = seen_by(self._arrays["analysis"], noise)[:, None] if isinstance(noise, np.ndarray) else noise
        return self._run(tile, sigma, known)

    def inpaint(self, tile: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return self._run(tile, self.sigma_range[0], known)
