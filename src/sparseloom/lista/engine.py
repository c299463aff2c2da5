"""A network, ready to restore NumPy tiles on a device."""

import copy

import numpy as np
import torch

from sparseloom.backend import choose_device
from sparseloom.lista.network import ConvLista

CPU_TILE_VALUES = 14_000_000  # about 0.8 GB of planes and codes for the shipped grey model
GPU_TILE_PIXELS = 2**25  # keeps the kernels' offsets within one image in 32 bits


class NetworkEngine:
    def __init__(self, network: ConvLista, device: str) -> None:
        self.device = choose_device(device, "torch")
        placed = network.analysis.device.type == self.device and network.analysis.dtype == torch.float32
        self._network = network if placed else copy.deepcopy(network).to(self.device, torch.float32)
        self.channels, self.halo, self.multiple = network.channels, network.halo, network.architecture.stride
        self.sigma_range, self.tasks = network.sigma_range, (network.task,)

    def tile_pixels(self) -> int:
        if self.device == "cpu":
            return CPU_TILE_VALUES // self.channels
        shape = self._network.architecture
        per_pixel = 4 * (4 * shape.filters + 2 * shape.channels * shape.filter_size**2) // shape.stride**2 + 64
        free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return min(free // (2 * per_pixel), GPU_TILE_PIXELS)

    @torch.no_grad()
    def _run(self, tile: np.ndarray, sigma: float, known: np.ndarray | None) -> np.ndarray:
        image = torch.from_numpy(tile).to(self._network.analysis.device).permute(2, 0, 1)[None]
        mask = None if known is None else torch.from_numpy(known).to(image.device)[None, None]
        return self._network(image, sigma, mask, mean=image.new_zeros(()))[0].permute(1, 2, 0).cpu().numpy()

    def denoise(self, tile: np.ndarray, sigma: float) -> np.ndarray:
        return self._run(tile, sigma, None)

    def inpaint(self, tile: np.ndarray, known: np.ndarray) -> np.ndarray:
        return self._run(tile, self.sigma_range[0], known)
