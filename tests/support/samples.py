from functools import cache
from pathlib import Path

import numpy as np
import pytest
import skimage.data

REPOSITORY = Path(__file__).parents[2]
SHARED_DATA = REPOSITORY.parent / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.exists(), reason="the public test images are not here")


@cache
def _photo(name):
    return getattr(skimage.data, name)()


def camera(side=96):
    return _photo("camera")[100 : 100 + side, 180 : 180 + side].copy()


def cat(side=96):
    return _photo("chelsea")[60 : 60 + side, 120 : 120 + side].copy()


def noisy(image, sigma=25, seed=0):
    return (image + sigma * np.random.default_rng(seed).standard_normal(image.shape)).astype(np.float32)


def unit_atoms(random, count, length, dtype=np.float64):
    atoms = random.standard_normal((count, length))
    return (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(dtype)
