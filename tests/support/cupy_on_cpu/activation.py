"""Make `import cupy` give the emulated CuPy, and `nvidia-smi` list its card."""

import os
import sys
from contextlib import contextmanager
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

from support.cupy_on_cpu.state import MEMORY_VARIABLE, card

WHEEL = Path(sys.prefix, "cupy-on-cpu")
STARTUP = Path(__file__).with_name("startup")


class PatchingLoader(SourceFileLoader):
    def exec_module(self, module):
        from support.cupy_on_cpu import patching

        patching.before_cupy()
        super().exec_module(module)
        patching.after_cupy(module)


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "cupy":
            return None
        spec = PathFinder.find_spec(name, [str(WHEEL)])
        spec.loader = PatchingLoader(name, spec.origin)
        return spec


def install():
    """Costs nothing until CuPy is imported."""
    if "cupy" in sys.modules and not isinstance(sys.modules["cupy"].__loader__, PatchingLoader):
        raise RuntimeError("another CuPy is imported already: emulate it in a subprocess")
    if not (WHEEL / "cupy").exists():
        raise RuntimeError(f"there is no CuPy to emulate in {WHEEL}: `make emulator` installs it")
    sys.path.insert(0, str(WHEEL))
    sys.meta_path.insert(0, Finder)


def _variables():
    def prepended(name, *folders):
        return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(name)]))

    return {
        "PATH": prepended("PATH", STARTUP),
        "PYTHONPATH": prepended("PYTHONPATH", STARTUP, STARTUP.parents[2]),
        "CUDA_VISIBLE_DEVICES": "GPU-emulated",
        MEMORY_VARIABLE: str(card.memory),
    }


def environment():
    """For `subprocess.run(env=...)`."""
    return os.environ | _variables()


@contextmanager
def switched_on():
    """Afterwards CuPy stays imported, but no card is visible, so `device="auto"` is the CPU again."""
    from unittest import mock  # slow to import, and jobs do not need it

    install()
    try:
        with mock.patch.dict(os.environ, _variables()):
            yield
    finally:
        sys.path.remove(str(WHEEL))
        sys.meta_path.remove(Finder)
