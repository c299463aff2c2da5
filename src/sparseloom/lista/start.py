"""A network's weights before training: plain ISTA over a bank of filters."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.lista.architecture import Architecture
from sparseloom.lista.network import ConvLista

THRESHOLD_IN_SIGMAS = 0.7


def filter_bank(architecture: Architecture, atoms: np.ndarray | None, seed: int) -> Tensor:
    """Unit-norm filters: a constant one for each channel, then the first atoms, then random ones.

    `atoms` are (count, size, size, channels), most useful first. They are cropped or padded to fit.
    """
    count, channels, size = architecture.filters, architecture.channels, architecture.filter_size
    bank = torch.randn(count, channels, size, size, generator=torch.Generator().manual_seed(seed))
    if atoms is not None:
        given = torch.tensor(atoms, dtype=torch.float32).permute(0, 3, 1, 2)
        given = given[given.std((2, 3)).amax(1) > 1e-4][: max(count - channels, 0)]
        extra = size - given.shape[-1]
        bank[channels : channels + len(given)] = F.pad(given, (extra // 2, extra - extra // 2) * 2)
    bank[:channels] = torch.eye(channels)[:count, :, None, None]
    return F.normalize(bank.flatten(1), dim=1).view_as(bank)


def _largest_eigenvalue(bank: Tensor, stride: int) -> Tensor:
    """Of synthesis after analysis, by the power method."""
    side = 16 * stride + bank.shape[-1]
    probe = torch.randn(1, bank.shape[1], side, side, generator=torch.Generator().manual_seed(0))
    for _ in range(30):
        probe = F.conv_transpose2d(F.conv2d(probe / probe.norm(), bank, stride=stride), bank, stride=stride)
    return probe.norm()


@torch.no_grad()
def start_as_ista(network: ConvLista, bank: Tensor) -> None:
    architecture, sigma = network.architecture, sum(network.sigma_range) / 2
    if architecture.tied:
        scale = architecture.tied_norm
    else:
        scale = float(_largest_eigenvalue(bank, architecture.stride) ** -0.5)
        bank = bank * scale
    network.analysis.copy_(bank)
    network.synthesis.copy_(bank)
    if architecture.thresholds == "constant":
        network.threshold[0] = THRESHOLD_IN_SIGMAS * scale * sigma
    else:
        network.threshold[1] = THRESHOLD_IN_SIGMAS * scale
