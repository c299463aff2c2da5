"""NumPy or CuPy: the one place that chooses a device. A card is chosen only once it has passed the self-test."""

import atexit
import hashlib
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.files import write_bytes

Array = Any  # of NumPy or CuPy
DEVICES = ("auto", "cpu", "cuda")
LIBRARIES = {"cupy": "dictionaries", "torch": "the network"}  # and what each runs on a GPU
SELF_TEST_SECONDS = 600  # a first import from a network disk can take minutes
SLOWER_EXECUTOR = "The network runs on the GPU with the slower, portable executor, since {}"

_PACKAGE = Path(__file__).resolve().parents[1]
_GPU_PACKAGES = re.compile(r"(sparseloom|numpy|torch|\w*triton|cupy\w*|cuda_\w+|nvidia_\w+)-([^-]+).*\.\w+-info")
# Loads this very copy of the package, which a job's conda environment need not have, and this process's libraries.
_START_SELF_TEST = (
    "import sys; library, home, *path = sys.argv[1:]; sys.path[:0] = home, *path; import sparseloom; del sys.path[0];"
    "from sparseloom.cli.selftest import main; main(library)"
)
_log = logging.getLogger(__name__)


class Card(NamedTuple):
    label: str  # as CUDA_VISIBLE_DEVICES takes it
    name: str
    uuid: str
    driver: str


verdicts: dict[tuple[str, str], str | None] = {}  # this process's, by library and UUID: why a card failed, or None
warned: set[str] = set()


@cache
def _listing(tool: str | None) -> str:
    query = ["--query-gpu=uuid,name,driver_version", "--format=csv,noheader"]
    return subprocess.run([tool, *query], capture_output=True, text=True, check=False).stdout if tool else ""


def visible_gpus() -> list[Card]:
    """The GPUs that this process may use, found without starting CUDA."""
    rows = (line.split(", ") for line in _listing(shutil.which("nvidia-smi")).splitlines() if line.startswith("GPU-"))
    cards = [Card(uuid, name, uuid, "".join(driver)) for uuid, name, *driver in rows]
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None or not cards:
        return cards
    known = {label: card for index, card in enumerate(cards) for label in (str(index), card.uuid)}
    labels = [label for label in map(str.strip, allowed.split(",")) if re.fullmatch(r"\d+|(GPU|MIG)-.+", label)]
    return [known.get(label, cards[0]._replace(uuid=label))._replace(label=label) for label in labels]


def gpu_packages() -> dict[str, str]:
    """The versions of what runs on a GPU. Folder names give them far sooner than importlib.metadata."""
    names = (path.name for folder in reversed(sys.path) for path in Path(folder).glob("*-info"))
    return dict(sorted({found[1]: found[2] for found in map(_GPU_PACKAGES.fullmatch, names) if found}.items()))


def missing_for_triton() -> str | None:
    """Triton builds its launchers at run time. This looks where `triton.runtime.build` and its compiler do."""
    if not find_spec("triton"):
        return "Triton is not installed"
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return f"Triton needs a C compiler, and {' or '.join(compilers)} was not found"
    include = sysconfig.get_path("include", sysconfig.get_default_scheme().replace("posix_local", "posix_prefix"))
    added = (folder for name in ("CPATH", "C_INCLUDE_PATH") for folder in os.environ.get(name, "").split(os.pathsep))
    if not any(Path(folder, "Python.h").is_file() for folder in (include, *filter(None, added))):
        return f"Triton needs Python.h (on Debian, from python3-dev), which is not in {include}"
    return None


def missing_card() -> str | None:
    if visible_gpus():
        return None
    listing = " ".join(_listing(shutil.which("nvidia-smi")).split())
    if listing.startswith("GPU-"):
        return f"no NVIDIA GPU is visible with CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']}"
    return "no NVIDIA GPU is visible" + f" (nvidia-smi: {listing})" * bool(listing)


def missing_library(library: str) -> str | None:
    """What plainly keeps `library` off every card, found without importing it."""
    if not find_spec(library):
        return "CuPy is not installed (add the extra cuda12 or cuda13)" if library == "cupy" else "PyTorch is missing"
    if library == "torch" and (version := gpu_packages().get("torch", "")).endswith("+cpu"):
        return f"PyTorch {version} is built without CUDA"
    return None


def _pass_file(library: str, card: Card) -> Path:
    """Named after all that the self-test's outcome depends on."""
    from platformdirs import user_cache_path

    search = [os.environ.get(name) for name in ("CUDA_PATH", "LD_LIBRARY_PATH")]
    tools = missing_for_triton() if library == "torch" else None
    key = hashlib.sha256(repr((card.uuid, card.name, card.driver, sys.prefix, gpu_packages(), search, tools)).encode())
    for source in sorted(path for path in _PACKAGE.rglob("[!.]*") if path.suffix in (".py", ".cu", ".cuh")):
        key.update(source.read_bytes())
    return user_cache_path("sparseloom") / "self-tests" / f"{library}-{key.hexdigest()[:24]}"


def _run_self_test(library: str, card: Card) -> str | None:
    """In a process of its own, so that a crash or a broken CUDA context ends there, and this one imports nothing."""
    command = [sys.executable, "-P", "-c", _START_SELF_TEST, library, str(_PACKAGE.parent), *map(str, sys.path)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": card.label}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", timeout=SELF_TEST_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return f"it did not end within {SELF_TEST_SECONDS} s"
    if outcome := re.search(r"^self-test (?:passed|failed: (.+))$", done.stdout, re.MULTILINE):
        return outcome[1]
    ending = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit status {done.returncode}"
    return ": ".join([f"it crashed ({ending})", *done.stderr.strip().splitlines()[-1:]])


def self_test(library: str, card: Card, again: bool = False) -> str | None:
    """Why `library` cannot be trusted on `card`, if it cannot. A pass is remembered, and tested `again` on request."""
    if missing := missing_library(library):
        return missing
    _find_room_for_compilers()
    passed = _pass_file(library, card)
    with suppress(OSError):
        if not again and passed.exists():
            return None
    if not again:
        _log.info("Testing the %s for %s, before its first use with these versions", card.name, LIBRARIES[library])
    failure = _run_self_test(library, card)
    with suppress(OSError):  # without a cache, the next process tests again
        if failure:
            passed.unlink(missing_ok=True)
        else:
            write_bytes(passed, f"{card.name}, driver {card.driver}\n".encode())
    return failure and f"the {card.name} failed the self-test for {LIBRARIES[library]}: {failure}"


def _find_room_for_compilers() -> None:
    """CuPy and Triton stop if they cannot cache under the home folder, as in a container."""
    unset = [name for name in ("CUPY_CACHE_DIR", "TRITON_HOME") if name not in os.environ]
    if unset and not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111, as there may be no home at all
        atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="sparseloom-"), ignore_errors=True)
        os.environ.update(dict.fromkeys(unset, folder))


def obstacle(library: str, card: Card) -> str | None:
    """`self_test`, once a process."""
    if (library, card.uuid) not in verdicts:
        verdicts[library, card.uuid] = self_test(library, card)
    return verdicts[library, card.uuid]


def warn_once(message: str) -> None:
    if message not in warned:
        warned.add(message)
        _log.warning(message)


def give_up_gpu(requested: str, library: str, cause: str) -> None:
    """`cuda` stops. `auto` says why it takes the CPU, unless there is no card to miss."""
    if requested == "cuda":
        raise InputError(f"device is cuda, but {cause}")
    if visible_gpus():
        warn_once(f"Using the CPU for {LIBRARIES[library]}, since {cause}")


def choose_device(requested: str, library: str = "cupy") -> str:
    """Resolve `auto`, `cpu` or `cuda` for work in `library`, which is `cupy` or `torch`."""
    if requested not in DEVICES:
        raise InputError(f"device must be one of {', '.join(DEVICES)}, not {requested!r}")
    if requested == "cpu":
        return "cpu"
    if cause := missing_card() or obstacle(library, visible_gpus()[0]):
        give_up_gpu(requested, library, cause)
    return "cpu" if cause else "cuda"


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
