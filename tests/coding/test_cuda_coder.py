"""The GPU's coder against the CPU's, which other tests hold to scikit-learn."""

import numpy as np
import pytest
from support import cupy_on_cpu
from support.samples import unit_atoms

from sparseloom.coding.dispatch import coder_for
from sparseloom.core.devices import to_device, to_host


def everything(device, atoms, signals, sparsity, bound=0.0, mask=None):
    coder, signals = coder_for(to_device(atoms, device)), to_device(signals, device)
    codes = coder.encode(signals, sparsity, bound, None if mask is None else to_device(mask, device))
    survey = coder.survey(signals, codes, 5)
    results = *codes[2:], coder.decode(codes), *survey, *coder.moments(signals, codes, survey.energy)
    values, support, starts = map(to_host, coder.entries(codes))
    return [*map(to_host, results), values[: starts[-1]], support[: starts[-1]], starts]


@pytest.mark.cupy
@pytest.mark.parametrize(
    ("n_atoms", "sparsity", "bound", "masked"),
    [(60, 6, 0, False), (60, 6, 0, True), (300, 20, 0, False), (60, None, 1.5, False)],
    ids=["one warp", "masked", "several warps", "bounded"],
)
@pytest.mark.parametrize("architecture", [pytest.param(750, marks=pytest.mark.emulated), 900])
def test_a_stack_gives_what_the_cpu_does(monkeypatch, random, architecture, n_atoms, sparsity, bound, masked):
    monkeypatch.setattr(cupy_on_cpu.card, "architecture", architecture)
    atoms = unit_atoms(random, 3 * n_atoms, 40, np.float32).reshape(3, n_atoms, 40)
    mask = (random.random((3, 7, 40)) < 0.7).astype(np.float32) if masked else None
    signals = random.standard_normal((3, 7, 40), np.float32) * (mask if masked else 1)
    signals[:, 2] *= 0.3
    ours, expected = (everything(device, atoms, signals, sparsity, bound, mask) for device in ("cuda", "cpu"))
    for value, reference in zip(ours, expected, strict=True):
        np.testing.assert_allclose(value, reference, atol=1e-3)


def test_the_survey_finds_the_worst_signals_and_the_earliest_of_equals(random, device):
    signals = np.zeros((1, 3100, 4), np.float32)
    signals[0, :, 0], signals[0, :, 1] = 99, random.random(3100)
    signals[0, [3077, 1029, 5, 2053], 1:] = [[0, 0, 2], [0, 2, 0], [2, 0, 0], [3, 0, 0]]  # one thread watches them all
    coder, placed = coder_for(to_device(np.eye(4, dtype=np.float32)[None], device)), to_device(signals, device)
    codes = coder.encode(placed, 1)
    worst = np.argsort(-to_host(codes.error[0]), kind="stable")[:8]
    assert worst[:4].tolist() == [2053, 5, 1029, 3077]
    assert (to_host(coder.survey(placed, codes, 8).misfits)[0, :, 1:] == signals[0, worst, 1:]).all()
