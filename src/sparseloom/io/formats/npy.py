"""NumPy arrays, a few planes at a time."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.format import dtype_to_descr, open_memmap, write_array_header_1_0

from sparseloom.core.errors import InputError
from sparseloom.core.files import open_checked
from sparseloom.io.axes import checked_axes, outer_axes
from sparseloom.io.stack import Index, Restore, Stack, check_size

HELD_VALUES = 2**27  # planes that interleave in larger blocks, as in YXC, are put together on disk
ZEROS_BYTES = 2**24


def read(path: Path, axes: str | None) -> Iterator[Stack]:
    def block(at: Index) -> np.ndarray:
        """Mapped anew, so that its pages leave memory with it."""
        return np.asarray(open_memmap(path, "r"))[at]

    array = block(())
    if array.size == 0:
        raise InputError(f"it holds no pixel: its shape is {array.shape}")
    axes = checked_axes(axes, array.shape)
    stack = Stack(axes, array.shape, array.dtype, block, outer_axes(axes))
    check_size(*stack.plane_shape[:2])
    yield stack


def rewrite(source: Path, target: Path, restore: Restore, axes: str | None, dtype: np.dtype | None, name: str) -> None:
    (stack,) = read(source, axes)
    stack.mention_alpha(source)
    shape, dtype = stack.stored_shape, stack.dtype if dtype is None else dtype
    with open_checked(target) as file:
        write_array_header_1_0(file, {"descr": dtype_to_descr(dtype), "fortran_order": False, "shape": shape})
        if math.prod(shape[outer_axes(stack.stored_axes) :]) <= HELD_VALUES:
            file.writelines(block.data for block in stack.restored_blocks(restore, dtype))
            return
        # Take the space first: a mapped file meets a full disk with a signal, not an error.
        size = math.prod(shape) * dtype.itemsize
        file.writelines(bytes(min(ZEROS_BYTES, size - start)) for start in range(0, size, ZEROS_BYTES))
    mapped = open_memmap(target, "r+")
    stack.restored(restore, out=mapped)
    mapped.flush()
