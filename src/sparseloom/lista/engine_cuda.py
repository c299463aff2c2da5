"""A network, ready to restore NumPy tiles on a GPU."""

import numpy as np
import torch

from sparseloom.lista.engine import NetworkEngine
from sparseloom.lista.network import ConvLista
from sparseloom.lista.weights import Weights

TILE_PIXELS = 2**25  # keeps the kernels' offsets within one image in 32 bits


class CudaNetworkEngine(NetworkEngine):
    device = "cuda"

    def _place(self, weights: Weights) -> None:
        self._network = ConvLista.from_weights(weights).to(self.device)

    def tile_pixels(self) -> int:
        shape = self._architecture
        per_pixel = 4 * (4 * shape.filters + 2 * shape.channels * shape.filter_size**2) // shape.stride**2 + 64
        free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return min(free // (2 * per_pixel), TILE_PIXELS)

    @torch.no_grad()
    def _run(self, tile: np.ndarray, sigma: float, known: np.ndarray | None) -> np.ndarray:
        image = torch.from_numpy(tile).to(self._network.analysis.device).permute(2, 0, 1)[None]
        mask = None if known is None else torch.from_numpy(known).to(image.device)[None, None]
        return self._network(image, sigma, mask, mean=image.new_zeros(()))[0].permute(1, 2, 0).cpu().numpy()
