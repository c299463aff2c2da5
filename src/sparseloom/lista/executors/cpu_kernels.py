"""One LISTA step and its gradient, as Numba kernels.

Only the analysis is a dense product. Most codes are zero after shrinkage, and the gradient passes
through the others alone, so the five other products of a training step visit non-zero codes only.

Planes are padded images with interleaved channels, (rows, pitch). A filter is `size` rows of `span`
floats: its pixels, then zeros up to whole vectors.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.core.simd.products import BLOCK_ROWS, add_products, add_to_rows, clear, combine_rows
from sparseloom.core.simd.vectors import (
    NARROW,
    WIDE,
    Pointer,
    at,
    dot,
    equal_bits,
    helper,
    kernel,
    load,
    lowest_bit,
    multiply_add,
    shrink,
    store,
)


class Layout(NamedTuple):
    size: int
    stride: int
    hop: int  # floats from one position to the next along a row
    span: int
    pitch: int
    columns: int  # positions in a row
    taps: int  # floats in a filter, padded to wide vectors
    filters: int  # padded likewise


@helper
def start_row(layout: Layout, row: int, estimate: Pointer) -> None:
    """Clear the pixels that this row of positions is the first to cover."""
    bottom = row * layout.stride + layout.size
    top = bottom - layout.stride if row else 0
    clear(at(estimate, top * layout.pitch), (bottom - top) * layout.pitch)


@helper
def finish_row(layout: Layout, row: int, estimate: Pointer, image: Pointer, mask: Pointer, height: int) -> None:
    """Turn the pixels that it is the last to cover into the next residual, unless the image has no height."""
    if height:
        top = row * layout.stride
        bottom = height if top + layout.size == height else top + layout.stride
        for place in range(top * layout.pitch, bottom * layout.pitch, 64):
            missed = multiply_add(-1.0, load(estimate, place, WIDE), load(image, place, WIDE))
            store(estimate, place, missed * load(mask, place, WIDE))


@helper
def _read_patch(corner: Pointer, layout: Layout, patch: Pointer) -> None:
    for x in range(0, layout.span, 8):
        for y in range(layout.size):
            store(patch, y * layout.span + x, load(corner, y * layout.pitch + x, NARROW))


@helper
def _add_patch(patch: Pointer, layout: Layout, corner: Pointer) -> None:
    for x in range(0, layout.span, 8):
        for y in range(layout.size):
            place = y * layout.pitch + x
            store(corner, place, load(corner, place, NARROW) + load(patch, y * layout.span + x, NARROW))


@helper
def _shrink_and_list(code: Pointer, thresholds: Pointer, filters: int, chosen: Pointer, values: Pointer) -> int:
    count = 0
    for first in range(0, filters, 64):
        shrunk = shrink(load(code, first, WIDE), load(thresholds, first, WIDE))
        store(code, first, shrunk)
        bits = ~equal_bits(shrunk, 0.0)
        while bits:
            index = first + lowest_bit(bits)
            chosen[count], values[count] = index, code[index]
            count += 1
            bits &= bits - 1
    return count


@helper
def _add_outer_products(
    block: int,
    counts: Pointer,
    chosen: Pointer,
    weights: Pointer,
    patches: Pointer,
    taps: int,
    table: Pointer,
) -> None:
    end = 0
    for n in range(block):
        add_to_rows(at(chosen, end), at(weights, end), counts[n], at(patches, n * taps), taps, table)
        end += counts[n]


@kernel
def forward_rows(
    layout: Layout,
    start: int,
    stop: int,
    first_step: bool,
    residual: np.ndarray,
    estimate: np.ndarray,
    image: np.ndarray,
    mask: np.ndarray,
    codes: np.ndarray,
    analysis: np.ndarray,
    synthesis: np.ndarray,
    thresholds: np.ndarray,
    scratch: np.ndarray,
    chosen: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Advance the codes of position rows `start:stop` by one step.

    `estimate` gathers their synthesis. If `image` is not empty, its finished rows then become the next
    residual, mask * (image - estimate). `codes` is a ring of rows. If `counts` is not empty, the non-zero
    codes are kept in `chosen` and `values` for the backward pass, and their number is returned.
    """
    taps, filters, band = layout.taps, layout.filters, layout.stride * layout.pitch
    patches, piece, plane = at(scratch, 0), at(scratch, BLOCK_ROWS * taps), at(estimate, 0)
    kept = 0
    for row in range(start, stop):
        start_row(layout, row, plane)
        for left in range(0, layout.columns, BLOCK_ROWS):
            block = min(BLOCK_ROWS, layout.columns - left)
            corner = row * band + left * layout.hop
            code = at(codes, (row % codes.shape[0] * codes.shape[1] + left) * filters)
            if first_step:
                clear(code, block * filters)
            for n in range(block):
                _read_patch(at(residual, corner + n * layout.hop), layout, at(patches, n * taps))
            add_products(patches, block, taps, layout.size * layout.span, at(analysis, 0), filters, code)
            for n in range(block):
                which, weights = at(chosen, kept), at(values, kept)
                count = _shrink_and_list(at(code, n * filters), at(thresholds, 0), filters, which, weights)
                combine_rows(which, weights, count, at(synthesis, 0), taps, piece)
                _add_patch(piece, layout, at(plane, corner + n * layout.hop))
                if counts.size:
                    at(counts, row * layout.columns + left)[n] = count
                    kept += count
        finish_row(layout, row, plane, at(image, 0), at(mask, 0), len(image))
    return kept


@kernel
def backward_step(
    layout: Layout,
    estimate_grad: np.ndarray,
    residual_grad: np.ndarray,
    residual: np.ndarray,
    code_grad: np.ndarray,
    analysis: np.ndarray,
    synthesis: np.ndarray,
    analysis_grad: np.ndarray,
    synthesis_grad: np.ndarray,
    threshold_grad: np.ndarray,
    scratch: np.ndarray,
    chosen: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Carry `estimate_grad` and `code_grad` back through one step, adding to the other gradients."""
    taps, filters, slopes = layout.taps, layout.filters, at(threshold_grad, 0)
    incoming, seen, piece = at(scratch, 0), at(scratch, BLOCK_ROWS * taps), at(scratch, 2 * BLOCK_ROWS * taps)
    passed, kept = at(piece, taps), 0
    for row in range(counts.shape[0]):
        for left in range(0, layout.columns, BLOCK_ROWS):
            block, first = min(BLOCK_ROWS, layout.columns - left), row * layout.columns + left
            corner = row * layout.stride * layout.pitch + left * layout.hop
            count, which, weights = at(counts, first), at(chosen, kept), at(values, kept)
            # Four passes over the block, so that each has the first-level cache for its own bank.
            end = 0
            for n in range(block):
                start, end, carried = end, end + count[n], at(code_grad, (first + n) * filters)
                _read_patch(at(estimate_grad, corner + n * layout.hop), layout, at(incoming, n * taps))
                for entry in range(start, end):
                    passed[entry] = carried[which[entry]]
                clear(carried, filters)
                for tap in range(0, taps, 64):
                    part = load(incoming, n * taps + tap, WIDE)
                    for entry in range(start, end):
                        passed[entry] += dot(part, load(at(synthesis, tap), which[entry] * taps, WIDE))
                for entry in range(start, end):
                    carried[which[entry]] = passed[entry]
                    slopes[which[entry]] -= passed[entry] * np.copysign(np.float32(1), weights[entry])
            kept += end
            _add_outer_products(block, count, which, weights, incoming, taps, at(synthesis_grad, 0))
            end = 0
            for n in range(block):
                _read_patch(at(residual, corner + n * layout.hop), layout, at(seen, n * taps))
                combine_rows(at(which, end), at(passed, end), count[n], at(analysis, 0), taps, piece)
                _add_patch(piece, layout, at(residual_grad, corner + n * layout.hop))
                end += count[n]
            _add_outer_products(block, count, which, passed, seen, taps, at(analysis_grad, 0))
