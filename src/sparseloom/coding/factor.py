"""The inverse of the active atoms' Gram matrix, as JᵀJ, while atoms come and go.

Row d of J mixes the atoms into the d-th orthonormal direction. J and its transpose are both kept, so that either
product runs along rows. All entries beyond the active atoms are zero, here and in the vectors.
"""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.coder import MIXING
from sparseloom.core.simd.vectors import (
    LINE,
    Pointer,
    at,
    dot,
    helper,
    keep_scalar,
    lanes,
    load,
    multiply_add,
    store,
    with_lane,
    zeros,
)


class Factor(NamedTuple):
    by_direction: Pointer
    by_atom: Pointer
    pitch: int
    along: Pointer  # scratch


@helper
def _times(weights: Pointer, matrix: Pointer, pitch: int, count: int, out: Pointer) -> None:
    """out = weights @ matrix"""
    for column in range(0, count, lanes(out, LINE)):
        a = b = c = d = zeros(out, LINE)
        for u in range(0, count, 4):
            rows = at(matrix, u * pitch + column)
            a = multiply_add(weights[u], load(rows, 0, LINE), a)
            b = multiply_add(weights[u + 1], load(rows, pitch, LINE), b)
            c = multiply_add(weights[u + 2], load(rows, 2 * pitch, LINE), c)
            d = multiply_add(weights[u + 3], load(rows, 3 * pitch, LINE), d)
        store(out, column, (a + b) + (c + d))


@helper
def _add_outer(matrix: Pointer, pitch: int, count: int, factor: float, left: Pointer, right: Pointer) -> None:
    for column in range(0, count, lanes(right, LINE)):
        part = load(right, column, LINE) * factor
        for u in range(count):
            store(matrix, u * pitch + column, multiply_add(left[u], part, load(matrix, u * pitch + column, LINE)))


@helper
def inner(a: Pointer, b: Pointer, count: int) -> float:
    products = zeros(a, LINE)
    for u in range(0, count, lanes(a, LINE)):
        products = multiply_add(load(a, u, LINE), load(b, u, LINE), products)
    return dot(products, 1.0)


@helper
def erase(vector: Pointer, count: int) -> None:
    for u in range(0, count, lanes(vector, LINE)):
        store(vector, u, zeros(vector, LINE))


@helper
def solve(factor: Factor, count: int, target: Pointer, out: Pointer) -> None:
    _times(target, factor.by_atom, factor.pitch, count, factor.along)
    _times(factor.along, factor.by_direction, factor.pitch, count, out)


@helper
def append(factor: Factor, count: int, overlaps: Pointer, square: float, full: bool, min_pivot: float) -> bool:
    """Add an atom, given its products with the others and with itself. Returns whether it is a mixture of them.

    It is if they are `full`, or if its distance from their span is lost in rounding. It then gets that distance.
    """
    row, pitch = at(factor.by_direction, count * factor.pitch), factor.pitch
    solve(factor, count, overlaps, row)
    pivot = square - inner(factor.along, factor.along, count)
    least = np.float32(min_pivot) * (square + np.float32(MIXING) * inner(row, row, count))
    mixture = full or not pivot > least
    scale = -np.float32(1) / np.sqrt(least if mixture else pivot)
    for u in range(0, count + 1, lanes(row, LINE)):  # whole vectors, which can be read back at once
        store(row, u, with_lane(load(row, u, LINE), count - u, -1.0) * scale)
    for u in range(count + 1):
        keep_scalar()
        factor.by_atom[u * pitch + count] = row[u]
    return mixture


@helper
def remove(factor: Factor, count: int, place: int, spare: Pointer) -> None:
    """Drop an atom, and put the last in its place. A reflection first leaves it in the last direction alone."""
    by_direction, by_atom, pitch, mirror = factor
    last, own = count - 1, at(by_atom, place * pitch)
    for d in range(0, count, lanes(own, LINE)):
        store(mirror, d, load(own, d, LINE))
    norm = np.copysign(np.sqrt(inner(own, own, count)), own[last])
    mirror[last] += norm
    weight = -np.float32(1) / (norm * mirror[last])
    _times(mirror, by_direction, pitch, count, spare)
    _add_outer(by_direction, pitch, count, weight, mirror, spare)
    _add_outer(by_atom, pitch, count, weight, spare, mirror)
    for d in range(0, count, lanes(own, LINE)):
        store(own, d, load(by_atom, last * pitch + d, LINE))
    for u in range(count):
        keep_scalar()
        by_direction[u * pitch + place] = by_direction[u * pitch + last]
        by_direction[u * pitch + last] = by_atom[u * pitch + last] = 0
    erase(at(by_direction, last * pitch), count)
    erase(at(by_atom, last * pitch), count)


@helper
def reset(factor: Factor, count: int) -> None:
    for u in range(0, count, lanes(factor.along, LINE)):
        for row in range(count):
            store(factor.by_direction, row * factor.pitch + u, zeros(factor.along, LINE))
            store(factor.by_atom, row * factor.pitch + u, zeros(factor.along, LINE))
