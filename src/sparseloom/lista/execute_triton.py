"""Run the unrolled network on a GPU with the fused Triton kernels."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch import Tensor

from sparseloom.lista.kernels_triton import overlap_add, step

OLDEST_GPU = (8, 0)
ROWS = 64
PIXELS = 256


class _Launcher:
    """The sizes of one problem, and the kernel calls on it."""

    def __init__(self, image: Tensor, mask: Tensor | None, bank: Tensor, stride: int) -> None:
        self.count, channels, height, width = image.shape
        self.steps, self.true_filters, _, size, _ = self.bank_shape = bank.shape
        self.true_taps = channels * size * size
        self.filters, self.taps = (64 * triton.cdiv(n, 64) for n in (self.true_filters, self.true_taps))
        self.positions = self.count * (height // stride) * (width // stride)
        self.blocks = triton.cdiv(self.positions // self.count, ROWS)
        self._sizes, self._device = (height, width, channels, size, stride), image.device
        self._pixel_grid = (triton.cdiv(height * width, PIXELS), self.count * channels)
        self.mask = None if mask is None else mask.expand_as(image).contiguous()

    def half(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float16, device=self._device)

    def padded(self, bank: Tensor) -> Tensor:
        padding = (0, self.taps - self.true_taps, 0, self.filters - self.true_filters)
        return F.pad(bank.flatten(2).half(), padding).contiguous()

    def step(self, *tensors: Tensor, first: bool, backward: bool, keep: bool) -> None:
        step[self.blocks, self.count](*tensors, *self._sizes, self.filters, self.taps, first, backward, keep, ROWS)

    def gather(self, pieces: Tensor, out: Tensor, subtract: bool, image: Tensor | None = None) -> None:
        """The pieces' sum; or, with `subtract`, the masked difference between `image` (or zero) and it."""
        masked = subtract and self.mask is not None
        tensors = pieces, out if image is None else image, self.mask if masked else out, out
        options = -1 if subtract else 1, image is not None, masked, PIXELS
        overlap_add[self._pixel_grid](*tensors, *self._sizes, self.taps, *options)

    def bank_gradient(self, codes: Tensor, patches: Tensor) -> Tensor:
        """Each step's codesᵀ patches, summed in parts so that the whole GPU has work."""
        parts = next(count for count in (16, 8, 4, 2, 1) if self.positions % count == 0)
        left = codes.view(self.steps * parts, -1, self.filters).mT
        right = patches.view(self.steps * parts, -1, self.taps)
        product = torch.bmm(left, right, out_dtype=torch.float32) if left.is_cuda else left.float() @ right.float()
        summed = product.view(self.steps, parts, self.filters, self.taps).sum(1)
        return summed[:, : self.true_filters, : self.true_taps].reshape(self.bank_shape)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        image: Tensor,
        mask: Tensor | None,
        analysis: Tensor,
        synthesis: Tensor,
        thresholds: Tensor,
        stride: int,
        keep: bool,
    ) -> Tensor:
        run = context.run = _Launcher(image, mask, analysis, stride)
        image, analysis, synthesis = image.contiguous(), run.padded(analysis), run.padded(synthesis)
        thresholds = F.pad(thresholds, (0, run.filters - run.true_filters)).contiguous()
        codes, pieces = (
            run.half(run.steps if keep else 1, run.positions, run.filters),
            run.half(run.positions, run.taps),
        )
        seen = run.half(run.steps, run.positions, run.taps) if keep else pieces[None]
        residual = image.clone() if run.mask is None else image * run.mask
        # Unbound once: indexing a tensor at every step costs more than the launch.
        code_slots, seen_slots = codes.unbind(), seen.unbind()
        for k, weights in enumerate(zip(analysis.unbind(), synthesis.unbind(), thresholds.unbind())):
            before, after = code_slots[max(k - 1, 0) * keep], code_slots[k * keep]
            tensors = residual, before, after, *weights, before, pieces, seen_slots[k * keep]
            run.step(*tensors, first=k == 0, backward=False, keep=keep)
            last = k == run.steps - 1
            run.gather(pieces, residual, not last, None if last else image)
        context.save_for_backward(analysis, synthesis, codes, seen)
        return residual

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        run, (analysis, synthesis, codes, seen) = context.run, context.saved_tensors
        scale = out_grad.abs().amax().clamp(min=1e-30)  # half precision holds gradients near one best
        grad = (out_grad / scale).contiguous()
        image_grad = torch.zeros_like(grad) if context.needs_input_grad[0] else None
        code_grads, grads_seen, pieces = (
            torch.empty_like(codes),
            torch.empty_like(seen),
            torch.empty_like(seen[0]),
        )
        level_grads = grad.new_empty(run.steps, run.count, run.blocks, run.filters)
        for k in reversed(range(run.steps)):
            last = k == run.steps - 1
            chain = code_grads[k if last else k + 1], code_grads[k]
            tensors = grad, *chain, synthesis[k], analysis[k], level_grads[k], codes[k], pieces, grads_seen[k]
            run.step(*tensors, first=last, backward=True, keep=True)
            if k or image_grad is not None:
                run.gather(pieces, grad, subtract=True)
            if image_grad is not None:
                image_grad -= grad * scale
        banks = run.bank_gradient(code_grads, seen) * scale, run.bank_gradient(codes, grads_seen) * scale
        return image_grad, None, *banks, level_grads.sum(2)[..., : run.true_filters] * scale, None, None


def unroll(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> Tensor:
    """The same function as `execute_portable.unroll`, for float32 images in about unit range."""
    keep = torch.is_grad_enabled() and any(t.requires_grad for t in (image, analysis, synthesis, thresholds))
    with torch.cuda.device_of(image):
        return _Fused.apply(image, mask, analysis, synthesis, thresholds, stride, keep)
