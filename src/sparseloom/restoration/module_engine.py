"""A user's torch module, ready to restore NumPy tiles."""

import copy
from types import SimpleNamespace

import numpy as np
import torch

from sparseloom.core.devices import choose_device
from sparseloom.restoration.model import ModelEngine
from sparseloom.training.own_network import OwnNetwork


class ModuleEngine(ModelEngine):
    def __init__(self, module: torch.nn.Module, device: str) -> None:
        network = module if isinstance(module, OwnNetwork) else OwnNetwork(module)
        extras = {name: getattr(network.module, name) for name in ("halo", "multiple") if hasattr(network.module, name)}
        if network.sigma_range:
            extras["sigma_range"] = [255 * sigma for sigma in network.sigma_range]
        super().__init__(SimpleNamespace(channels=network.channels, **extras), choose_device(device, "torch"))
        self.tasks = (network.task,)
        self._network = copy.deepcopy(network).to(self.device).eval()  # the caller's keeps its device and mode

    @torch.no_grad()
    def _run(self, tile: np.ndarray, sigma: float, known: np.ndarray | None) -> np.ndarray:
        image = torch.from_numpy(tile).to(self.device).permute(2, 0, 1)[None]
        mask = None if known is None else torch.from_numpy(known).to(image)[None, None]
        return self._network(image, sigma, mask, mean=image.new_zeros(()))[0].permute(1, 2, 0).float().cpu().numpy()

    def denoise(self, tile: np.ndarray, sigma: float) -> np.ndarray:
        return self._run(tile, sigma, None)

    def inpaint(self, tile: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return self._run(tile, self.sigma_range[0], known)
