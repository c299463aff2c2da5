"""Check a raw kernel's arguments against its signature. CuPy does not, and a card would compute nonsense."""

import cupy
import numpy as np

from support.cupy_on_cpu.kernels import kernel_at
from support.cupy_on_cpu.state import card

KINDS = {"f": "f", "i": "iub"}


def _fits(argument, is_pointer, kind, size):
    def has_type(dtype):
        return dtype.itemsize == size and dtype.kind in KINDS.get(chr(kind), dtype.kind)

    if isinstance(argument, cupy.ndarray):
        untyped = chr(kind) == "?" or argument.dtype == np.uint8
        return is_pointer and argument.flags.c_contiguous and (untyped or has_type(argument.dtype))
    if argument is None or isinstance(argument, cupy.cuda.MemoryPointer):
        return is_pointer
    value = np.asarray(argument)
    return value.shape == () and value.dtype in (np.int64, np.uint64) if is_pointer else has_type(value.dtype)


class CheckedKernel:
    def __init__(self, raw):
        vars(self)["_raw"] = raw

    def __getattr__(self, name):
        return getattr(self._raw, name)

    def __setattr__(self, name, value):
        setattr(self._raw, name, value)

    def __call__(self, grid, block, args, **options):
        if card.running:
            kernel = kernel_at(self._raw.kernel.ptr)
            parameters = kernel.parameters()
            if len(args) != len(parameters):
                raise TypeError(f"{kernel.name} takes {len(parameters)} arguments, not {len(args)}")
            for index, (argument, parameter) in enumerate(zip(args, parameters)):
                if not _fits(argument, *parameter):
                    raise TypeError(f"argument {index} of {kernel.name} has the wrong type, or is not contiguous")
        self._raw(grid, block, args, **options)


def checked_kernel(*arguments, **options):
    return CheckedKernel(cupy._core.RawKernel(*arguments, **options))


class CheckedModule(cupy.RawModule):
    def get_function(self, name):
        return CheckedKernel(super().get_function(name))
