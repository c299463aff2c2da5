"""Run the unrolled network as matrix products in plain PyTorch, on any device and in any precision."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.lista.geometry import Geometry


def _analyse(image: Tensor, bank: Tensor, stride: int) -> Tensor:
    down, across = ((side - bank.shape[-1]) // stride + 1 for side in image.shape[2:])
    return (bank.flatten(1) @ F.unfold(image, bank.shape[2:], stride=stride)).reshape(-1, bank.shape[0], down, across)


def _synthesise(codes: Tensor, bank: Tensor, stride: int) -> Tensor:
    sides = tuple((count - 1) * stride + bank.shape[-1] for count in codes.shape[2:])
    return F.fold(bank.flatten(1).mT @ codes.flatten(2), sides, bank.shape[2:], stride=stride)


def unroll_with_codes(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> tuple[Tensor, Tensor]:
    """From zero codes, repeat  z = shrink(z + A r),  x = B z,  r = mask * (image - x);  return x and z.

    image: (batch, channels, height, width), with sides that are multiples of the stride
    mask: 1 where a pixel is known, in a shape that broadcasts to the image's; None if all are
    analysis, synthesis: (steps, filters, channels, size, size)
    thresholds: (steps, batch, filters), not negative
    """
    height, width = image.shape[2:]
    geometry = Geometry(analysis.shape[-1], stride)
    first = geometry.before
    # Convolutions of one channel are slow in PyTorch, but every ONNX runtime has them.
    analyse, synthesise = (F.conv2d, F.conv_transpose2d) if torch.onnx.is_in_onnx_export() else (_analyse, _synthesise)
    estimate, codes = torch.zeros_like(image), image.new_zeros(())
    for encoder, decoder, threshold in zip(*(each.unbind() for each in (analysis, synthesis, thresholds))):
        residual = image - estimate if mask is None else mask * (image - estimate)
        codes = codes + analyse(F.pad(residual, (first, geometry.overlap - first) * 2), encoder, stride=stride)
        codes = codes.sign() * (codes.abs() - threshold[..., None, None]).relu()
        estimate = synthesise(codes, decoder, stride=stride)[..., first : first + height, first : first + width]
    return estimate, codes


def unroll(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> Tensor:
    """The image of `unroll_with_codes`. Every executor computes this function."""
    return unroll_with_codes(image, mask, analysis, synthesis, thresholds, stride)[0]


def gradients(mask: Tensor | None, stride: int, tensors: Sequence[Tensor], out_grad: Tensor) -> tuple[Tensor, ...]:
    """Of `unroll`'s image, analysis, synthesis and thresholds, in a form that can be differentiated again."""

    def function(image: Tensor, analysis: Tensor, synthesis: Tensor, thresholds: Tensor) -> Tensor:
        return unroll(image, mask, analysis, synthesis, thresholds, stride)

    return torch.func.vjp(function, *tensors)[1](out_grad)
