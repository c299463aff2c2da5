"""Tell a model's failures from a picture's."""

from collections.abc import Callable

import numpy as np

from sparseloom.core.errors import InputError, ModelError
from sparseloom.noise.spectrum import equivalent_sigma
from sparseloom.restoration.engine import Engine


def _guarded(run: Callable[[], np.ndarray], tile: np.ndarray, wanted: np.ndarray | bool = True) -> np.ndarray:
    try:
        result = run()
    except (InputError, ModelError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(f"the model failed ({type(error).__name__}: {error})") from error
    if not np.isfinite(result).all(where=wanted):
        if not np.isfinite(tile).all():
            raise InputError("the image's values are too large to work with: scale them down")
        raise ModelError("the model gave values that are not finite: it is damaged, or diverged in training")
    return result


class GuardedEngine:
    """An `Engine` that raises `ModelError` where the one inside fails or gives NaN."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.device, self.channels = engine, engine.device, engine.channels
        self.halo, self.multiple, self.sigma_range = engine.halo, engine.multiple, engine.sigma_range
        self.tasks, self.depth = engine.tasks, getattr(engine, "depth", 1)

    def tile_pixels(self) -> int:
        return self._engine.tile_pixels()

    def denoise(self, tile: np.ndarray, sigma: float | np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """`sigma` may be a spectrum. Most models can use neither that nor `known`, and get white noise's equal."""
        if general := getattr(self._engine, "denoise_any", None):
            return _guarded(lambda: general(tile, sigma, known), tile)
        return _guarded(lambda: self._engine.denoise(tile, equivalent_sigma(sigma)), tile)

    def inpaint(self, tile: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return _guarded(lambda: self._engine.inpaint(tile, known, wanted), tile, wanted[..., None])
