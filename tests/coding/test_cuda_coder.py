"""The GPU's coder against the CPU's, which other tests hold to scikit-learn."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from support import cupy_on_cpu
from support.samples import unit_atoms

from sparseloom.coding.coder import Objective
from sparseloom.coding.dispatch import coder_for
from sparseloom.core.devices import to_device, to_host


def everything(device, atoms, signals, objective, mask=None):
    coder, signals = coder_for(to_device(atoms, device)), to_device(signals, device)
    codes = coder.encode(signals, objective, None if mask is None else to_device(mask, device))
    survey = coder.survey(signals, codes, 5)
    results = *codes[2:], coder.decode(codes), *survey, *coder.moments(signals, codes, survey.energy)
    values, support, starts = map(to_host, coder.entries(codes))
    matrix = csr_matrix((values[: starts[-1]], support[: starts[-1]], starts))
    return [*map(to_host, results), matrix.toarray(), starts, matrix.indices * objective.plain_pursuit]


@pytest.mark.cupy
@pytest.mark.parametrize(
    ("n_atoms", "objective", "masked"),
    [
        pytest.param(60, Objective(6), False, id="one warp"),
        pytest.param(60, Objective(6), True, id="masked"),
        pytest.param(300, Objective(20), False, id="several warps"),
        pytest.param(60, Objective(bound=1.5), False, id="bounded"),
        pytest.param(60, Objective(penalty=0.1), False, id="lasso"),
        pytest.param(60, Objective(6, nonnegative=True), True, id="nonnegative"),
    ],
)
@pytest.mark.parametrize("architecture", [pytest.param(750, marks=pytest.mark.emulated), 900])
def test_a_stack_gives_what_the_cpu_does(monkeypatch, random, architecture, n_atoms, objective, masked):
    monkeypatch.setattr(cupy_on_cpu.card, "architecture", architecture)
    atoms = unit_atoms(random, 3 * n_atoms, 40, np.float32).reshape(3, n_atoms, 40)
    mask = (random.random((3, 7, 40)) < 0.7).astype(np.float32) if masked else None
    signals = random.standard_normal((3, 7, 40), np.float32) * (mask if masked else 1)
    signals[:, 2] *= 0.3
    ours, expected = (everything(device, atoms, signals, objective, mask) for device in ("cuda", "cpu"))
    for value, reference in zip(ours, expected, strict=True):
        np.testing.assert_allclose(value, reference, atol=1e-3)


def test_the_survey_finds_the_worst_signals_and_the_earliest_of_equals(random, device):
    signals = np.zeros((1, 3100, 4), np.float32)
    signals[0, :, 0], signals[0, :, 1] = 99, random.random(3100)
    signals[0, [3077, 1029, 5, 2053], 1:] = [[0, 0, 2], [0, 2, 0], [2, 0, 0], [3, 0, 0]]  # one thread watches them all
    coder, placed = coder_for(to_device(np.eye(4, dtype=np.float32)[None], device)), to_device(signals, device)
    codes = coder.encode(placed, Objective(1))
    worst = np.argsort(-to_host(codes.error[0]), kind="stable")[:8]
    assert worst[:4].tolist() == [2053, 5, 1029, 3077]
    assert (to_host(coder.survey(placed, codes, 8).misfits)[0, :, 1:] == signals[0, worst, 1:]).all()
