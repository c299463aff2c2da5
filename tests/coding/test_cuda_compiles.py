"""The kernels go through NVRTC, the compiler that CuPy uses. That needs no GPU."""

import ctypes
import re
from importlib.metadata import PackageNotFoundError, files

import pytest

from sparseloom.coding.cuda import (
    ACTIVE_SET,
    ACTIVE_SET_CONSTANTS,
    DENSE_PRODUCT,
    PURSUIT,
    SPARSE_PRODUCTS,
    compile_options,
    source_text,
    team_for,
)
from sparseloom.dictionary.updates import ksvd


@pytest.fixture(scope="module")
def nvrtc():
    try:
        paths = {file.name: file.locate() for file in files("nvidia-cuda-nvrtc")}
    except PackageNotFoundError:
        pytest.skip("NVRTC exists only for Linux")
    names = sorted(name for name in paths if re.match(r"libnvrtc(-builtins)?\.so", name))
    return [ctypes.CDLL(str(paths[name]), ctypes.RTLD_GLOBAL) for name in names][-1]


def check_compiles_without_spills(nvrtc, source, options, architecture):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source_text(source).encode(), b"source.cu", 0, None, None) == 0
    )
    flags = [flag.encode() for flag in (*options, f"-arch=sm_{architecture}", "--ptxas-options=-v")]
    status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    assert status == 0, log.value.decode()
    assert set(re.findall(r"(\d+) bytes (?:spill stores|stack frame)", log.value.decode())) == {"0"}


@pytest.mark.parametrize(
    ("n_atoms", "most", "itemsize", "architecture"),
    [(256, 10, 4, 90), (256, 10, 8, 90), (512, 10, 4, 86), (60, 6, 8, 80), (1024, 32, 4, 90), (256, 10, 4, 75)],
)
def test_the_pursuit_compiles_with_its_state_in_registers(nvrtc, n_atoms, most, itemsize, architecture):
    team = team_for(n_atoms, most, itemsize)
    assert team.most == most
    options = compile_options(itemsize, K=n_atoms, S=team.most, WARPS=team.warps)
    check_compiles_without_spills(nvrtc, PURSUIT, options, architecture)


@pytest.mark.parametrize(("itemsize", "architecture"), [(4, 75), (8, 90)])
@pytest.mark.parametrize("source", [DENSE_PRODUCT, SPARSE_PRODUCTS], ids=lambda path: path.name)
def test_the_products_compile(nvrtc, source, itemsize, architecture):
    check_compiles_without_spills(nvrtc, source, compile_options(itemsize), architecture)


@pytest.mark.parametrize(("itemsize", "architecture"), [(4, 75), (4, 90), (8, 80)])
def test_the_active_set_method_compiles(nvrtc, itemsize, architecture):
    options = compile_options(itemsize, K=256, **ACTIVE_SET_CONSTANTS)
    check_compiles_without_spills(nvrtc, ACTIVE_SET, options, architecture)


@pytest.mark.parametrize(("itemsize", "architecture"), [(4, 75), (8, 90)])
def test_the_ksvd_sweep_compiles(nvrtc, itemsize, architecture):
    check_compiles_without_spills(nvrtc, ksvd.SWEEP, compile_options(itemsize, WARPS=ksvd.WARPS), architecture)
