"""A network's weights before training: plain ISTA over a bank of filters."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.core.errors import InputError
from sparseloom.core.numbers import whole_number
from sparseloom.dictionary.model import Dictionary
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
def _start_as_ista(network: ConvLista, bank: Tensor) -> None:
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


def started(
    architecture: Architecture, sigma_range: tuple[float, float], atoms: np.ndarray | None, seed: int
) -> ConvLista:
    network = ConvLista(architecture, sigma_range)
    _start_as_ista(network, filter_bank(architecture, atoms, seed))
    return network


def untrained_network(
    steps: int = 10,
    filters: int = 64,
    filter_size: int = 8,
    stride: int = 2,
    *,
    channels: int = 1,
    tied: bool = False,
    thresholds: str = "affine",
    sigma_range: tuple[float, float] = (20 / 255, 30 / 255),
    dictionary: Dictionary | None = None,
    seed: int = 0,
) -> ConvLista:
    """A denoising network for a training loop of your own: a torch module that starts as plain ISTA.

    Its sizes are those of the workflow's `lista` settings.
    sigma_range: the noise that you will train it for, in unit range. `denoise` scales pictures towards it.
    dictionary: gives the first filters; the others are random.

    >>> network = untrained_network(steps=5)
    >>> loss = (network(noisy, 25 / 255) - clean).square().mean()
    """
    architecture = Architecture(steps, filters, filter_size, stride, channels, tied, thresholds)
    fits = isinstance(dictionary, Dictionary) and (dictionary.channels, dictionary.depth) == (architecture.channels, 1)
    if dictionary is not None and not fits:
        raise InputError(f"dictionary must be a Dictionary of depth 1 with {channels} channel(s)")
    atoms = dictionary.as_patches() if dictionary else None
    return started(architecture, sigma_range, atoms, whole_number("seed", seed, least=0))
