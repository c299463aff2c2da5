"""A network, ready to restore NumPy tiles on a GPU."""

import numpy as np
import torch

from sparseloom.lista.engine import NetworkEngine
from sparseloom.lista.network import choose_executor

TILE_PIXELS = 2**25  # keeps the kernels' offsets within one image in 32 bits


class CudaNetworkEngine(NetworkEngine):
    device = "cuda"

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self.device).float()

    def _place(self, analysis: np.ndarray, synthesis: np.ndarray) -> None:
        self._filters = self._tensor(analysis), self._tensor(synthesis)

    def tile_pixels(self) -> int:
        shape = self._architecture
        per_pixel = 4 * (4 * shape.filters + 2 * shape.channels * shape.filter_size**2) // shape.stride**2 + 64
        free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return min(free // (2 * per_pixel), TILE_PIXELS)

    def _unroll(self, image: np.ndarray, mask: np.ndarray | None, thresholds: np.ndarray) -> np.ndarray:
        placed, known = self._tensor(image), None if mask is None else self._tensor(mask)
        unroll = choose_executor(placed)
        return unroll(placed, known, *self._filters, self._tensor(thresholds), self._architecture.stride).cpu().numpy()
