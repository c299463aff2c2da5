"""Compile and launch CUDA kernels: the part of NVRTC and of the driver."""

import ctypes
import math
import re
from functools import cache
from pathlib import Path

import numpy as np

from support.cupy_on_cpu.activation import WHEEL
from support.cupy_on_cpu.state import card, send
from support.cupy_on_cpu.toolchain import CUPY_INCLUDE, NATIVE, digest, library, precompiled

SHARED_BYTES, MOST_THREADS = 48 * 1024, 1024
MAX_DYNAMIC_SHARED_BYTES = 8  # of CUfunction_attribute
KERNEL_FLAGS = ("-w", "-fvisibility=hidden", "-fno-exceptions", "-fno-threadsafe-statics")
# A card stops at a misaligned float4.
RAW_FLAGS = (*KERNEL_FLAGS, "-O2", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error")
CUPY_FLAGS = (
    *(*KERNEL_FLAGS, "-Og", "-fpermissive", "-D__CUDA_ARCH__=900"),
    *(f"-I{CUPY_INCLUDE / folder}" for folder in ("", "cupy/_cccl/thrust", "cupy/_cccl/libcudacxx")),
)

_modules, _kernels = {}, {}  # by handle


@cache
def _scheduler():
    built = library('#include "threads.cpp"', "-O2", "-fcf-protection=none", mode=ctypes.RTLD_GLOBAL)
    built.launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_bool, ctypes.c_void_p] + [ctypes.c_size_t] * 2
    built.launch.restype = ctypes.c_char_p
    return built


@cache
def _compiled(source, options, name, architecture):
    _scheduler()
    source = re.sub(
        r"extern\s+__shared__\s+(?:__align__\(\d+\))?(.+?)(\w+)\[\];", r"\1 *\2 = (\1 *)dynamic_shared;", source
    )
    own = [each for each in options if each[:2] in ("-D", "-I") and not each[2:].startswith((str(WHEEL), str(NATIVE)))]
    folders = [Path(option[2:]) for option in own if option.startswith("-I")]
    headers = [path.read_text() for folder in folders for path in sorted(folder.glob("*.cu*"))]
    source += f"\nEXPORT_KERNEL({name})  // {digest(headers)}"
    if "#include <cupy/" in source:
        flags = precompiled("cupy_kernels.h", *CUPY_FLAGS)
    else:
        flags = (*RAW_FLAGS, f"-D__CUDA_ARCH__={architecture}", "-include", "cuda.h")
    return library(source, *flags, *own, "-nostartfiles")


class Kernel:
    def __init__(self, source, options, name):
        self.source, self.options, self.name = source, options, name
        self.cooperative = bool(re.search(r'__syncthreads|__syncwarp|_sync\b|#include "', source))
        self.shared_limit = SHARED_BYTES

    def compiled(self):
        return _compiled(self.source, self.options, self.name, card.architecture)

    def parameters(self):
        """A row for each: whether it is a pointer, and the kind and size of its value or of what it points to."""
        table = np.zeros((256, 3), np.int32)
        return table[: self.compiled().kernel_parameters(table.ctypes)].tolist()

    def launch(self, grid, block, dynamic_bytes, arguments):
        if min(*grid, *block) < 1 or grid[0] >= 2**31 or max(grid[1:]) >= 2**16:
            raise RuntimeError(f"{self.name}: no card takes a grid of {grid} blocks of {block}")
        if math.prod(block) > MOST_THREADS or block[2] > 64:
            raise RuntimeError(f"{self.name}: no card takes a block of {block} threads")
        if not send("kernel", self.name):
            return
        compiled = self.compiled()
        compiled.static_shared(span := (ctypes.c_size_t * 2)())
        static_bytes = span[1] - span[0]
        if static_bytes > SHARED_BYTES or static_bytes + dynamic_bytes > self.shared_limit:
            raise RuntimeError(f"{self.name}: {static_bytes} + {dynamic_bytes} bytes of shared memory are too many")
        shape = (ctypes.c_uint * 6)(*grid, *block)
        shared = span[0], static_bytes, dynamic_bytes
        if fault := _scheduler().launch(compiled.kernel_entry, arguments, shape, self.cooperative, *shared):
            raise RuntimeError(f"{self.name}: {fault.decode()}")


def compile_module(source, options=(), *, name_expressions=None, **_):
    """In place of CuPy's call to NVRTC. g++ runs when a kernel is first launched."""
    from cupy.cuda.function import Module

    entries = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\))?\s*(\w+)", source)
    send("compile", ", ".join(entries))
    _modules[handle := len(_modules) + 1] = source, tuple(options)
    module = Module()
    module.load_file(str(handle))
    module._set_mapping({name: name for name in name_expressions or ()})
    return module


def kernel_at(handle):
    return _kernels[handle]


def _get_function(module, name):
    kernel = Kernel(*_modules[module], name)
    _kernels[id(kernel)] = kernel
    return id(kernel)


def _launch(handle, *settings):
    *shape, dynamic_bytes, _stream, arguments, _extra = settings
    _kernels[handle].launch(tuple(shape[:3]), tuple(shape[3:]), dynamic_bytes, arguments)


def _get_attribute(attribute, handle):
    if attribute != 0:  # the most threads in a block
        raise NotImplementedError(f"kernel attribute {attribute} is not emulated")
    return MOST_THREADS


def _set_attribute(handle, attribute, value):
    if attribute != MAX_DYNAMIC_SHARED_BYTES or value > 227 * 1024:
        raise NotImplementedError(f"kernel attribute {attribute} = {value} is not emulated")
    _kernels[handle].shared_limit = value


DRIVER = {
    "ctxGetCurrent": lambda: 1,
    "moduleLoad": int,
    "moduleUnload": lambda module: None,
    "moduleGetFunction": _get_function,
    "funcGetAttribute": _get_attribute,
    "funcSetAttribute": _set_attribute,
    "launchKernel": _launch,
}
