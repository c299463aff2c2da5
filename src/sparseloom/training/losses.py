"""Training losses. Each is a sum over pixels, which keeps half-precision gradients in range."""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.core.blame import blaming, definition
from sparseloom.core.errors import ModelError

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]  # of restored, target and sigma

WINDOW = 11
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang, Simoncelli and Bovik (2003)
SSIM_SHARE = 0.8


@cache
def _window_matrix(length: int, device: torch.device) -> Tensor:
    """Gaussian smoothing as a matrix, since one-channel convolutions are slow."""
    width = min(WINDOW, length)
    distance = torch.arange(length)[:, None] - torch.arange(length - width + 1) - (width - 1) / 2
    weights = torch.exp(-(distance**2) / (2 * 1.5**2)) * (distance.abs() < width / 2)
    return (weights / weights.sum(0)).to(device)


def ms_ssim(x: Tensor, y: Tensor) -> Tensor:
    """Multi-scale SSIM of unit-range images, (batch, channels). Small images use the scales that fit."""
    scales = sum(min(x.shape[2:]) >> level >= WINDOW for level in range(len(SCALE_WEIGHTS)))
    weights = SCALE_WEIGHTS[: max(scales, 1)]
    result = x.new_ones(())
    for level, weight in enumerate(weights):
        down, across = _window_matrix(x.shape[2], x.device), _window_matrix(x.shape[3], x.device)
        mean_x, mean_y, power, product = down.T @ (torch.stack([x, y, x * x + y * y, x * y]) @ across)
        cross, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        similarity = (2 * (product - cross) + 0.03**2) / (power - squares + 0.03**2)
        if level == len(weights) - 1:
            similarity = similarity * (2 * cross + 0.01**2) / (squares + 0.01**2)
        else:
            x, y = F.avg_pool2d(x, 2), F.avg_pool2d(y, 2)
        score = similarity.mean((2, 3))
        # A negative score has no fractional power, and a clamp would have no gradient: bend it towards zero.
        score = torch.where(score > 0.01, score, 0.01**2 / (0.02 - score.clamp(max=0.01)))
        result = result * score ** (weight / sum(weights))
    return result


def squared_error(restored: Tensor, target: Tensor, sigma: Tensor) -> Tensor:
    """Weighted by 1 / sigma, so that the noisiest crops do not drown the rest."""
    return ((restored - target).square().sum((1, 2, 3)) * (0.1 / sigma)).sum()


def ms_ssim_l1(restored: Tensor, target: Tensor, sigma: Tensor) -> Tensor:
    """The paper's equation 15."""
    structure, absolute = 1 - ms_ssim(restored, target).mean(), (restored - target).abs().mean()
    return target.numel() * (SSIM_SHARE * structure + (1 - SSIM_SHARE) * absolute)


def own_loss(function: Callable[[Tensor, Tensor], Tensor]) -> Loss:
    """From a user's mean loss of (restored, target), which is then also the value that the curve shows."""

    def loss(restored: Tensor, target: Tensor, sigma: Tensor) -> Tensor:
        with blaming(function):
            value = function(restored, target)
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise ModelError(f"{definition(function)}: a loss must return one number, as a tensor with a gradient")
        return target.numel() * value.reshape(())

    return loss


LOSSES: dict[str, Loss] = {"mse": squared_error, "ms_ssim_l1": ms_ssim_l1}
