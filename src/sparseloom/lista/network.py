"""Convolutional LISTA (Sreter and Giryes, equations 12 and 18), tied as in the paper or deep and untied."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.core.devices import SLOWER_EXECUTOR, missing_for_triton, warn_once
from sparseloom.lista.architecture import Architecture
from sparseloom.lista.arguments import beside, check_image, checked_sigma
from sparseloom.lista.executors import cpu, portable
from sparseloom.lista.transforms import is_traced
from sparseloom.lista.weights import Weights, checked_sigma_range


@cache
def triton_obstacle(device: torch.device) -> str | None:
    """Why the fused kernels cannot run on this GPU, if they cannot."""
    if missing := missing_for_triton():
        return missing
    try:
        from triton.runtime import driver

        from sparseloom.lista.executors.triton import OLDEST_GPU

        if torch.cuda.get_device_capability(device) < OLDEST_GPU:
            return "the Triton kernels need compute capability {}.{}".format(*OLDEST_GPU)
        driver.active.get_current_target()  # builds Triton's first C module, and links it to the driver
    except Exception as error:  # Triton's own range from AssertionError to CalledProcessError
        return f"Triton cannot start ({type(error).__name__}: {' '.join(str(error).split())})"
    return None


def choose_executor(image: Tensor) -> Callable[..., Tensor]:
    if is_traced():
        return portable.unroll
    if image.dtype == torch.float32 and image.device.type == "cpu":
        return cpu.unroll
    if image.dtype == torch.float32 and image.is_cuda:
        if not (cause := triton_obstacle(image.device)):
            from sparseloom.lista.executors import triton

            return triton.unroll
        warn_once(SLOWER_EXECUTOR.format(cause))
    return portable.unroll


def _cropped(estimate: Tensor, image: Tensor) -> Tensor:
    return estimate.narrow(2, 0, image.shape[2]).narrow(3, 0, image.shape[3])


class ConvLista(torch.nn.Module):
    """`network(image, sigma)` restores a (batch, channels, height, width) tensor in unit range.

    `sigma` is a number, or one for each image. Denoising needs it; for inpainting, it defaults to the level that the
    network was trained at. `mask`, if given, is true where a pixel is known.
    """

    def __init__(self, architecture: Architecture, sigma_range: tuple[float, float], task: str = "denoise") -> None:
        super().__init__()
        self.architecture, self.sigma_range, self.task = architecture, checked_sigma_range(sigma_range), task
        shapes = architecture.shapes()
        self.analysis, self.synthesis, self.threshold = (torch.nn.Parameter(torch.zeros(s)) for s in shapes.values())

    @property
    def channels(self) -> int:
        return self.architecture.channels

    def _problem(
        self, image: Tensor, sigma: float | Tensor | None, mask: Tensor | None, mean: Tensor | None
    ) -> tuple[tuple[Any, ...], Tensor]:
        """An executor's arguments, and the mean that was taken out."""
        check_image(image, self.architecture, {name: getattr(self, name) for name in self.architecture.shapes()})
        if sigma is None and self.task == "inpaint":
            sigma = self.sigma_range[0]
        sigma, mean = checked_sigma(sigma, image), None if mean is None else beside(image, "mean", mean, image.dtype)
        stride = self.architecture.stride
        below, right = ((side + stride - 1) // stride * stride - side for side in image.shape[2:])
        padding = (0, right, 0, below)
        if mask is not None:
            known = beside(image, "mask", mask).expand_as(image) != 0
            image, mask = torch.where(known, image, 0), known.to(image.dtype)
        if mean is None:
            share = 1 if mask is None else mask.mean((2, 3), keepdim=True).clamp(min=1e-12)
            mean = image.mean((2, 3), keepdim=True) / share
        centred = image - mean
        if is_traced() or any(padding):  # a trace must serve other sizes too
            centred = F.pad(centred, padding, "replicate")
            mask = None if mask is None else F.pad(mask, padding)
        thresholds = self.architecture.step_thresholds(torch, self.threshold, sigma).expand(-1, image.shape[0], -1)
        filters = self.architecture.step_filters(torch, self.analysis, self.synthesis)
        return (centred, mask, *filters, thresholds, stride), mean

    def forward(
        self,
        image: Tensor,
        sigma: float | Tensor | None = None,
        mask: Tensor | None = None,
        *,
        mean: Tensor | None = None,
    ) -> Tensor:
        """`mean` replaces the image's own, so that a tile can be centred like the whole."""
        problem, mean = self._problem(image, sigma, mask, mean)
        return _cropped(choose_executor(image)(*problem), image) + mean

    def encode(
        self, image: Tensor, sigma: float | Tensor | None = None, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The restored image, and its sparse codes as (batch, filters, height / stride, width / stride)."""
        problem, mean = self._problem(image, sigma, mask, None)
        estimate, codes = portable.unroll_with_codes(*problem)
        return _cropped(estimate, image) + mean, codes

    def weights(self) -> Weights:
        arrays = {name: tensor.float().cpu().numpy() for name, tensor in self.state_dict().items()}
        return Weights(self.architecture, self.sigma_range, self.task, arrays)

    def save(self, path: str | Path, half: bool = False) -> None:
        """Write a model file; `half` stores the filters as float16."""
        self.weights().save(Path(path), half)

    @classmethod
    def from_weights(cls, weights: Weights) -> "ConvLista":
        network = cls(weights.architecture, weights.sigma_range, weights.task)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.arrays.items()}, assign=True)
        return network.requires_grad_(False)
