"""Muon or Adam on filters and matrices, and Adam on thresholds, biases and the like.

All state is a list of tensors that are updated in place, so a step can be captured in a CUDA graph,
rolled back, and saved without pickle. PyTorch's own Muon takes one matrix at a time, not a stack.
"""

import torch
from torch import Tensor

from sparseloom.core.errors import InputError
from sparseloom.core.threads import parallel_map
from sparseloom.lista.network import ConvLista

MUON_MOMENTUM = 0.9
ADAM_BETAS = (0.9, 0.99)
OFFSET_RATE, SLOPE_RATE = 0.1, 3.0  # thresholds are far smaller than filters, and so is sigma


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix towards one, by Muon's Newton-Schulz iteration."""
    if matrices.shape[1] < matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x.mT @ x
        x = torch.baddbmm(x, x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), beta=3.4445)
    return x.float()


class Optimiser:
    def __init__(self, network: torch.nn.Module, method: str) -> None:
        self._network, self._muon = network, method == "muon"
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        if not self._weights:
            raise InputError("the module has no parameters to train")
        # Our network's filters are stacks, with one bank for each step.
        self._stacked = isinstance(network, ConvLista)
        self._threshold: Tensor | None = network.threshold if isinstance(network, ConvLista) else None
        self.rate, self._count = self._weights[0].new_zeros(()), self._weights[0].new_zeros(())
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights]

    def learned(self) -> list[Tensor]:
        """The network's weights, and buffers such as running means."""
        return list(self._network.state_dict().values())

    def state(self) -> list[Tensor]:
        """Everything that a step changes."""
        return [*self.learned(), *self._means, *self._squares, self._count]

    @torch.no_grad()
    def _update(self, index: int, gradient: Tensor) -> None:
        weight, mean, square = self._weights[index], self._means[index], self._squares[index]
        if self._muon and weight.ndim > 1 and weight is not self._threshold:
            ahead = gradient.lerp(mean.lerp_(gradient, 1 - MUON_MOMENTUM), MUON_MOMENTUM)
            ahead = (ahead if self._stacked else ahead[None]).flatten(2)
            direction = orthogonalise(ahead).reshape(weight.shape) * (0.2 * max(ahead.shape[1:]) ** 0.5)
        else:
            first = mean.lerp_(gradient, 1 - ADAM_BETAS[0]) / (1 - ADAM_BETAS[0] ** self._count)
            second = square.lerp_(gradient.square(), 1 - ADAM_BETAS[1]) / (1 - ADAM_BETAS[1] ** self._count)
            direction = first / (second.sqrt() + 1e-10)
        if weight is self._threshold:
            direction[0] *= OFFSET_RATE
            direction[1] *= SLOPE_RATE
        weight.sub_(direction * self.rate)

    def descend(self, loss: Tensor) -> None:
        """One step along the normalised gradient of `loss`."""
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, self._weights, materialize_grads=True)]
        length = torch.stack([gradient.norm() for gradient in gradients]).norm() + 1e-12
        self._count += 1

        def update(index: int) -> None:
            self._update(index, gradients[index] / length)

        if loss.is_cuda:  # a CUDA graph records one thread's stream
            for index in range(len(gradients)):
                update(index)
        else:
            parallel_map(update, range(len(gradients)))
        if self._threshold is not None:
            self._threshold.data.clamp_(min=0)
