"""NumPy's view of the card's memory, for the emulated libraries."""

import ctypes
import math
from functools import wraps

import numpy as np

from support.cupy_on_cpu.state import send

DATA_TYPES = {0: "f", 1: "d"}  # cudaDataType


def array_at(address, shape, dtype):
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(int(address)), dtype).reshape(shape)


def matrix_at(address, rows, columns, leading, dtype, transposed=False):
    """Column-major, as the libraries have them. `rows` and `columns` are those after transposing."""
    if transposed:
        return matrix_at(address, columns, rows, leading, dtype).T
    if leading < max(rows, 1):
        raise ValueError(f"a leading dimension of {leading} is too small for {rows} rows")
    flat = array_at(address, max((columns - 1) * leading + rows, 0), dtype)
    return np.lib.stride_tricks.as_strided(flat, (rows, columns), (flat.itemsize, flat.itemsize * leading))


def library_call(function):
    """Counted as one launch. Like a card, it does not warn of overflow."""

    @wraps(function)
    def call(*arguments):
        if send("library", function.__name__):
            with np.errstate(all="ignore"):
                function(*arguments)

    return call
