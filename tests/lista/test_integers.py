import os
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
import torch
from support import integer_cases
from support.integer_cases import drawn, problems, solved
from support.plain_lista import plain_unroll

from sparseloom import denoise, inpaint
from sparseloom.arrays.metrics import psnr
from sparseloom.core.simd import integers
from sparseloom.core.simd.target import FEATURES
from sparseloom.lista.executors.cpu_integers import MOST_FILTERS

pytestmark = pytest.mark.skipif(not integers.AVAILABLE, reason="this processor restores in float32")

AVX2 = {"avx2", "fma", "f16c", "popcnt"}
INSTRUCTION_SETS = {
    "avx2": AVX2,
    "avx-vnni": AVX2 | {"avxvnni"},
    "avx-512": AVX2 | {"avx512f", "avx512bw", "avx512vl"},
    "avx-512-vnni": AVX2 | {"avx512f", "avx512bw", "avx512vl", "avx512vnni"},
}


def error_of(result, problem):
    *arrays, stride = problem
    expected = plain_unroll(*(None if each is None else torch.tensor(each).double() for each in arrays), stride).numpy()
    assert result.shape == expected.shape and expected.any()
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


def solved_with(features, folder):
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in sorted(features))}
    command = [sys.executable, "-P", integer_cases.__file__, folder / "out.npz"]
    subprocess.run(command, env=os.environ | target, check=True)
    return np.load(folder / "out.npz").values()


def test_integers_match_plain_convolutions():
    errors = [error_of(solved(*problem), problem) for problem in problems()]
    assert max(errors) < 0.035 and 1e-3 < np.median(errors) < 0.02  # rounding both factors to 8 bits gives 0.017


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_every_instruction_set_gives_the_same_bits(name, tmp_path):
    if not INSTRUCTION_SETS[name] <= FEATURES:
        pytest.skip("this processor lacks it")
    for result, problem in zip(solved_with(INSTRUCTION_SETS[name], tmp_path), problems(), strict=True):
        np.testing.assert_array_equal(result, solved(*problem))


def test_a_plain_processor_restores_in_float32(tmp_path):
    assert max(map(error_of, solved_with([], tmp_path), problems())) < 1e-5


def test_very_many_filters_stay_in_float32(random):
    bank = random.standard_normal((1, MOST_FILTERS + 1, 1, 4, 4), np.float32)
    problem = random.random((1, 1, 8, 8), np.float32), None, bank, bank, np.ones((1, 1, len(bank[0])), "f4"), 2
    assert error_of(solved(*problem), problem) < 1e-5


@pytest.mark.parametrize("seed", range(6))
def test_neither_threads_nor_a_tiles_place_change_a_bit(monkeypatch, random, seed):
    image, _, analysis, synthesis, thresholds, stride = drawn(seed)
    image = random.standard_normal((*image.shape[:2], 150 * stride, 110 * stride), np.float32)
    halo, (top, left) = len(analysis) * analysis.shape[-1], stride * random.integers(1, 30, 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    whole = solved(image, None, analysis, synthesis, thresholds, stride)
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    window, inner = np.s_[..., top:-top, left:-left], np.s_[..., halo:-halo, halo:-halo]
    tile = solved(image[window], None, analysis, synthesis, thresholds, stride)
    assert tile[inner].any() and (tile[inner] == whole[window][inner]).all()


@pytest.mark.parametrize("spoiled", [0, 2, 3], ids=["image", "analysis", "synthesis"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_rounding_hides_no_value_that_is_not_finite(spoiled, value):
    problem = drawn(0)
    problem[spoiled].flat[0] = value
    with np.errstate(invalid="ignore"):
        assert not np.isfinite(solved(problem[0], None, *problem[2:])).all()


@pytest.mark.parametrize("sigma", [5, 25, None], ids=["faint", "strong", "inpaint"])
def test_rounding_costs_the_shipped_models_under_a_hundredth_of_a_decibel(monkeypatch, random, sigma):
    clean = skimage.data.camera()[64:320, 128:384].astype("f4")
    noisy, known = random.normal(clean, sigma or 0), random.random(clean.shape) < 0.5

    def score():
        return psnr(clean, denoise(noisy, sigma, model="grey") if sigma else inpaint(noisy, known, model="inpaint"))

    rounded = score()
    monkeypatch.setattr(integers, "AVAILABLE", False)
    assert 0 < abs(score() - rounded) < 0.01
