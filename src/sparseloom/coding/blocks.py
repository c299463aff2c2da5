"""How every CPU coder starts: a block of signals, and their products with all atoms."""

from typing import NamedTuple

import numpy as np

from sparseloom.coding.coder import Codes, Limits
from sparseloom.core.simd.products import BLOCK_ROWS, add_products, clear, copy_to
from sparseloom.core.simd.vectors import (
    NARROW,
    WIDE,
    Pointer,
    aligned_zeros,
    at,
    dot,
    helper,
    inverse_root,
    lanes,
    load,
    lowest_bit,
    multiply_add,
    store,
    zeros,
)


class Block(NamedTuple):
    """One thread's scratch, with a row for each member."""

    members: np.ndarray  # the signals' numbers
    inputs: np.ndarray
    correlations: np.ndarray
    scales: np.ndarray  # with masks: the reciprocal norms of the atoms' known entries, or 0


def new_block(length: int, width: int, dtype: np.dtype) -> Block:
    rows = (aligned_zeros((BLOCK_ROWS, columns), dtype) for columns in (length, width, width))
    return Block(np.empty(BLOCK_ROWS, np.int64), *rows)


@helper
def _energy(signal: Pointer, length: int) -> float:
    whole, squares = length - length % lanes(signal, NARROW), zeros(signal, NARROW)
    for d in range(0, whole, lanes(signal, NARROW)):
        squares = multiply_add(load(signal, d, NARROW), load(signal, d, NARROW), squares)
    energy = np.float64(dot(squares, 1.0))
    if not 1e-25 < energy < 1e35:  # the squares may have left single precision's range
        energy, whole = np.float64(0), 0
    for d in range(whole, length):
        energy += np.float64(signal[d]) ** 2
    return energy


@helper
def list_entries(mask: Pointer, length: int, value: int, listed: Pointer) -> int:
    count = 0
    for d in range(length):
        listed[count] = d
        count += mask[d] == value
    return count


@helper
def list_bits(bits: int, first: int, listed: Pointer, count: int) -> int:
    """Append `first` plus the place of each set bit, and return the new count."""
    while bits:
        listed[count], bits = first + lowest_bit(bits), bits & (bits - 1)
        count += 1
    return count


@helper
def fill_block(
    block: Block, upcoming: int, signals: np.ndarray, panels: np.ndarray, limits: Limits, codes: Codes
) -> tuple[int, int]:
    """Take signals from number `upcoming` on. Returns how many are members, and where to go on.

    All get empty codes. Those within the bound, or out of range, keep them, and cost no product.
    """
    (count, length), width, size = signals.shape, block.correlations.shape[1], 0
    while upcoming < count and size < BLOCK_ROWS:
        energy = _energy(at(signals, upcoming * length), length)
        codes.energy[upcoming], codes.error[upcoming], codes.counts[upcoming] = energy, energy, 0
        if max(limits.bound, limits.energy_range[0]) < energy < limits.energy_range[1]:
            copy_to(at(signals, upcoming * length), length, at(block.inputs, size * length))
            block.members[size] = upcoming
            size += 1
        upcoming += 1
    clear(at(block.correlations, 0), size * width)
    add_products(at(block.inputs, 0), size, length, length, at(panels, 0), width, at(block.correlations, 0))
    return size, upcoming


@helper
def scale_block(block: Block, size: int, masks: np.ndarray, square_panels: np.ndarray, least: float) -> None:
    """Set the members' `scales`. An atom with a norm under `least` gets 0."""
    length, width, scales = masks.shape[1], block.scales.shape[1], at(block.scales, 0)
    for member in range(size):
        copy_to(at(masks, block.members[member] * length), length, at(block.inputs, member * length))
    clear(scales, size * width)
    add_products(at(block.inputs, 0), size, length, length, at(square_panels, 0), width, scales)
    for k in range(0, size * width, lanes(scales, WIDE)):
        store(scales, k, inverse_root(load(scales, k, WIDE), least**2))
