"""Round a network's filters for the integer kernel, and run it."""

from typing import Any

import numpy as np

from sparseloom.core.simd import integers
from sparseloom.core.simd.products import as_panels
from sparseloom.core.simd.vectors import aligned_copy, aligned_zeros, round_up
from sparseloom.lista.executors.cpu_integer_kernels import PATCH_NORM, SHORT, Step, integer_kernel, scratch_sizes
from sparseloom.lista.executors.cpu_kernels import Layout
from sparseloom.lista.executors.cpu_passes import Banks

MOST_FILTERS = 1024  # a position's codes share 16 bits, so more would be rounded too coarsely
_TINY = 1e-30


def _bytes_and_units(strips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round (..., strips, filters, quads, 4) weights as finely as `add_byte_products` allows with any patch.

    By Cauchy-Schwarz, a half sum is at most the product of its halves' norms. Rounding adds to each norm at
    most half the root of its length.
    """
    flat, half = strips.reshape(*strips.shape[:-2], -1), 2 * strips.shape[-2]
    squares = np.einsum("...qk,...qk->k...", strips, strips)
    norm_limit = SHORT / (PATCH_NORM + half**0.5 / 2) - half**0.5 / 2
    by_norm = np.sqrt(np.maximum(squares[0] + squares[1], squares[2] + squares[3])) / norm_limit
    by_pair = np.abs(flat[..., ::2] + flat[..., 1::2]).max(-1) / (integers.PAIR_LIMIT - 1)
    by_peak = np.abs(flat).max(-1) / 127
    units = np.max([by_norm, by_pair, by_peak], axis=(0, -2)) + _TINY
    return np.rint(strips / units[..., None, :, None, None]).astype(np.int8), units


class IntegerBanks(Banks):
    """For inference only."""

    code_type = np.uint16  # the bits of float16

    def _pack(self) -> None:
        steps, filters, taps = self.analysis.shape
        size, span = self.geometry.size, self.span
        self.advance = integer_kernel(size, span, taps, filters)
        rows = self.analysis[..., : size * span].reshape(steps, filters, size, span // 8, 8)
        strips = np.ascontiguousarray(rows.transpose(0, 3, 1, 2, 4)).reshape(steps, span // 8, filters, 2 * size, 4)
        peaks, table = np.abs(self.synthesis).max(2) + _TINY, aligned_zeros((steps, taps // 64, filters + 1, 64), "i2")
        with np.errstate(invalid="ignore"):  # a damaged model's NaN reaches the output through the scales
            rounded, units = _bytes_and_units(strips)
            shorts = np.rint(self.synthesis / peaks[..., None] * SHORT)
            table[:, :, :filters] = shorts.reshape(steps, filters, -1, 64).swapaxes(1, 2)
        panels, inside = as_panels(rounded.view(np.int32)[..., 0]), np.arange(span) < size * self.channels
        starts, units, peaks = map(aligned_copy, (integers.starting_sums(rounded), units, peaks * (2**15 / SHORT)))
        self._steps = [Step(*each, inside.astype(np.float32)) for each in zip(panels, starts, units, table, peaks)]

    def arguments(self, layout: Layout, thresholds: np.ndarray) -> list[tuple[Any, ...]]:
        parts = np.cumsum([0, *(round_up(size, 16) for size in scratch_sizes(layout))])
        memory = aligned_zeros((self.steps, parts[-1]), np.float32)
        return [(*each, parts) for each in zip(self._steps, thresholds, memory)]


def fastest_banks(analysis: np.ndarray, synthesis: np.ndarray, stride: int) -> Banks:
    """Integers gain nothing on a processor that has no dot product for them."""
    suited = integers.AVAILABLE and analysis.shape[1] <= MOST_FILTERS
    return (IntegerBanks if suited else Banks)(analysis, synthesis, stride)
