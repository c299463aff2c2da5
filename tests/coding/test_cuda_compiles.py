"""The kernels go through NVRTC, the compiler that CuPy uses. That needs no GPU."""

import ctypes
import re
from importlib.metadata import PackageNotFoundError, files

import pytest

from sparseloom.coding.omp_cuda import SOURCE, atoms_in_registers, compile_options


@pytest.fixture(scope="module")
def nvrtc():
    try:
        paths = {file.name: file.locate() for file in files("nvidia-cuda-nvrtc")}
    except PackageNotFoundError:
        pytest.skip("NVRTC exists only for Linux")
    names = sorted(name for name in paths if re.match(r"libnvrtc(-builtins)?\.so", name))
    return [ctypes.CDLL(str(paths[name]), ctypes.RTLD_GLOBAL) for name in names][-1]


@pytest.mark.parametrize(
    ("n_atoms", "most", "itemsize", "architecture"),
    [(256, 10, 4, 90), (128, 5, 4, 90), (256, 64, 4, 80), (60, 6, 8, 90), (1024, 32, 4, 90), (256, 10, 4, 75)],
)
def test_compiles_with_its_state_in_registers(nvrtc, n_atoms, most, itemsize, architecture):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE.read_bytes(), b"omp.cu", 0, None, None) == 0
    options = compile_options(n_atoms, atoms_in_registers(n_atoms, most, itemsize), itemsize)
    flags = [flag.encode() for flag in (*options, f"-arch=sm_{architecture}", "--ptxas-options=-v")]
    status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
    assert status == 0, log.value.decode()
    assert set(re.findall(r"(\d+) bytes (?:spill stores|stack frame)", log.value.decode())) == {"0"}
