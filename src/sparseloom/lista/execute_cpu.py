"""Run the unrolled network on a CPU with the Numba kernels."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparseloom.lista.geometry import Geometry
from sparseloom.lista.kernels_cpu import Layout, backward_step, forward_rows
from sparseloom.products import BLOCK_ROWS, TILE_ROWS, as_panels, as_table
from sparseloom.simd import aligned_zeros, round_up
from sparseloom.threads import parallel_map, thread_count

BAND_POSITIONS = 1024  # a band's codes stay in cache from the analysis to the synthesis
_NO_PLANE = np.empty((0, 0), np.float32)
_NO_COUNTS = np.empty((0, 0), np.int32)


class _Batch:
    """A batch and its weights, laid out for the kernels."""

    def __init__(
        self,
        image: Tensor,
        mask: Tensor | None,
        analysis: Tensor,
        synthesis: Tensor,
        thresholds: Tensor,
        stride: int,
    ) -> None:
        self.image, self.mask = image, mask
        _, self.channels, self.height, self.width = image.shape
        self.steps, self.filters, _, size, _ = analysis.shape
        self.geometry, self.rows = Geometry(size, stride), self.height // stride
        span = round_up(size * self.channels, 8)
        self.layout = Layout(
            size=size,
            stride=stride,
            hop=stride * self.channels,
            span=span,
            pitch=round_up((self.width - stride) * self.channels + span, 64),
            columns=self.width // stride,
            taps=round_up(size * span, 64),
            filters=round_up(self.filters, 64),
        )
        self.analysis, self.synthesis = self._table(analysis), self._table(synthesis)
        self.panels = as_panels(self.analysis[..., : size * span])
        self.thresholds = as_table(thresholds.detach().numpy())

    def _table(self, bank: Tensor) -> np.ndarray:
        table = aligned_zeros((self.steps, self.layout.filters, self.layout.taps), np.float32)
        self.filters_in(table)[:] = bank.detach().numpy()
        return table

    def filters_in(self, table: np.ndarray) -> np.ndarray:
        """A (steps, filters, channels, size, size) view of a table."""
        size, span = self.layout.size, self.layout.span
        rows = table[:, : self.filters, : size * span].reshape(self.steps, self.filters, size, span)
        pixels = rows[..., : size * self.channels].reshape(self.steps, self.filters, size, size, self.channels)
        return pixels.transpose(0, 1, 4, 2, 3)

    def planes(self, count: int) -> np.ndarray:
        return aligned_zeros((count, self.height + self.geometry.overlap, self.layout.pitch), np.float32)

    def pixels_in(self, plane: np.ndarray) -> np.ndarray:
        """A (channels, height, width) view of a plane."""
        top, left = self.geometry.before, self.geometry.before * self.channels
        inside = plane[top : top + self.height, left : left + self.width * self.channels]
        return inside.reshape(self.height, self.width, self.channels).transpose(2, 0, 1)

    def image_and_mask(self, index: int) -> np.ndarray:
        planes = self.planes(2)
        self.pixels_in(planes[0])[:] = self.image[index].detach().numpy()
        self.pixels_in(planes[1])[:] = 1 if self.mask is None else self.mask[index].numpy()
        planes[0] *= planes[1]
        return planes

    def code_rows(self, count: int) -> np.ndarray:
        shape = (count, round_up(self.layout.columns, TILE_ROWS), self.layout.filters)
        return aligned_zeros(shape, np.float32)

    def scratch(self) -> np.ndarray:
        return aligned_zeros(((2 * BLOCK_ROWS + 1) * self.layout.taps + BLOCK_ROWS * self.layout.filters,), np.float32)

    def weights(self, step: int, index: int) -> tuple[np.ndarray, ...]:
        return self.panels[step], self.synthesis[step], self.thresholds[step, index]


def _infer(batch: _Batch, out: np.ndarray, index: int) -> None:
    """Sweep down one image with all steps in flight, each a band behind the one before.

    Only the codes between the first and the last step exist at any time, and the steps of a round
    touch different rows, so they run in parallel.
    """
    layout, last = batch.layout, batch.steps - 1
    band = max(1, min(BAND_POSITIONS // layout.columns, 16))
    lag = band + batch.geometry.reach
    (image, mask), planes = batch.image_and_mask(index), batch.planes(2)
    codes = batch.code_rows(min(batch.rows, last * lag + band))
    lists = (
        np.empty((batch.steps, layout.filters), np.int32),
        np.empty((batch.steps, layout.filters), np.float32),
    )
    arguments = [
        (
            *(step == 0, planes[(step - 1) % 2] if step else image, planes[step % 2]),
            *(image if step < last else _NO_PLANE, mask, codes, *batch.weights(step, index)),
            *(batch.scratch(), lists[0][step], lists[1][step], _NO_COUNTS),
        )
        for step in range(batch.steps)
    ]

    def advance(front: int, step: int) -> None:
        start = front - step * lag
        forward_rows(layout, max(start, 0), min(start + band, batch.rows), *arguments[step])

    for front in range(0, batch.rows + last * lag, band):
        due = [step for step in range(batch.steps) if -band < front - step * lag < batch.rows]
        parallel_map(partial(advance, front), due)
    out[index] = batch.pixels_in(planes[last % 2])


def _forward_kept(batch: _Batch, out: np.ndarray, index: int) -> tuple[np.ndarray, list[Any]]:
    """Run one image, keeping each step's residual and non-zero codes."""
    layout, (image, mask) = batch.layout, batch.image_and_mask(index)
    planes, codes, scratch = batch.planes(batch.steps), batch.code_rows(batch.rows), batch.scratch()
    chosen, values = np.empty(codes.size, np.int32), np.empty(codes.size, np.float32)
    kept = []
    for step in range(batch.steps):
        residual, counts = (
            planes[step - 1] if step else image,
            np.empty((batch.rows, layout.columns), np.int32),
        )
        target = image if step < batch.steps - 1 else _NO_PLANE
        count = forward_rows(
            *(layout, 0, batch.rows, step == 0, residual, planes[step], target, mask, codes),
            *(*batch.weights(step, index), scratch, chosen, values, counts),
        )
        kept.append((residual, chosen[:count].copy(), values[:count].copy(), counts))
    out[index] = batch.pixels_in(planes[-1])
    return mask, kept


def _backward(batch: _Batch, out_grad: np.ndarray, mask: np.ndarray, kept: list[Any]) -> tuple[np.ndarray, ...]:
    layout = batch.layout
    estimate_grad, residual_grad, image_grad = batch.planes(3)
    batch.pixels_in(estimate_grad)[:] = out_grad
    bank_grads = aligned_zeros((2, *batch.analysis.shape), np.float32)
    threshold_grad = np.zeros((batch.steps, layout.filters), np.float32)
    code_grad, scratch = batch.code_rows(batch.rows), batch.scratch()
    for step in reversed(range(batch.steps)):
        residual, *lists = kept[step]
        residual_grad.fill(0)
        backward_step(
            *(
                layout,
                estimate_grad,
                residual_grad,
                residual,
                code_grad,
                batch.analysis[step],
                batch.synthesis[step],
            ),
            *(*bank_grads[:, step], threshold_grad[step], scratch, *lists),
        )
        residual_grad *= mask
        image_grad += residual_grad
        np.negative(residual_grad, out=estimate_grad)
    return batch.pixels_in(image_grad), bank_grads, threshold_grad[:, : batch.filters]


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        batch = context.batch = _Batch(*arguments)
        out = np.empty(batch.image.shape, np.float32)
        context.kept = parallel_map(partial(_forward_kept, batch, out), range(len(out)))
        return torch.from_numpy(out)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, out_grad: Tensor) -> tuple[Tensor | None, ...]:
        batch, grads = context.batch, out_grad.detach().numpy()
        images, banks, thresholds = zip(
            *parallel_map(lambda n: _backward(batch, grads[n], *context.kept[n]), range(len(grads)))
        )
        summed = banks[0]
        for bank in banks[1:]:
            summed += bank
        analysis, synthesis = (torch.from_numpy(batch.filters_in(table)) for table in summed)
        image, threshold = torch.from_numpy(np.stack(images)), torch.from_numpy(np.stack(thresholds, 1))
        return image, None, analysis, synthesis, threshold, None


def unroll(
    image: Tensor, mask: Tensor | None, analysis: Tensor, synthesis: Tensor, thresholds: Tensor, stride: int
) -> Tensor:
    """The same function as `execute_portable.unroll`, for float32 on a CPU."""
    if torch.is_grad_enabled() and any(t.requires_grad for t in (image, analysis, synthesis, thresholds)):
        return _Differentiable.apply(image, mask, analysis, synthesis, thresholds, stride)
    batch, out = (
        _Batch(image, mask, analysis, synthesis, thresholds, stride),
        np.empty(image.shape, np.float32),
    )
    if len(out) >= thread_count():
        parallel_map(partial(_infer, batch, out), range(len(out)))
    else:
        for index in range(len(out)):
            _infer(batch, out, index)
    return torch.from_numpy(out)
