"""One LISTA step in integers, for restoration: a dense analysis in 8 bits and a sparse synthesis in 16.

Every scale comes from one position's own patch or codes, so no result depends on where a tile or a band begins.
A patch is cut into strips, eight floats wide and `size` high, which are rounded and multiplied one by one.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sparseloom.core.simd.integers import (
    BYTE_OFFSET,
    LIST_LANES,
    add_byte_products,
    fraction_of,
    from_halves,
    larger_half_sum,
    list_nonzero,
    settled,
    store_rounded,
    to_halves,
)
from sparseloom.core.simd.products import TILE_ROWS
from sparseloom.core.simd.vectors import (
    NARROW,
    PANEL,
    WIDE,
    Pointer,
    at,
    helper,
    kernel,
    lanes,
    larger,
    largest,
    load,
    magnitude,
    multiply_add,
    prefetch,
    shrink,
    store,
    to_single,
    total,
    view_as,
    zeros,
)
from sparseloom.lista.executors.cpu_kernels import Layout, finish_row, start_row

BLOCK = 4 * TILE_ROWS  # positions that are analysed before any is synthesised, so each bank has the cache in turn
PATCH_NORM = 190  # of either half of a strip of bytes, before rounding: see `add_byte_products`
SHORT = 2**15 - 1
_FLOATS, _SHORTS = 4 * LIST_LANES, 2 * LIST_LANES  # bytes
_FAINT = np.float32(1e-15)  # the least scale: squares of smaller values underflow


class Step(NamedTuple):
    """One step's filters."""

    panels: np.ndarray  # (strips, panels, quads, panel width) int32, each four bytes of one analysis filter
    starts: np.ndarray  # (strips, filters) int32
    units: np.ndarray  # (filters,): what 1 stands for in `panels`
    table: np.ndarray  # (taps / 64, filters + 1, 64) int16, the synthesis
    peaks: np.ndarray  # (filters,): what 2¹⁵ stands for in `table`
    inside: np.ndarray  # (span,): 1 for a filter's pixels, 0 for its padding


class Scratch(NamedTuple):
    squares: Pointer  # summed down each column of floats
    highest: Pointer  # magnitude in each column
    patch_units: Pointer  # (strips, BLOCK)
    code_units: Pointer  # (BLOCK,)
    sums: Pointer  # (TILE_ROWS, filters)
    patches: Pointer  # (strips, BLOCK, size * 8) bytes
    weights: Pointer  # (BLOCK, filters + LIST_LANES) int16: the codes, rounded
    chosen: Pointer  # likewise: which are not zero
    piece: Pointer  # (taps,) int16


def scratch_sizes(layout: Layout) -> list[int]:
    """Of the parts of `Scratch`, in floats."""
    columns, strips, listed = BLOCK * layout.hop + layout.span, layout.span // 8, layout.filters + LIST_LANES
    floats = [columns, columns, strips * BLOCK, BLOCK, TILE_ROWS * layout.filters]
    return [*floats, BLOCK * layout.taps // 4, BLOCK * listed // 2, BLOCK * listed // 2, layout.taps // 2]


@helper
def _carve(memory: Pointer, starts: Pointer) -> Scratch:
    return Scratch(
        at(memory, starts[0]),
        at(memory, starts[1]),
        at(memory, starts[2]),
        at(memory, starts[3]),
        at(memory, starts[4]),
        view_as(at(memory, starts[5]), np.uint8),
        view_as(at(memory, starts[6]), np.int16),
        view_as(at(memory, starts[7]), np.uint16),
        view_as(at(memory, starts[8]), np.int16),
    )


@helper
def _round_patches(corner: Pointer, block: int, layout: Layout, inside: Pointer, scratch: Scratch) -> None:
    width = (block - 1) * layout.hop + layout.span
    for start in range(0, width, 8):
        x = min(start, width - 8)
        squares = highest = zeros(corner, NARROW)
        for y in range(layout.size):
            part = load(corner, y * layout.pitch + x, NARROW)
            squares, highest = multiply_add(part, part, squares), larger(highest, magnitude(part))
        store(scratch.squares, x, squares)
        store(scratch.highest, x, highest)
    for strip in range(layout.span // 8):
        counted, units = load(inside, 8 * strip, NARROW), at(scratch.patch_units, strip * BLOCK)
        for n in range(block):
            x = n * layout.hop + 8 * strip
            by_norm = np.sqrt(larger_half_sum(load(scratch.squares, x, NARROW) * counted)) * np.float32(1 / PATCH_NORM)
            by_peak = largest(load(scratch.highest, x, NARROW) * counted) * np.float32(1 / 127)
            units[n] = (by_peak if by_peak > by_norm else by_norm) + _FAINT  # unlike max, this passes NaN on
        for n in range(block):
            source, scale = at(corner, n * layout.hop + 8 * strip), np.float32(1) / units[n]
            patch = at(scratch.patches, (strip * BLOCK + n) * layout.size * 8)
            for y in range(layout.size):
                store_rounded(patch, 8 * y, load(source, y * layout.pitch, NARROW), scale, BYTE_OFFSET)


@helper
def _put(sums: Pointer, unit: float, adding: bool, out: Pointer) -> None:
    products = to_single(settled(sums)) * unit
    store(out, 0, products + load(out, 0, PANEL) if adding else products)


@helper
def _analyse_tile(first: int, layout: Layout, panels: Pointer, starts: Pointer, scratch: Scratch) -> None:
    quads, filters, width = 2 * layout.size, layout.filters, lanes(panels, PANEL)
    for strip in range(layout.span // 8):
        x = at(view_as(scratch.patches, np.int32), (strip * BLOCK + first) * quads)
        units = at(scratch.patch_units, strip * BLOCK + first)
        for column in range(0, filters, width):
            panel, out = at(panels, (strip * filters + column) * quads), at(scratch.sums, column)
            a = b = c = d = e = f = load(starts, strip * filters + column, PANEL)
            for k in range(quads):
                weights = load(panel, k * width, PANEL)
                a = add_byte_products(x[k], weights, a)
                b = add_byte_products(x[k + quads], weights, b)
                c = add_byte_products(x[k + 2 * quads], weights, c)
                d = add_byte_products(x[k + 3 * quads], weights, d)
                e = add_byte_products(x[k + 4 * quads], weights, e)
                f = add_byte_products(x[k + 5 * quads], weights, f)
            _put(a, units[0], strip > 0, out)
            _put(b, units[1], strip > 0, at(out, filters))
            _put(c, units[2], strip > 0, at(out, 2 * filters))
            _put(d, units[3], strip > 0, at(out, 3 * filters))
            _put(e, units[4], strip > 0, at(out, 4 * filters))
            _put(f, units[5], strip > 0, at(out, 5 * filters))


@helper
def _shrink(code: Pointer, sums: Pointer, filters: int, units: Pointer, thresholds: Pointer, peaks: Pointer) -> float:
    """Update one position's codes. `sums` become codes times peaks; return a unit in which no pixel overflows."""
    bound = zeros(sums, _FLOATS)
    for first in range(0, filters, LIST_LANES):
        old = from_halves(load(code, first, _SHORTS))
        moved = multiply_add(load(sums, first, _FLOATS), load(units, first, _FLOATS), old)
        shrunk = shrink(moved, load(thresholds, first, _FLOATS))
        store(code, first, to_halves(shrunk))
        peak = shrunk * load(peaks, first, _FLOATS)
        store(sums, first, peak)
        bound = bound + magnitude(peak)
    return total(bound) / np.float32(SHORT - filters) + _FAINT  # each term may be rounded up by one


@helper
def _round_and_list(values: Pointer, unit: float, filters: int, weights: Pointer, chosen: Pointer) -> None:
    count, scale = 0, np.float32(1) / unit
    for first in range(0, filters, LIST_LANES):
        store_rounded(weights, first, load(values, first, _FLOATS), scale, 0)
        count += list_nonzero(load(weights, first, _SHORTS), first, at(chosen, count))
    for extra in range(4):  # the list ends with the table's last filter, which is zeros
        chosen[count + extra] = filters


@helper
def _term(index: int, weights: Pointer, table: Pointer) -> Pointer:
    return fraction_of(weights[index], load(table, 64 * np.intp(index), 128))


@helper
def _synthesise(n: int, layout: Layout, table: Pointer, scratch: Scratch, corner: Pointer) -> None:
    listed = n * (layout.filters + LIST_LANES)
    weights, chosen, unit = at(scratch.weights, listed), at(scratch.chosen, listed), scratch.code_units[n]
    for tap in range(0, layout.taps, 64):
        rows, running = at(table, tap * (layout.filters + 1)), zeros(table, 128)
        k = 0
        while chosen[k] != layout.filters:
            running = running + (_term(chosen[k], weights, rows) + _term(chosen[k + 1], weights, rows))
            running = running + (_term(chosen[k + 2], weights, rows) + _term(chosen[k + 3], weights, rows))
            k += 4
        store(scratch.piece, tap, running)
    for x in range(0, layout.span, 8):
        for y in range(layout.size):
            part, place = to_single(load(scratch.piece, y * layout.span + x, 16)), y * layout.pitch + x
            store(corner, place, multiply_add(unit, part, load(corner, place, NARROW)))


@helper
def _advance_block(
    layout: Layout,
    block: int,
    residual: Pointer,
    estimate: Pointer,
    codes: Pointer,
    step: Step,
    thresholds: Pointer,
    scratch: Scratch,
) -> None:
    filters, units, peaks = layout.filters, at(step.units, 0), at(step.peaks, 0)
    _round_patches(residual, block, layout, at(step.inside, 0), scratch)
    for first in range(0, block, TILE_ROWS):
        _analyse_tile(first, layout, at(step.panels, 0), at(step.starts, 0), scratch)
        for n in range(first, min(first + TILE_ROWS, block)):
            for ahead in range(0, filters, lanes(codes, WIDE)):
                prefetch(codes, (n + TILE_ROWS) * filters + ahead)
            sums = at(scratch.sums, (n - first) * filters)
            scratch.code_units[n] = _shrink(at(codes, n * filters), sums, filters, units, thresholds, peaks)
        for n in range(first, min(first + TILE_ROWS, block)):
            sums, listed = at(scratch.sums, (n - first) * filters), n * (filters + LIST_LANES)
            _round_and_list(
                sums, scratch.code_units[n], filters, at(scratch.weights, listed), at(scratch.chosen, listed)
            )
    for n in range(block):
        _synthesise(n, layout, at(step.table, 0), scratch, at(estimate, n * layout.hop))


@cache
def integer_kernel(size: int, span: int, taps: int, filters: int) -> Any:
    """The kernel for layouts of these sizes. Its inner loops are so short that knowing them saves a tenth."""

    def integer_rows(
        given: Layout,
        start: int,
        stop: int,
        first_step: bool,
        residual: np.ndarray,
        estimate: np.ndarray,
        image: np.ndarray,
        mask: np.ndarray,
        codes: np.ndarray,
        step: Step,
        thresholds: np.ndarray,
        memory: np.ndarray,
        parts: np.ndarray,
    ) -> None:
        """As `forward_rows`, with `codes` in float16. `parts` says where those of `Scratch` start in `memory`."""
        layout = Layout(size, given.stride, given.hop, span, given.pitch, given.columns, taps, filters)
        scratch = _carve(at(memory, 0), at(parts, 0))
        for row in range(start, stop):
            start_row(layout, row, at(estimate, 0))
            for left in range(0, layout.columns, BLOCK):
                block, corner = (
                    min(BLOCK, layout.columns - left),
                    row * layout.stride * layout.pitch + left * layout.hop,
                )
                code = at(codes, (row % codes.shape[0] * codes.shape[1] + left) * filters)
                if first_step:
                    for offset in range(0, block * filters, LIST_LANES):
                        store(code, offset, zeros(code, _SHORTS))
                _advance_block(
                    layout, block, at(residual, corner), at(estimate, corner), code, step, at(thresholds, 0), scratch
                )
            finish_row(layout, row, at(estimate, 0), at(image, 0), at(mask, 0), len(image))

    integer_rows.__qualname__ = f"integer_rows_{size}_{span}_{filters}"  # cached code is linked by name
    return kernel(integer_rows)
