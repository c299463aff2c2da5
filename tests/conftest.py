import os

import numpy as np
import pytest

from sparseloom.backend import visible_gpus

HAS_GPU = bool(visible_gpus())
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"
for name in ("MLFLOW_TRACKING_URI", "SPARSELOOM_MIRROR"):
    os.environ.pop(name, None)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("no GPU")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
