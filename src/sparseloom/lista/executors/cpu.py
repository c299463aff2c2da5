"""Run the unrolled network on a CPU with the Numba kernels, as a differentiable PyTorch function."""

from typing import Any

import torch
from torch import Tensor

from sparseloom.lista.executors import portable
from sparseloom.lista.executors.cpu_passes import Banks, Batch, backward, forward, infer
from sparseloom.lista.transforms import needs_plain_backward


def _batch(stride: int, mask: Tensor | None, *tensors: Tensor) -> Batch:
    image, analysis, synthesis, thresholds = (tensor.detach().numpy() for tensor in tensors)
    return Batch(Banks(analysis, synthesis, stride), image, None if mask is None else mask.numpy(), thresholds)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, stride: int, mask: Tensor | None, *tensors: Tensor) -> Tensor:
        context.batch, context.mask, context.stride = _batch(stride, mask, *tensors), mask, stride
        context.save_for_backward(*tensors)
        out, context.kept = forward(context.batch)
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        if needs_plain_backward(out_grad):
            return None, None, *portable.gradients(context.mask, context.stride, context.saved_tensors, out_grad)
        return None, None, *map(torch.from_numpy, backward(context.batch, context.kept, out_grad.detach().numpy()))


def unroll(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> Tensor:
    """The same function as `portable.unroll`, for float32 on a CPU."""
    tensors = image, analysis, synthesis, thresholds
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return _Differentiable.apply(stride, mask, *tensors)
    return torch.from_numpy(infer(_batch(stride, mask, *tensors)))
