"""The public `Model` protocol, and the engine that runs any object which follows it."""

import sys
from collections.abc import Callable
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np

from sparseloom.core.blame import blaming, definition
from sparseloom.core.errors import InputError, ModelError
from sparseloom.lista.weights import checked_sigma_range

PEAK = np.float32(255)
ANY_SIGMA = (0.01, 100.0)
TILE_PIXELS = 2**20


@runtime_checkable
class Model(Protocol):
    """What `denoise(model=...)` needs of an object of your own.

    Pictures are float32, (height, width) or (height, width, 3), brought to about 0 to 255 around mid-grey. Optional:

    channels: 1 (the default), to be given one grey plane at a time; or 3.
    sigma_range: the (low, high) noise that it knows, on that scale. Pictures are scaled towards it.
    halo: how many pixels away it looks. With this, large pictures come in tiles.
    multiple: tiles start at multiples of this.
    inpaint(degraded, known): makes it a model for `inpaint` too.

    >>> class Blur:
    ...     def denoise(self, noisy, sigma):
    ...         return scipy.ndimage.gaussian_filter(noisy, sigma / 25)
    >>> restored = sparseloom.denoise(image, model=Blur())
    """

    def denoise(self, noisy: np.ndarray, sigma: float) -> np.ndarray:
        """The picture without its white Gaussian noise of standard deviation `sigma`."""
        ...


def as_given(picture: np.ndarray) -> np.ndarray:
    """A copy of (height, width, channels) as users' functions get it, so that they may write to it."""
    return np.array(picture[..., 0] if picture.shape[2] == 1 else picture, np.float32, order="C")


def restored_by(function: Callable[..., Any], picture: np.ndarray, *arguments: Any) -> np.ndarray:
    """Call a user's function on (height, width, channels), and check what comes back."""
    given = as_given(picture)
    with blaming(function):
        result = np.asarray(returned := function(given, *arguments))
    if result.shape not in (given.shape, picture.shape) or result.dtype.kind not in "iuf":
        got = f"{result.dtype} of shape {result.shape}" if result.ndim else repr(returned)
        raise ModelError(f"{definition(function)}: it must return real numbers of shape {given.shape}, not {got}")
    if not np.isfinite(result).all():
        raise ModelError(f"{definition(function)}: it returned values that are not finite")
    return result.astype(np.float32).reshape(picture.shape)


def _whole(model: Any, name: str, least: int) -> int:
    value = getattr(model, name, least)
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"the model's {name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


class ModelEngine:
    """A `Model` as an `Engine`."""

    def __init__(self, model: Any, device: str = "cpu") -> None:
        self._model, self.device = model, device
        self.channels, self.multiple = _whole(model, "channels", 1), _whole(model, "multiple", 1)
        self.halo = _whole(model, "halo", 0)
        low, high = checked_sigma_range(getattr(model, "sigma_range", ANY_SIGMA))
        self.sigma_range = max(low, ANY_SIGMA[0]) / 255, max(high, ANY_SIGMA[0]) / 255
        self.tasks = tuple(task for task in ("denoise", "inpaint") if hasattr(model, task))

    def tile_pixels(self) -> int:
        """Without a known reach, tiles would show their seams."""
        return TILE_PIXELS if hasattr(self._model, "halo") else sys.maxsize

    def denoise(self, tile: np.ndarray, sigma: float) -> np.ndarray:
        return restored_by(self._model.denoise, (tile + 0.5) * PEAK, 255 * float(sigma)) / PEAK - 0.5

    def inpaint(self, tile: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return restored_by(self._model.inpaint, (tile + 0.5) * PEAK * known[..., None], known.copy()) / PEAK - 0.5
