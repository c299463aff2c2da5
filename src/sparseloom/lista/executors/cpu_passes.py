"""The network's forward and backward passes on a CPU, over NumPy arrays."""

from functools import partial
from typing import Any

import numpy as np

from sparseloom.core.simd.products import BLOCK_ROWS, TILE_ROWS, as_panels, as_table
from sparseloom.core.simd.vectors import aligned_zeros, round_up
from sparseloom.core.threads import parallel_map, thread_count
from sparseloom.lista.executors.cpu_kernels import Layout, backward_step, forward_rows
from sparseloom.lista.executors.cpu_sweep import Sweep
from sparseloom.lista.geometry import Geometry

_NO_PLANE = np.empty((0, 0), np.float32)
_NO_COUNTS = np.empty((0, 0), np.int32)


def _scratch(layout: Layout) -> np.ndarray:
    return aligned_zeros(((2 * BLOCK_ROWS + 1) * layout.taps + BLOCK_ROWS * layout.filters,), np.float32)


class Banks:
    """All steps' filters, given as (steps, filters, channels, size, size), laid out for the kernels."""

    code_type: type = np.float32

    def __init__(self, analysis: np.ndarray, synthesis: np.ndarray, stride: int) -> None:
        self.steps, self.filters, self.channels, size, _ = analysis.shape
        self.geometry, self.span = Geometry(size, stride), round_up(size * self.channels, 8)
        shape = (2, self.steps, round_up(self.filters, 64), round_up(size * self.span, 64))
        self.analysis, self.synthesis = aligned_zeros(shape, np.float32)
        self.filters_in(self.analysis)[:], self.filters_in(self.synthesis)[:] = analysis, synthesis
        self._pack()

    def _pack(self) -> None:
        self.advance = forward_rows
        self.panels = as_panels(self.analysis[..., : self.geometry.size * self.span])

    def arguments(self, layout: Layout, thresholds: np.ndarray) -> list[tuple[Any, ...]]:
        """Those that `advance` takes after the codes, for each step of inference."""
        return [
            (
                *weights,
                _scratch(layout),
                np.empty(layout.filters, np.int32),
                np.empty(layout.filters, np.float32),
                _NO_COUNTS,
            )
            for weights in zip(self.panels, self.synthesis, thresholds)
        ]

    def filters_in(self, table: np.ndarray) -> np.ndarray:
        """A (steps, filters, channels, size, size) view of a table."""
        size, span = self.geometry.size, self.span
        rows = table[:, : self.filters, : size * span].reshape(self.steps, self.filters, size, span)
        pixels = rows[..., : size * self.channels].reshape(self.steps, self.filters, size, size, self.channels)
        return pixels.transpose(0, 1, 4, 2, 3)


class Batch:
    """The other arguments of `portable.unroll`, and the buffers that their sizes call for."""

    def __init__(self, banks: Banks, image: np.ndarray, mask: np.ndarray | None, thresholds: np.ndarray) -> None:
        self.banks, self.image, self.mask, self.thresholds = banks, image, mask, as_table(thresholds)
        _, self.channels, self.height, self.width = image.shape
        self.steps, self.geometry, (size, stride) = banks.steps, banks.geometry, banks.geometry
        self.rows = self.height // stride
        self.layout = Layout(
            size=size,
            stride=stride,
            hop=stride * self.channels,
            span=banks.span,
            pitch=round_up((self.width - stride) * self.channels + banks.span, 64),
            columns=self.width // stride,
            taps=banks.analysis.shape[2],
            filters=banks.analysis.shape[1],
        )

    def planes(self, count: int) -> np.ndarray:
        return aligned_zeros((count, self.height + self.geometry.overlap, self.layout.pitch), np.float32)

    def pixels_in(self, plane: np.ndarray) -> np.ndarray:
        """A (channels, height, width) view of a plane."""
        top, left = self.geometry.before, self.geometry.before * self.channels
        inside = plane[top : top + self.height, left : left + self.width * self.channels]
        return inside.reshape(self.height, self.width, self.channels).transpose(2, 0, 1)

    def image_and_mask(self, index: int) -> np.ndarray:
        planes = self.planes(2)
        self.pixels_in(planes[0])[:] = self.image[index]
        self.pixels_in(planes[1])[:] = 1 if self.mask is None else self.mask[index]
        planes[0] *= planes[1]
        return planes

    def code_rows(self, count: int) -> np.ndarray:
        shape = (count, round_up(self.layout.columns, TILE_ROWS), self.layout.filters)
        return aligned_zeros(shape, self.banks.code_type)

    def weights(self, step: int, index: int) -> tuple[np.ndarray, ...]:
        return self.banks.panels[step], self.banks.synthesis[step], self.thresholds[step, index]


def _infer(batch: Batch, out: np.ndarray, index: int) -> None:
    layout, last = batch.layout, batch.steps - 1
    sweep = Sweep(batch.steps, batch.rows, layout.columns, batch.geometry.reach)
    (image, mask), planes = batch.image_and_mask(index), batch.planes(2)
    codes = batch.code_rows(sweep.ring_rows)
    arguments = [
        (
            *(step == 0, planes[(step - 1) % 2] if step else image, planes[step % 2]),
            *(image if step < last else _NO_PLANE, mask, codes, *rest),
        )
        for step, rest in enumerate(batch.banks.arguments(layout, batch.thresholds[:, index]))
    ]
    sweep.run(lambda step, start, stop: batch.banks.advance(layout, start, stop, *arguments[step]))
    out[index] = batch.pixels_in(planes[last % 2])


def _forward_kept(batch: Batch, out: np.ndarray, index: int) -> tuple[np.ndarray, list[Any]]:
    """Run one image, keeping each step's residual and non-zero codes."""
    layout, (image, mask) = batch.layout, batch.image_and_mask(index)
    planes, codes, scratch = batch.planes(batch.steps), batch.code_rows(batch.rows), _scratch(layout)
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


def _backward(batch: Batch, out_grad: np.ndarray, mask: np.ndarray, kept: list[Any]) -> tuple[np.ndarray, ...]:
    layout = batch.layout
    estimate_grad, residual_grad, image_grad = batch.planes(3)
    batch.pixels_in(estimate_grad)[:] = out_grad
    bank_grads = aligned_zeros((2, *batch.banks.analysis.shape), np.float32)
    threshold_grad = np.zeros((batch.steps, layout.filters), np.float32)
    code_grad, scratch = batch.code_rows(batch.rows), _scratch(layout)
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
                batch.banks.analysis[step],
                batch.banks.synthesis[step],
            ),
            *(*bank_grads[:, step], threshold_grad[step], scratch, *lists),
        )
        residual_grad *= mask
        image_grad += residual_grad
        np.negative(residual_grad, out=estimate_grad)
    return batch.pixels_in(image_grad), bank_grads, threshold_grad[:, : batch.banks.filters]


def infer(batch: Batch) -> np.ndarray:
    out = np.empty(batch.image.shape, np.float32)
    if len(out) >= thread_count():
        parallel_map(partial(_infer, batch, out), range(len(out)))
    else:
        for index in range(len(out)):
            _infer(batch, out, index)
    return out


def forward(batch: Batch) -> tuple[np.ndarray, list[Any]]:
    """The output, and what `backward` needs."""
    out = np.empty(batch.image.shape, np.float32)
    return out, parallel_map(partial(_forward_kept, batch, out), range(len(out)))


def backward(batch: Batch, kept: list[Any], out_grad: np.ndarray) -> tuple[np.ndarray, ...]:
    """The gradients of the image, the analysis, the synthesis and the thresholds."""
    images, banks, thresholds = zip(*parallel_map(lambda n: _backward(batch, out_grad[n], *kept[n]), range(len(kept))))
    summed = banks[0]
    for bank in banks[1:]:
        summed += bank
    return np.stack(images), *map(batch.banks.filters_in, summed), np.stack(thresholds, 1)
