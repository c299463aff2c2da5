"""Denoise and inpaint arrays, with either kind of model."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import cycle, islice, repeat
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparseloom.arrays.holes import declared_missing, missing_pixels
from sparseloom.core.devices import choose_device, to_host
from sparseloom.core.errors import InputError
from sparseloom.io.axes import checked_axes
from sparseloom.io.images import check_pixels
from sparseloom.io.masks import known_planes, mask_axes, merged_colours
from sparseloom.io.modelfile import ADAPTIVE, model_path, read_model
from sparseloom.io.stack import Index, PlaneAt, Restore, Stack
from sparseloom.noise.findings import NoiseEstimate, Tally, findings_of
from sparseloom.noise.series import StackNoise
from sparseloom.restoration.engine import Engine
from sparseloom.restoration.guarded_engine import GuardedEngine
from sparseloom.restoration.model import ModelEngine
from sparseloom.restoration.stacks import StackDenoising

# On opponent colours, the deep grey network is still better than the small colour one.
DEFAULT_MODELS = {"denoise": "grey", "inpaint": "inpaint"}

_log = logging.getLogger(__name__)


def _read(path: str | PathLike[str]) -> Any:
    """A `Dictionary`, a network's `Weights`, or the `ModuleWeights` of a user's own."""
    if path == ADAPTIVE:
        raise InputError(f"{ADAPTIVE} has no weights, as it learns from each picture: it is only a model for denoise")
    arrays, description = read_model(file := model_path(path))
    try:
        if description["kind"] == "network":
            from sparseloom.lista.weights import Weights

            return Weights.from_saved(arrays, description)
        if description["kind"] == "module":
            from sparseloom.training.own_network import ModuleWeights

            return ModuleWeights.from_saved(arrays, description)
        from sparseloom.dictionary.model import Dictionary

        return Dictionary.from_saved(arrays, description)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged: its arrays do not fit its description ({error})") from error


def load(path: str | PathLike[str]) -> Any:
    """A `Dictionary`, or a network as a torch module. `grey`, `colour` and `inpaint` name the shipped ones.

    A file names no code, so that of a module of your own gives its weights: use `load(path).into(Net())`.
    """
    if hasattr(model := _read(path), "architecture"):
        from sparseloom.lista.network import ConvLista

        return ConvLista.from_weights(model)
    return model


def _network_engine(weights: Any, device: str) -> Engine:
    if choose_device(device, "torch") == "cuda":
        from sparseloom.lista.engine_cuda import CudaNetworkEngine

        return CudaNetworkEngine(weights)
    from sparseloom.lista.engine import NetworkEngine

    return NetworkEngine(weights)


def _engine(model: Any, device: str) -> Engine:
    if isinstance(model, str) and model == ADAPTIVE:
        from sparseloom.dictionary.adaptive import AdaptiveEngine

        return AdaptiveEngine(device)
    if isinstance(model, str | PathLike):
        model = _read(model)
    elif hasattr(model, "denoise") or hasattr(model, "inpaint"):
        return ModelEngine(model)
    elif hasattr(model, "architecture") and hasattr(model, "weights"):
        model = model.weights()
    elif hasattr(model, "state_dict"):
        from sparseloom.restoration.module_engine import ModuleEngine

        return ModuleEngine(model, device)
    if hasattr(model, "architecture"):
        return _network_engine(model, device)
    if hasattr(model, "as_patches"):
        from sparseloom.dictionary.engine import DictionaryEngine

        return DictionaryEngine(model, device)
    if hasattr(model, "into"):
        raise InputError("the model is only the weights of your own module: in Python, use load(path).into(Net())")
    raise InputError(f"model must be a path, a Dictionary, a torch module or a Model, not {type(model).__name__}")


_shipped_engine = cache(_engine)


class Restorer:
    """Restores (height, width, 1 or 3) planes with one model, loaded once."""

    def __init__(self, task: str, model: Any = None, device: str = "auto") -> None:
        engine = _shipped_engine(DEFAULT_MODELS[task], device) if model is None else _engine(model, device)
        self.engine = GuardedEngine(engine)
        if task not in self.engine.tasks:
            raise InputError(f"this model was trained to {self.engine.tasks[0]}, not to {task}")
        if task == "inpaint" and self.engine.depth > 1:
            raise InputError(f"a dictionary of depth {self.engine.depth} cannot inpaint: use one of depth 1")

    def _check(self, plane: np.ndarray, known: np.ndarray | bool) -> None:
        check_pixels(np.ma.getdata(plane), known)
        if self.engine.channels not in (1, plane.shape[2]):
            raise InputError(f"the model is for {self.engine.channels} channels, but the image has {plane.shape[2]}")

    def denoise(self, plane: np.ndarray, sigma: float | None) -> np.ndarray:
        return Stack.of_array(plane, "YXS").restored(self.denoising(sigma))

    def denoising(
        self, sigma: float | None, dtype: DTypeLike | None = None, tally: Tally | None = None, neighbours: bool = True
    ) -> Restore:
        """`tally` is told what was found in each plane, and what was removed."""
        if self.engine.depth > 1 and not neighbours:
            raise InputError(
                f"a dictionary of depth {self.engine.depth} cannot denoise each plane alone: "
                "leave out neighbours=False (--no-neighbours on the command line)"
            )
        check = partial(self._check, known=False)
        return lambda stack: StackDenoising(
            stack, sigma, self.engine, np.dtype(dtype or stack.dtype), neighbours, check, tally
        )

    def inpaint(self, plane: np.ndarray, known: np.ndarray, keep_known: bool = True) -> np.ndarray:
        from sparseloom.restoration.inpainting import inpaint_plane  # and SciPy, which denoising can mostly do without

        _check_fit(known, plane)
        self._check(plane, known[..., None])
        return inpaint_plane(plane, known, self.engine, keep_known)

    def _inpaint_channels(self, plane: np.ndarray, known: np.ndarray) -> np.ndarray:
        if known.shape[2] == 1:
            return self.inpaint(plane, known[..., 0])
        return np.dstack([self.inpaint(plane[..., c : c + 1], known[..., c]) for c in range(plane.shape[2])])

    def _filled(self, plane: np.ndarray, mask: np.ndarray | None, no_data: float | None) -> tuple[np.ndarray, int]:
        """And how many pixels that took. No-data that a mask calls known, such as a map's sea, stays and has no say."""
        values = np.ma.getdata(plane)
        self._check(values, False)
        known = ~missing_pixels(plane, no_data)
        if not known.any(axis=(0, 1)).all():
            raise InputError("a whole plane or colour is NaN, masked or no-data, so there is nothing to fill it from")
        kept = known
        if mask is not None:
            _check_fit(mask[..., 0], plane)
            if mask.shape[2] > plane.shape[2]:
                raise InputError("the mask's colours differ, but the picture has one channel: save the mask in grey")
            known, kept = known & mask, (known | declared_missing(values, no_data)) & mask
        if kept.all():
            return values, 0
        out = self._inpaint_channels(values, merged_colours(known))
        _step_off(out, no_data)
        np.copyto(out, values, where=kept)
        return out, int(np.count_nonzero(~kept.all(axis=2)))

    def inpainting(self, masks: list[np.ndarray] | None, counts: list[int]) -> Restore:
        """For one image. `masks` are from `known_planes`: one for all of its planes, or one for each.

        `counts` is told how many pixels of each plane were filled in.
        """
        remaining: Iterator[np.ndarray | None] = cycle(masks) if masks else repeat(None)

        def restore(stack: Stack) -> PlaneAt:
            own = list(islice(remaining, len(stack)))

            def filled(index: Index) -> np.ndarray:
                out, count = self._filled(stack[index], own[stack.number(index)], stack.no_data)
                counts.append(count)
                return out

            return filled

        return restore


def _check_fit(known: np.ndarray, plane: np.ndarray) -> None:
    if known.shape != plane.shape[:2]:
        raise InputError(f"the mask is {known.shape}, but the picture is {plane.shape[:2]}")


def _step_off(plane: np.ndarray, no_data: float | None) -> None:
    """In place: a whole number that was filled in must not read as no-data."""
    if no_data is not None and plane.dtype.kind in "iu" and (hit := plane == no_data).any():
        plane[hit] = int(no_data) + (-1 if no_data > 0 else 1)


def check_marks(mask: Any, mask_marks: str | None) -> None:
    if mask is None and mask_marks is not None:
        raise InputError("mask_marks (--mask-marks on the command line) is set, but there is no mask")


def check_sigma(sigma: Any) -> None:
    if sigma is not None and not (isinstance(sigma, Real) and 0 <= float(sigma) < math.inf):
        raise InputError(f"sigma must be a finite number, 0 or more, not {sigma!r}")


def checked_dtype(dtype: Any) -> np.dtype | None:
    with suppress(TypeError):
        if dtype is None or np.dtype(dtype).kind == "f":
            return None if dtype is None else np.dtype(dtype)
    raise InputError(f"dtype must be a floating-point type, such as float32, not {dtype!r}")


def _stack_of(image: Any, axes: str | None) -> Stack:
    array = image if np.ma.isMaskedArray(image) else to_host(image)
    stack = Stack.of_array(array, checked_axes(axes, array.shape))
    stack.mention_alpha("the image")
    return stack


def estimate_noise(image: Any, axes: str | None = None) -> NoiseEstimate:
    """What `denoise` would find. The result has `sigma`, `gain` and a `Finding` for each of its `channels`.

    >>> estimate_noise(np.random.default_rng(0).normal(100, 5, (256, 256)))
    white noise, sigma 4.98
    """
    stack, tally = _stack_of(image, axes), Tally()
    noises = StackNoise(stack, None)
    for index in stack.indices():
        check_pixels(np.ma.getdata(stack[index]), False)
        tally.add(noises.label_of(index), list(findings_of(*noises[index])))
    return tally.estimate()


def denoise(
    image: Any,
    sigma: float | None = None,
    *,
    model: Any = None,
    axes: str | None = None,
    device: str = "auto",
    dtype: DTypeLike | None = None,
    neighbours: bool = True,
) -> np.ndarray:
    """Remove noise, and return a NumPy array of the same shape. NaN, masked pixels, padding and saturation stay.

    sigma: the standard deviation of white noise, in the image's own units. If None, the noise is estimated.
    model: a path, "ksvd", a `Dictionary`, a torch module or any `Model`. If None, the shipped model.
    axes: one letter an axis, such as "ZYX" or "YXS" (S is colour). Needed only if the shape is ambiguous.
    dtype: a floating-point type for the result. If None, the image's own; whole numbers then keep local totals.
    neighbours: whether the planes of a volume or a film help each other, where they are alike.
    """
    check_sigma(sigma)
    dtype = checked_dtype(dtype)
    stack, restorer = _stack_of(image, axes), Restorer("denoise", model, device)
    out = stack.restored(restorer.denoising(sigma, dtype, neighbours=neighbours), dtype)
    return np.ma.array(out, mask=image.mask, fill_value=image.fill_value) if np.ma.isMaskedArray(image) else out


def _masks_for(stack: Stack, mask: np.ndarray, marks: str | None) -> list[np.ndarray]:
    axes, shape = stack.stored_axes, stack.stored_shape
    for letters in mask_axes(axes):
        if mask.shape == tuple(side for side, letter in zip(shape, axes) if letter in letters):
            break
    else:
        raise InputError(f"a mask of shape {mask.shape} does not fit an image of shape {shape}")
    return known_planes(lambda: [Stack.of_array(mask, letters)], marks)


def inpaint(
    image: Any,
    mask: Any = None,
    *,
    mask_marks: str | None = None,
    model: Any = None,
    axes: str | None = None,
    device: str = "auto",
) -> np.ndarray:
    """Fill in NaN, infinity, a masked array's masked pixels, and those where `mask` is false or dark.

    The others come back unchanged, in a plain NumPy array. See `denoise` for the other arguments.

    mask: (height, width), or the image's shape with or without its colour axis. Bright is over half its maximum.
    mask_marks: what true or bright pixels mark, "known" or "missing". None is "known", but refuses a mask that
        would replace over 90% of the image.
    """
    check_marks(mask, mask_marks)
    stack, restorer = _stack_of(image, axes), Restorer("inpaint", model, device)
    counts: list[int] = []
    masks = None if mask is None else _masks_for(stack, to_host(mask), mask_marks)
    out = stack.restored(restorer.inpainting(masks, counts))
    if mask is None and not any(counts):
        _log.warning("nothing was filled in: no pixel is NaN or masked, and no mask was given")
    return out
