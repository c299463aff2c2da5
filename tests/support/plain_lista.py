"""The network in plain convolutions: the oracle for every executor, and the benchmarks' baseline."""

import torch
import torch.nn.functional as F


def plain_unroll(image, mask, analysis, synthesis, thresholds, stride):
    size, (height, width) = analysis.shape[-1], image.shape[2:]
    before = (size - stride) // 2
    uneven = size - stride - 2 * before
    estimate, codes = torch.zeros_like(image), 0
    for encoder, decoder, threshold in zip(analysis, synthesis, thresholds):
        residual = image - estimate if mask is None else mask * (image - estimate)
        codes = codes + F.conv2d(F.pad(residual, (0, uneven, 0, uneven)), encoder, stride=stride, padding=before)
        codes = codes.sign() * (codes.abs() - threshold[:, :, None, None]).relu()
        estimate = F.conv_transpose2d(codes, decoder, stride=stride, padding=before)[..., :height, :width]
    return estimate
