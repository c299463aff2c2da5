"""Run the unrolled network on a GPU with the fused Triton kernels."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch import Tensor

from sparseloom.lista.executors import portable
from sparseloom.lista.executors.triton_kernels import overlap_add, step
from sparseloom.lista.geometry import Geometry
from sparseloom.lista.transforms import needs_plain_backward

OLDEST_GPU = (8, 0)
OVERLAPPING_GPU = (9, 0)  # from here on, a kernel can be launched while the one before it ends
ROWS = 64
PIXELS = 256
GRADIENT_PARTS = 16


def _repeatable(kernel: Any, grid: tuple[int, int], *fixed: Any, **options: int) -> Callable[..., None]:
    """A launch whose leading arguments vary. Triton's own look-up takes as long as a step, so it is done once."""
    launcher = None

    def launch(*leading: int) -> None:
        nonlocal launcher
        if launcher:
            launcher(*leading, *fixed)
        elif compiled := kernel[grid](*leading, *fixed, **options):  # the interpreter compiles nothing
            launcher = compiled[(*grid, 1)]

    return launch


class _Problem:
    """The sizes of one problem, and the kernel calls on it."""

    def __init__(self, image: Tensor, mask: Tensor | None, bank: Tensor, stride: int, keep: bool) -> None:
        self.count, self.channels, self.height, self.width = image.shape
        self.steps, self.true_filters, _, size, _ = self.bank_shape = bank.shape
        self.geometry, self.true_taps, self.keep = Geometry(size, stride), self.channels * size * size, keep
        self.filters, self.taps = (64 * triton.cdiv(n, 64) for n in (self.true_filters, self.true_taps))
        self.blocks = triton.cdiv(self.height * self.width // stride**2, ROWS)  # of one image
        self.positions = self.count * self.blocks * ROWS
        self._early = image.is_cuda and torch.cuda.get_device_capability(image.device) >= OVERLAPPING_GPU
        self.mask, self._device = None if mask is None else mask.expand_as(image).contiguous(), image.device

    def for_each_position(self, slots: int, width: int) -> Tensor:
        return torch.empty((slots, self.positions, width), dtype=torch.float16, device=self._device)

    def planes(self, image: Tensor) -> Tensor:
        return F.pad(
            image.half(), (self.geometry.before, self.geometry.overlap - self.geometry.before) * 2
        ).contiguous()

    def padded(self, rows: Tensor, *shape: int) -> Tensor:
        lacking = [amount for given, full in zip(rows.shape[::-1], shape[::-1]) for amount in (0, full - given)]
        return (F.pad(rows, lacking) if any(lacking) else rows).contiguous()

    def _launch(self, kernel: Any, grid: tuple[int, int], *arguments: Any, **options: int) -> Callable[..., None]:
        return _repeatable(kernel, grid, *arguments, self._early, launch_pdl=self._early, **options)

    def stepper(self, *tensors: Tensor, backward: bool) -> Callable[[int], None]:
        sizes = self.height, self.width, self.channels, *self.geometry, self.filters, self.taps
        arguments = self.steps, *tensors, *sizes, backward, self.keep, ROWS
        return self._launch(step, (self.blocks, self.count), *arguments, num_stages=2 if self.taps == 64 else 3)

    def adder(self, pieces: Tensor, image: Tensor | None, out: Tensor, residual: bool = True) -> Callable[[], None]:
        grid = triton.cdiv(self.height * self.width, PIXELS), self.count * self.channels
        sizes = self.height, self.width, self.blocks * ROWS, self.positions, self.channels, *self.geometry
        return self._launch(overlap_add, grid, pieces, image, self.mask, out, *sizes, residual, PIXELS)

    def bank_gradient(self, codes: Tensor, patches: Tensor) -> Tensor:
        """Each step's codesᵀ patches, summed in parts so that the whole GPU has work."""
        left = codes.view(self.steps * GRADIENT_PARTS, -1, self.filters).mT
        right = patches.view(self.steps * GRADIENT_PARTS, -1, self.taps)
        product = torch.bmm(left, right, out_dtype=torch.float32) if left.is_cuda else left.float() @ right.float()
        summed = product.view(self.steps, GRADIENT_PARTS, self.filters, self.taps).sum(1)
        return summed[:, : self.true_filters, : self.true_taps].reshape(self.bank_shape)


def _forward(
    run: _Problem, image: Tensor, analysis: Tensor, synthesis: Tensor, thresholds: Tensor
) -> tuple[Tensor, ...]:
    """The output, then what the backward pass needs."""
    image, slots = image.contiguous(), run.steps if run.keep else 1
    banks = [run.padded(bank.flatten(2).half(), run.filters, run.taps) for bank in (analysis, synthesis)]
    codes, pieces = run.for_each_position(slots, run.filters), run.for_each_position(1, run.taps)
    seen = run.for_each_position(slots, run.taps) if run.keep or run.taps > 64 else pieces
    planes = run.planes(image if run.mask is None else image * run.mask)
    advance = run.stepper(
        planes, codes, *banks, run.padded(thresholds, run.filters), codes, pieces, seen, backward=False
    )
    subtract = run.adder(pieces, image, planes)
    for k in range(run.steps):
        if k:
            subtract()
        advance(k)
    run.adder(pieces, None, out := torch.empty_like(image), residual=False)()
    return out, *banks, codes, seen


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, run: _Problem, *tensors: Tensor) -> Tensor:
        context.run, (out, *kept) = run, _forward(run, *tensors)
        context.save_for_backward(*tensors, *kept)
        return out

    @staticmethod
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        run, (*given, analysis, synthesis, codes, seen) = context.run, context.saved_tensors
        if needs_plain_backward(out_grad):
            return None, *portable.gradients(run.mask, run.geometry.stride, given, out_grad)
        scale = out_grad.abs().amax().clamp(min=1e-30)  # half precision holds gradients near one best
        planes, pieces = run.planes(out_grad / scale), run.for_each_position(1, run.taps)
        image_grad = torch.zeros_like(out_grad) if context.needs_input_grad[1] else None
        code_grads, grads_seen = torch.empty_like(codes), torch.empty_like(seen)
        top = run.geometry.before
        level_grads = out_grad.new_empty(run.steps, run.count, run.blocks, run.filters)
        tensors = planes, code_grads, synthesis, analysis, level_grads, codes, pieces, grads_seen
        retreat, subtract = run.stepper(*tensors, backward=True), run.adder(pieces, None, planes)
        for k in reversed(range(run.steps)):
            retreat(k)
            if k or image_grad is not None:
                subtract()
            if image_grad is not None:
                image_grad -= planes[..., top : top + run.height, top : top + run.width].float() * scale
        banks = run.bank_gradient(code_grads, seen) * scale, run.bank_gradient(codes, grads_seen) * scale
        return None, image_grad, *banks, level_grads.sum(2)[..., : run.true_filters] * scale


def unroll(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> Tensor:
    """The same function as `portable.unroll`, for float32 images in about unit range."""
    tensors = image, analysis, synthesis, thresholds
    keep = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    run = _Problem(image, mask, analysis, stride, keep)
    with torch.cuda.device_of(image):
        return _Differentiable.apply(run, *tensors) if keep else _forward(run, *tensors)[0]
