"""The two matrix products inside the CPU kernels: a dense one, and one with a sparse left side.

They run inside a kernel's own loop on a few rows at a time, so their results never leave the cache.
"""

import numpy as np

from sparseloom.core.simd.vectors import (
    NARROW,
    PANEL,
    WIDE,
    Pointer,
    aligned_copy,
    aligned_zeros,
    at,
    helper,
    lanes,
    load,
    multiply_add,
    round_up,
    store,
    zeros,
)

TILE_ROWS = 6  # with a panel's width, fills twelve of AVX2's sixteen registers
BLOCK_ROWS = 8 * TILE_ROWS


def padded_length(count: int, dtype: np.dtype) -> int:
    """`count`, rounded up to whole wide vectors."""
    return round_up(count, WIDE // dtype.itemsize)


def as_table(rows: np.ndarray) -> np.ndarray:
    """Copy (..., n, m) rows, padded with zeros to whole wide vectors."""
    table = aligned_zeros((*rows.shape[:-1], padded_length(rows.shape[-1], rows.dtype)), rows.dtype)
    table[..., : rows.shape[-1]] = rows
    return table


def as_panels(rows: np.ndarray, panel_bytes: int = PANEL) -> np.ndarray:
    """Lay (..., n, m) rows out for `add_products`, as (..., panels, m, panel width)."""
    columns = as_table(rows.swapaxes(-1, -2))
    panels = columns.reshape(*columns.shape[:-1], -1, panel_bytes // rows.itemsize).swapaxes(-2, -3)
    return aligned_copy(panels)


@helper
def add_products(left: Pointer, n_rows: int, pitch: int, depth: int, panels: Pointer, width: int, out: Pointer) -> None:
    """out[:n_rows, :width] += left[:n_rows, :depth] @ panels. Both need room for whole tiles of rows."""
    for column in range(0, width, lanes(out, PANEL)):
        panel = at(panels, column * depth)
        for row in range(0, n_rows, TILE_ROWS):
            x, y = at(left, row * pitch), at(out, row * width + column)
            a = b = c = d = e = f = zeros(out, PANEL)
            for k in range(depth):
                weights = load(panel, k * lanes(out, PANEL), PANEL)
                a = multiply_add(x[k], weights, a)
                b = multiply_add(x[k + pitch], weights, b)
                c = multiply_add(x[k + 2 * pitch], weights, c)
                d = multiply_add(x[k + 3 * pitch], weights, d)
                e = multiply_add(x[k + 4 * pitch], weights, e)
                f = multiply_add(x[k + 5 * pitch], weights, f)
            store(y, 0, a + load(y, 0, PANEL))
            store(y, width, b + load(y, width, PANEL))
            store(y, 2 * width, c + load(y, 2 * width, PANEL))
            store(y, 3 * width, d + load(y, 3 * width, PANEL))
            store(y, 4 * width, e + load(y, 4 * width, PANEL))
            store(y, 5 * width, f + load(y, 5 * width, PANEL))


@helper
def combine_rows(chosen: Pointer, weights: Pointer, count: int, table: Pointer, width: int, out: Pointer) -> None:
    """out[:width] = weights[:count] @ table[chosen[:count]]"""
    for column in range(0, width, lanes(out, WIDE)):
        running = zeros(out, WIDE)
        for n in range(count):
            running = multiply_add(weights[n], load(table, chosen[n] * width + column, WIDE), running)
        store(out, column, running)


@helper
def add_to_rows(chosen: Pointer, weights: Pointer, count: int, row: Pointer, width: int, table: Pointer) -> None:
    """table[chosen[:count]] += outer(weights[:count], row[:width])"""
    for column in range(0, width, lanes(row, WIDE)):
        part = load(row, column, WIDE)
        for n in range(count):
            place = chosen[n] * width + column
            store(table, place, multiply_add(weights[n], part, load(table, place, WIDE)))


@helper
def clear(out: Pointer, count: int) -> None:
    """Zero whole wide vectors."""
    for offset in range(0, count, lanes(out, WIDE)):
        store(out, offset, zeros(out, WIDE))


@helper
def copy_to(source: Pointer, count: int, target: Pointer) -> None:
    whole = count - count % lanes(source, NARROW)
    for d in range(0, whole, lanes(source, NARROW)):
        store(target, d, load(source, d, NARROW))
    for d in range(whole, count):
        target[d] = source[d]
