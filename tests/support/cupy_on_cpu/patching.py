"""Put the emulated parts in place of NVIDIA's, around the import of CuPy."""

import sys
from importlib import import_module
from types import ModuleType

from support.cupy_on_cpu import capsules, dense, kernels, runtime, sparse
from support.cupy_on_cpu.toolchain import NATIVE

HANDLES = {"create": lambda: 1, "destroy": lambda handle: None}


class Library(ModuleType):
    def __getattr__(self, name):
        raise AttributeError(f"{self.__name__}.{name} is not emulated")


def _add_library(name, members):
    sys.modules[name] = library = Library(name)
    vars(library).update(members)
    package, _, leaf = name.rpartition(".")
    setattr(import_module(package), leaf, library)


def before_cupy():
    # In this order, since each takes the pointers of those before it.
    capsules.replace(import_module("cupy_backends.cuda.api.driver"), kernels.DRIVER)
    capsules.replace(import_module("cupy_backends.cuda.api.runtime"), runtime.RUNTIME)
    capsules.replace(import_module("cupy_backends.cuda.libs.nvrtc"), {"getVersion": lambda: (13, 0)})
    for name, members in {"cublas": dense.CUBLAS, "cusolver": dense.CUSOLVER, "cusparse": sparse.CUSPARSE}.items():
        _add_library(f"cupy_backends.cuda.libs.{name}", HANDLES | members)


def after_cupy(cupy):
    from support.cupy_on_cpu import arguments

    import_module("cuda.pathfinder").find_nvidia_header_directory = lambda name: str(NATIVE)  # needs no toolkit
    cupy._core.set_routine_accelerators([])
    cupy._core.set_reduction_accelerators([])
    cupy.cuda.compiler._compile_module_with_cache = kernels.compile_module
    vars(cupy.cuda.thrust).update(dense.THRUST)
    cupy.RawKernel, cupy.RawModule = arguments.checked_kernel, arguments.CheckedModule
    _add_library("cupyx.cusolver", {"check_availability": lambda name: name in ("potrfBatched", "potrsBatched")})
