"""Run the unrolled network as matrix products in plain PyTorch, on any device and in any precision."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sparseloom.lista.geometry import Geometry


def unroll_with_codes(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> tuple[Tensor, Tensor]:
    """From zero codes, repeat  z = shrink(z + A r),  x = B z,  r = mask * (image - x);  return x and z.

    image: (batch, channels, height, width), with sides that are multiples of the stride
    mask: 1 where a pixel is known, in a shape that broadcasts to the image's; None if all are
    analysis, synthesis: (steps, filters, channels, size, size)
    thresholds: (steps, batch, filters), not negative
    """
    batch, _, height, width = image.shape
    geometry = Geometry(analysis.shape[-1], stride)
    first, padded = geometry.before, (height + geometry.overlap, width + geometry.overlap)
    estimate, codes = torch.zeros_like(image), image.new_zeros(())
    for encoder, decoder, threshold in zip(analysis.flatten(2), synthesis.flatten(2), thresholds[..., None]):
        residual = image - estimate if mask is None else mask * (image - estimate)
        residual = F.pad(residual, (first, geometry.overlap - first) * 2)
        codes = codes + encoder @ F.unfold(residual, geometry.size, stride=stride)
        codes = codes.sign() * (codes.abs() - threshold).relu()
        estimate = F.fold(decoder.mT @ codes, padded, geometry.size, stride=stride)
        estimate = estimate[..., first : first + height, first : first + width]
    return estimate, codes.view(batch, -1, height // stride, width // stride)


def unroll(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> Tensor:
    """The image of `unroll_with_codes`. Every executor computes this function."""
    return unroll_with_codes(image, mask, analysis, synthesis, thresholds, stride)[0]
