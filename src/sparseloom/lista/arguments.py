"""Checks of what a network is called with. None reads a GPU's memory, so a CUDA graph can hold the call."""

from numbers import Real
from typing import Any

import torch
from torch import Tensor

from sparseloom.core.errors import InputError
from sparseloom.core.numbers import non_negative
from sparseloom.lista.architecture import Architecture
from sparseloom.lista.transforms import is_traced


def check_image(image: Tensor, architecture: Architecture, weights: dict[str, Tensor]) -> None:
    if not isinstance(image, Tensor):
        raise InputError(f"the image must be a tensor, not {type(image).__name__}")
    if torch.jit.is_tracing():  # sizes are then tensors, and each test of one would warn
        return
    if image.ndim != 4 or image.shape[1] != architecture.channels or 0 in image.shape:
        raise InputError(f"expected (batch, {architecture.channels}, height, width), not {tuple(image.shape)}")
    architecture.check_weights(weights)
    # Only a float32 image goes to our kernels; PyTorch's own take mixed types under autocast.
    mixed = image.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled(image.device.type)
    for name, weight in weights.items():
        if weight.device != image.device or not (mixed or weight.dtype == image.dtype):
            raise InputError(
                f"the image is {image.dtype} on {image.device}, but {name} is {weight.dtype} on {weight.device}"
            )


def _as_tensor(values: Any, dtype: torch.dtype | None, device: torch.device | None = None) -> Tensor:
    """`torch.as_tensor` makes a constant of a tensor that is being traced."""
    return (values if isinstance(values, Tensor) else torch.as_tensor(values, dtype=dtype)).to(device, dtype)


def beside(image: Tensor, name: str, values: Any, dtype: torch.dtype | None = None) -> Tensor:
    """On the image's device, and in a shape that broadcasts to the image's."""
    tensor = _as_tensor(values, dtype, image.device)
    sides = zip(tensor.shape[::-1], image.shape[::-1])
    if not is_traced() and (tensor.ndim > 4 or any(own not in (1, side) for own, side in sides)):
        raise InputError(f"{name} has shape {tuple(tensor.shape)}, but the image has {tuple(image.shape)}")
    return tensor


def checked_sigma(sigma: Any, image: Tensor) -> float | Tensor:
    """A plain number, which needs no copy to a GPU, or a column."""
    if sigma is None:
        raise InputError(
            "a denoising network needs sigma, the noise's deviation in unit range, as in network(image, 25 / 255). "
            "sparseloom.denoise estimates it"
        )
    if isinstance(sigma, Real | str):
        return non_negative("sigma", sigma)
    column = _as_tensor(sigma, image.dtype).reshape(-1, 1)
    if is_traced():  # values cannot be read, and a test of a size would fix it
        return column.to(image.device)
    if len(column) not in (1, len(image)):
        raise InputError(f"sigma must be one number or one for each of the {len(image)} images, not {len(column)}")
    if column.is_cpu and not (column.isfinite() & (column >= 0)).all():
        raise InputError("every sigma must be a finite number, 0 or more")
    return column.to(image.device)
