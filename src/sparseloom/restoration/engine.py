"""What restoration needs of a model, whichever kind it is."""

from typing import Protocol

import numpy as np


class Engine(Protocol):
    """Tiles are (height, width, channels) float32, in unit range, less the whole picture's mean.

    An engine with a `depth` over 1 only denoises, and its tiles hold the channels of that many planes in turn.
    """

    device: str
    channels: int
    halo: int
    multiple: int  # tiles must start at multiples of this
    sigma_range: tuple[float, float]

    @property
    def tasks(self) -> tuple[str, ...]: ...

    def tile_pixels(self) -> int: ...

    def denoise(self, tile: np.ndarray, sigma: float) -> np.ndarray:
        """Of white noise. An engine may also have `denoise_any(tile, noise, known)`: see `NetworkEngine`."""

    def inpaint(self, tile: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The result need only hold at `wanted` pixels."""
