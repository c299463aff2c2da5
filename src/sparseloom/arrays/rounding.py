"""From restored values to a dtype: they saturate and never wrap, and whole numbers keep local totals."""

import numpy as np

from sparseloom.core.simd.vectors import allocating_kernel

BLOCK = 4
LARGEST_CARRY = 2.0
JITTER = 0.15  # in the ranking: or the faintest pattern in a flat ground would become a pattern of whole steps


@allocating_kernel
def _round_blocks(values: np.ndarray, carry: float) -> float:
    """Round in place. In each block the largest fractions go up, as many as keep its total; the rest is carried on."""
    height, width = values.shape
    fractions = np.zeros(BLOCK * BLOCK)
    for top in range(0, height, BLOCK):
        for start in range(0, width, BLOCK):
            left = (width - 1) // BLOCK * BLOCK - start if top // BLOCK % 2 else start
            rows, columns = min(BLOCK, height - top), min(BLOCK, width - left)
            for y in range(rows):
                for x in range(columns):
                    value = values[top + y, left + x]
                    values[top + y, left + x] = nearest = np.rint(value)
                    fractions[y * columns + x] = value - nearest
                    carry += value - nearest
            while abs(carry) > 1:
                sign, best, most = 1.0 if carry > 0 else -1.0, -1, 0.0
                for place in range(rows * columns):
                    fraction = sign * fractions[place]
                    rank = fraction + JITTER * ((top * 0.7548777 + left * 0.5698403 + place * 0.618034) ** 2 % 1)
                    if fraction > 1e-3 and rank > most:  # a pixel that was left as it was stays so
                        best, most = place, rank
                if best < 0:
                    break
                values[top + best // columns, left + best % columns] += sign
                fractions[best], carry = 0.0, carry - sign
            carry = min(max(carry, -LARGEST_CARRY), LARGEST_CARRY)
    return carry


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Each value to the nearest that the dtype has."""
    if dtype.kind == "b":
        return values >= 0.5
    if dtype.kind == "f":
        return np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    limits = np.iinfo(dtype)
    top = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return np.clip(np.rint(values), limits.min, top).astype(dtype)


def keeping_totals(plane: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`to_dtype` for a (height, width) plane. Plain rounding would turn a ground of 0.4 photons into nothing."""
    if dtype.kind in "iu":
        plane = np.array(plane, np.float64)
        _round_blocks(plane, 0.0)
    return to_dtype(plane, dtype)
