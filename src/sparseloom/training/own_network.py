"""A user's torch module, given the interface of our own network. Its model file holds weights, and names no code."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.core.blame import blaming, definition
from sparseloom.core.errors import InputError, ModelError
from sparseloom.io.modelfile import write_model
from sparseloom.lista.weights import checked_sigma_range

MID_GREY = 0.5


class OwnNetwork(torch.nn.Module):
    """Calls `module(image, sigma)` with each image's mean, and its holes, at mid-grey, and with one sigma an image.

    So the module sees the same in training as in restoration, which takes no account of a picture's offset.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module, self.task = module, "denoise"
        self.channels: Any = getattr(module, "channels", 1)
        self.sigma_range: Any = getattr(module, "sigma_range", None)
        self._takes_mask = "mask" in inspect.signature(module.forward).parameters

    def forward(
        self, image: Tensor, sigma: float | Tensor, mask: Tensor | None = None, *, mean: Tensor | None = None
    ) -> Tensor:
        known = torch.ones_like(image[:, :1]) if mask is None else mask.to(image)
        if mean is None:
            mean = (image * known).sum((2, 3), keepdim=True) / known.sum((2, 3), keepdim=True).clamp(min=1)
        (height, width), multiple = image.shape[2:], getattr(self.module, "multiple", 1)
        padding = (0, -width % multiple, 0, -height % multiple)
        given = F.pad((image - mean) * known + MID_GREY, padding, "replicate")
        extra = {"mask": F.pad(known, padding, "replicate")} if self._takes_mask else {}
        with blaming(self.module.forward):
            restored = self.module(given, torch.as_tensor(sigma).to(image).expand(len(image)).clone(), **extra)
        if not isinstance(restored, Tensor) or restored.shape != given.shape:
            got = tuple(restored.shape) if isinstance(restored, Tensor) else type(restored).__name__
            raise ModelError(
                f"{definition(self.module.forward)}: it must return a tensor of shape {tuple(given.shape)}, not {got}"
            )
        return restored[..., :height, :width] - MID_GREY + mean

    def save(self, path: str | Path) -> None:
        write_model(
            Path(path),
            {name: tensor.cpu().numpy() for name, tensor in self.module.state_dict().items()},
            kind="module",
            channels=self.channels,
            task=self.task,
            intensity="unit range, mean at 0.5",
            sigma_range=self.sigma_range,
        )


@dataclass(frozen=True, eq=False)
class ModuleWeights:
    """What `load` returns for a module of your own: `load(path).into(Net())` is the trained model."""

    arrays: dict[str, np.ndarray]
    channels: int
    sigma_range: tuple[float, float] | None
    task: str

    @classmethod
    def from_saved(cls, arrays: dict[str, np.ndarray], description: dict[str, Any]) -> "ModuleWeights":
        sigma_range = description["sigma_range"] and checked_sigma_range(description["sigma_range"])
        return cls(arrays, description["channels"], sigma_range, description["task"])

    def into(self, module: torch.nn.Module) -> OwnNetwork:
        """Load the weights into `module`, and return it with the channels and noise range that it was trained for."""
        try:
            module.load_state_dict({name: torch.tensor(array) for name, array in self.arrays.items()})
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise InputError(f"the weights do not fit {definition(type(module))}: {cause}") from error
        network = OwnNetwork(module)
        network.channels, network.sigma_range, network.task = self.channels, self.sigma_range, self.task
        return network.eval()
