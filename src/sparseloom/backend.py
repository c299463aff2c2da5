"""NumPy or CuPy: the one place that chooses a device."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from typing import Any

import numpy as np

from sparseloom.errors import InputError

Array = Any  # of NumPy or CuPy
DEVICES = ("auto", "cpu", "cuda")


def visible_gpus() -> list[tuple[str, str]]:
    """The identifier and the name of each GPU that this process may use, without starting CUDA."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid,name", "--format=csv,noheader"]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    cards = [(line.partition(", ")[0], line.partition(", ")[2]) for line in lines if line.startswith("GPU-")]
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None or not cards:
        return cards
    names = {label: name for index, (uuid, name) in enumerate(cards) for label in (str(index), uuid)}
    return [(label, names.get(label, cards[0][1])) for label in allowed.split(",") if label not in ("", "-1")]


def _obstacle(library: str) -> str | None:
    """Why `library` cannot use a GPU here, if it cannot."""
    if not visible_gpus():
        return "no NVIDIA GPU is visible"
    if library == "torch":
        return None if import_module("torch").cuda.is_available() else "this PyTorch cannot use the GPU"
    try:
        import_module("cupy").cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        return f"CuPy cannot use the GPU; install the extra cuda12 or cuda13 ({error})"
    return None


def choose_device(requested: str, library: str = "cupy") -> str:
    """Resolve `auto`, `cpu` or `cuda` for work in `library`, which is `cupy` or `torch`."""
    if requested not in DEVICES:
        raise InputError(f"device must be one of {', '.join(DEVICES)}, not {requested!r}")
    if requested == "cpu":
        return "cpu"
    obstacle = _obstacle(library)
    if obstacle and requested == "cuda":
        raise InputError(f"device is cuda, but {obstacle}")
    return "cpu" if obstacle else "cuda"


def on_gpu(array: Array) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def array_module(array: Array) -> Any:
    return sys.modules["cupy"] if on_gpu(array) else np


def to_device(array: Array, device: str) -> Array:
    return import_module("cupy").asarray(array) if device == "cuda" else to_host(array)


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else np.asarray(array)


def free_gpu_bytes() -> int:
    """What CuPy could still allocate: the card's free memory, and what its own pool holds unused."""
    cupy = import_module("cupy")
    return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
