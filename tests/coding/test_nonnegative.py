"""The non-negative pursuit, against one made of SciPy's non-negative least squares."""

import numpy as np
import pytest
from scipy.optimize import nnls
from support.samples import unit_atoms


def plain_pursuit(signal, atoms, sparsity=np.inf, max_residual=0.0):
    code, lengths = np.zeros(len(atoms)), np.linalg.norm(atoms, axis=1)
    while np.count_nonzero(code) < sparsity and np.linalg.norm(residual := signal - code @ atoms) > max_residual:
        if (correlations := atoms @ residual / lengths).max() < 1e-10:
            break
        chosen = [*np.flatnonzero(code), correlations.argmax()]
        code[chosen] = nnls(atoms[chosen].T, signal)[0]
    return code


@pytest.mark.filterwarnings("ignore:.*stay above")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limit", [{"sparsity": 6}, {"max_residual": 2.0}], ids=str)
@pytest.mark.parametrize("lean", [0, 0.25], ids=["random", "alike"])  # among alike atoms, some are dropped again
@pytest.mark.parametrize("share", [1, 0.7])
def test_agrees_with_a_plain_pursuit(encode, random, emulating, share, lean, limit, dtype):
    atoms, signals = unit_atoms(random, 400, 24) + lean, random.standard_normal((3 if emulating else 30, 24)) + 8 * lean
    known = random.random(signals.shape) < share
    codes = encode(signals.astype(dtype), atoms, nonnegative=True, mask=known if share < 1 else None, **limit)
    expected = [plain_pursuit(signal[own], atoms[:, own], **limit) for signal, own in zip(signals, known)]
    np.testing.assert_allclose(codes, expected, atol=1e-3 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("limit", [{"sparsity": 20}, {"penalty": 0}], ids=str)
def test_with_no_real_limit_it_is_non_negative_least_squares(encode, random, limit):
    atoms, signals = random.random((20, 30)), random.random((4, 30))
    expected = [nnls(atoms.T, signal)[0] for signal in signals]
    np.testing.assert_allclose(encode(signals, atoms, nonnegative=True, **limit), expected, atol=1e-9)


def test_a_bound_that_only_negative_coefficients_could_meet_is_reported(encode):
    with pytest.warns(RuntimeWarning, match="1 signals stay above .* non-negative"):
        codes = encode(np.array([[2.0, -1], [2, 1]]), np.eye(2), max_residual=0.1, nonnegative=True)
    assert codes.tolist() == [[2, 0], [2, 1]]
