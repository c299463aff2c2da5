import os
from contextlib import nullcontext

import numpy as np
import pytest
from support import cupy_on_cpu

from sparseloom.core.devices import visible_gpus

HAS_GPU = bool(visible_gpus())
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"
for name in ("MLFLOW_TRACKING_URI", "SPARSELOOM_MIRROR"):
    os.environ.pop(name, None)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory, worker_id):
    """Passed self-tests are remembered here, and not in the user's cache."""
    base = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((base if worker_id == "master" else base.parent) / "cache")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("no GPU")
    if item.get_closest_marker("emulated") and HAS_GPU:
        pytest.skip("the real card is used")


@pytest.fixture(autouse=True)
def emulating(request):
    """Only marked tests see the emulated card. It is slow, so a test may ask this to choose its sizes."""
    on = not HAS_GPU and any(map(request.node.get_closest_marker, ("cupy", "emulated")))
    with cupy_on_cpu.switched_on() if on else nullcontext():
        yield on


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cupy)])
def device(request):
    """For work in NumPy or CuPy."""
    return request.param
