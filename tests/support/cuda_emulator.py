"""Run the CUDA source on a CPU, a warp at a time, so that its logic is tested without a GPU."""

import ctypes
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from sparseloom.coding.omp_cuda import SOURCE

SHIM = Path(__file__).with_name("cuda_shim.h")


def emulated_loader(folder, architecture):
    """A stand-in for `omp_cuda.load_kernel`."""

    @cache
    def library(options):
        source = SOURCE.read_text().replace("extern __shared__ double shared[];", "")
        exports = [f"EXPORT({name})" for name in re.findall(r"__global__ void (\w+)", source)]
        exports = [line for line in exports if "-DS=0" not in options or "registers" not in line]
        built = folder / f"{architecture}{''.join(options)}.so"
        command = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-include", SHIM, "-x", "c++", "-", "-o", built]
        text = "\n".join([source, *exports])
        subprocess.run([*command, f"-D__CUDA_ARCH__={architecture}", *options], input=text, text=True, check=True)
        return ctypes.CDLL(str(built))

    def load_kernel(name, options):
        def launch(grid, block, arguments, shared_mem=0):
            arrays = [each for each in arguments if isinstance(each, np.ndarray)]
            assert all(array.flags.c_contiguous for array in arrays)
            values = [np.array(a.ctypes.data if isinstance(a, np.ndarray) else a) for a in arguments]
            slots = np.array([value.ctypes.data for value in values])
            sizes = np.array([value.itemsize for value in values])
            pointers = (ctypes.c_void_p(array.ctypes.data) for array in (slots, sizes))
            fits = getattr(library(options), f"launch_{name}")(*grid, *block, shared_mem, len(values), *pointers)
            assert fits, "the arguments do not match the kernel's signature"

        return launch

    return load_kernel
