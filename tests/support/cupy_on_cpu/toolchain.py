"""Compile C++ with g++, once for all test processes."""

import ctypes
import hashlib
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

from support.cupy_on_cpu.activation import WHEEL

NATIVE = Path(__file__).with_name("native")
CUPY_INCLUDE = WHEEL / "cupy/_core/include"
COMMAND = ["g++", "-std=c++17", "-fPIC", "-pipe", "-fno-strict-aliasing", "-fno-stack-protector", f"-I{NATIVE}"]


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def _cache_folder():
    """It lies in the wheel's folder, so that a new CuPy empties it."""
    folder = WHEEL / "compiled" / digest(COMMAND[:-1], [path.read_text() for path in sorted(NATIVE.iterdir())])
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _built(source, flags, suffix):
    path = _cache_folder() / (digest(source, flags) + suffix)
    if not path.exists():
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                (file := path.with_suffix(".cpp")).write_text(source)
                command = [*COMMAND, *flags, file, "-o", partial := path.with_suffix(".partial")]
                result = subprocess.run(command, text=True, capture_output=True)
                if result.returncode:
                    raise RuntimeError(f"g++ failed: the code is wrong, or is not emulated\n{result.stderr[:4000]}")
                partial.rename(path)
    return path


def library(source, *flags, mode=ctypes.RTLD_LOCAL):
    """Calls into it hold the GIL, so that one kernel runs at a time."""
    return ctypes.PyDLL(str(_built(source, (*flags, "-shared"), ".so")), mode)


@cache
def precompiled(header, *flags):
    """The flags that include `header` without parsing it again, which is most of a small kernel's time."""
    path = _built(f'#include "{header}"', (*flags, "-x", "c++-header"), ".gch")
    return (*flags, "-include", str(path.with_suffix("")))
