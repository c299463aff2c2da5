"""Convolutional LISTA (Sreter and Giryes, equations 12 and 18), tied as in the paper or deep and untied."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.errors import InputError
from sparseloom.lista import execute_cpu, execute_portable
from sparseloom.lista.geometry import Geometry
from sparseloom.modelfile import write_model


@dataclass(frozen=True)
class Architecture:
    steps: int
    filters: int
    filter_size: int
    stride: int
    channels: int = 1
    tied: bool = False  # the paper's network: all steps share filters of one norm, and the decoder has its own
    thresholds: str = "affine"  # in sigma; or "proportional", or "constant"

    @property
    def tied_norm(self) -> float:
        """Of every tied filter, so that analysis then synthesis has a gain near one, as ISTA needs."""
        return self.stride / self.filters**0.5


def choose_executor(image: Tensor) -> Callable[..., Tensor]:
    if image.dtype == torch.float32 and image.device.type == "cpu":
        return execute_cpu.unroll
    if image.dtype == torch.float32 and image.is_cuda and find_spec("triton"):
        from sparseloom.lista import execute_triton

        if torch.cuda.get_device_capability(image.device) >= execute_triton.OLDEST_GPU:
            return execute_triton.unroll
    return execute_portable.unroll


class ConvLista(torch.nn.Module):
    """`network(image, sigma)` restores a (batch, channels, height, width) tensor in unit range.

    `sigma` is a number, or one for each image. `mask`, if given, is true where a pixel is known.
    """

    def __init__(self, architecture: Architecture, sigma_range: tuple[float, float], task: str = "denoise") -> None:
        super().__init__()
        self.architecture, self.sigma_range, self.task = architecture, sigma_range, task
        steps, tied, size = architecture.steps, architecture.tied, architecture.filter_size
        bank = (architecture.filters, architecture.channels, size, size)
        self.analysis = torch.nn.Parameter(torch.zeros(1 if tied else steps, *bank))
        self.synthesis = torch.nn.Parameter(torch.zeros(2 if tied else steps, *bank))
        # The offset, and the slope in sigma.
        self.threshold = torch.nn.Parameter(torch.zeros(2, 1 if tied else steps, architecture.filters))

    @property
    def channels(self) -> int:
        return self.architecture.channels

    @property
    def halo(self) -> int:
        """No pixel further away than this affects an output pixel."""
        geometry = Geometry(self.architecture.filter_size, self.architecture.stride)
        return (self.architecture.steps * geometry.reach + 1) * geometry.stride

    def filters(self) -> tuple[Tensor, Tensor]:
        """Each step's analysis and synthesis filters, (steps, filters, channels, size, size)."""
        if not self.architecture.tied:
            return self.analysis, self.synthesis
        steps = self.architecture.steps
        analysis, synthesis = (
            self.architecture.tied_norm * F.normalize(bank.flatten(2), dim=2).view_as(bank)
            for bank in (self.analysis, self.synthesis)
        )
        shared = synthesis[:1].expand(steps - 1, -1, -1, -1, -1)
        return analysis.expand(steps, -1, -1, -1, -1), torch.cat([shared, synthesis[1:]])

    def thresholds(self, sigma: Tensor) -> Tensor:
        """(steps, batch, filters), for one sigma an image."""
        kind, (offset, slope) = self.architecture.thresholds, self.threshold[:, :, None]
        levels = offset * (kind != "proportional") + slope * (kind != "constant") * sigma[:, None]
        return levels.expand(self.architecture.steps, -1, -1)

    def _problem(
        self, image: Tensor, sigma: float | Tensor, mask: Tensor | None, mean: Tensor | None
    ) -> tuple[tuple[Any, ...], Tensor]:
        """An executor's arguments, and the mean that was taken out."""
        if image.ndim != 4 or image.shape[1] != self.channels:
            raise InputError(f"expected (batch, {self.channels}, height, width), not {tuple(image.shape)}")
        stride = self.architecture.stride
        padding = (0, -image.shape[3] % stride, 0, -image.shape[2] % stride)
        if mask is not None:
            known = mask.expand_as(image) != 0
            image, mask = torch.where(known, image, 0), known.to(image.dtype)
        if mean is None:
            share = 1 if mask is None else mask.mean((2, 3), keepdim=True).clamp(min=1e-12)
            mean = image.mean((2, 3), keepdim=True) / share
        centred = image - mean
        if any(padding):
            centred = F.pad(centred, padding, "replicate")
            mask = None if mask is None else F.pad(mask, padding)
        sigmas = torch.as_tensor(sigma, dtype=image.dtype, device=image.device).flatten().expand(len(image))
        return (centred, mask, *self.filters(), self.thresholds(sigmas), stride), mean

    def forward(
        self,
        image: Tensor,
        sigma: float | Tensor = 0.0,
        mask: Tensor | None = None,
        *,
        mean: Tensor | None = None,
    ) -> Tensor:
        """`mean` replaces the image's own, so that a tile can be centred like the whole."""
        problem, mean = self._problem(image, sigma, mask, mean)
        return choose_executor(image)(*problem)[..., : image.shape[2], : image.shape[3]] + mean

    def encode(self, image: Tensor, sigma: float | Tensor = 0.0, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The restored image, and its sparse codes as (batch, filters, height / stride, width / stride)."""
        problem, mean = self._problem(image, sigma, mask, None)
        estimate, codes = execute_portable.unroll_with_codes(*problem)
        return estimate[..., : image.shape[2], : image.shape[3]] + mean, codes

    def save(self, path: str | Path, half: bool = False) -> None:
        """Write a model file; `half` stores the filters as float16."""
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        if half:
            arrays |= {name: arrays[name].astype(np.float16) for name in ("analysis", "synthesis")}
        write_model(
            Path(path),
            arrays,
            kind="network",
            architecture=asdict(self.architecture),
            task=self.task,
            intensity="unit range, mean removed",
            sigma_range=self.sigma_range,
        )

    @classmethod
    def from_saved(cls, arrays: dict[str, np.ndarray], description: dict[str, Any]) -> "ConvLista":
        low, high = map(float, description["sigma_range"])
        with torch.device("meta"):  # sizes come from the arrays, so a damaged description allocates nothing
            network = cls(Architecture(**description["architecture"]), (low, high), description["task"])
        network.load_state_dict({name: torch.tensor(array).float() for name, array in arrays.items()}, assign=True)
        return network.requires_grad_(False)
