"""Codes with a penalty, held to their optimality conditions and to scikit-learn."""

import numpy as np
import pytest
from sklearn.decomposition import sparse_encode as reference_encode
from sklearn.linear_model import Lasso
from support.samples import camera, unit_atoms

from sparseloom import sparse_encode
from sparseloom.arrays.patches import all_patches
from sparseloom.dictionary.dct import dct_atoms

PRECISIONS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SIGNS = pytest.mark.parametrize("nonnegative", [False, True], ids=["signed", "nonnegative"])


def violation(signals, atoms, codes, penalty, nonnegative=False, known=True):
    """Of the conditions that make codes optimal, as a share of the signal's norm."""
    signals, atoms = np.where(known, signals, 0).astype(np.float64), atoms.astype(np.float64)
    correlations = ((signals - codes @ atoms) * known) @ atoms.T
    unused = np.maximum((correlations if nonnegative else abs(correlations)) - penalty, 0)
    worst = np.where(codes != 0, abs(correlations - penalty * np.sign(codes)), unused)
    assert not nonnegative or (codes >= 0).all()
    return (worst / (np.linalg.norm(atoms, axis=1) + 1e-30) / (np.linalg.norm(signals, axis=1)[:, None] + 1e-30)).max()


@PRECISIONS
@SIGNS
@pytest.mark.parametrize(("length", "n_atoms", "penalty"), [(30, 60, 0.5), (64, 256, 0.4), (70, 20, 0.1), (3, 5, 0.2)])
def test_agrees_with_scikit_learn(encode, random, length, n_atoms, penalty, nonnegative, dtype):
    atoms, signals = unit_atoms(random, n_atoms, length), random.standard_normal((4, length))
    codes = encode(signals.astype(dtype), atoms, penalty=penalty, nonnegative=nonnegative)
    oracle = Lasso(penalty / length, fit_intercept=False, positive=nonnegative, tol=1e-14, max_iter=10**6)
    assert codes.dtype == dtype
    np.testing.assert_allclose(codes, oracle.fit(atoms.T, signals.T).coef_, atol=1e-4 if dtype == np.float32 else 1e-8)


def test_the_penalty_is_the_alpha_of_scikit_learns_sparse_encode(encode, random):
    atoms, signals = unit_atoms(random, 60, 30), random.standard_normal((4, 30))
    expected = reference_encode(signals, atoms, alpha=0.7)
    codes = encode(signals, atoms, penalty=0.7)
    np.testing.assert_allclose(codes, expected, atol=1e-9)
    assert ((codes != 0) == (abs(expected) > 1e-12)).all()


def test_orthonormal_atoms_give_soft_thresholding(encode):
    signals = np.array([[3, -2, 0.5, 0], [0, 0, 0, 0]])
    assert encode(signals, np.eye(4), penalty=1).tolist() == [[2, -1, 0, 0], [0] * 4]
    assert encode(signals, np.eye(4), penalty=1, nonnegative=True)[0].tolist() == [2, 0, 0, 0]
    assert not encode(signals, np.eye(4), penalty=3).any() and not encode(signals, np.eye(4), penalty=1e300).any()


def hard_problem(name, random, count):
    few = unit_atoms(random, 24, 12)
    if name == "cosines":
        patches = all_patches(camera(24)[..., None] / 255, 4)
        return patches[random.choice(len(patches), count)], dct_atoms(64, 4)
    if name == "bumps":  # as in deconvolution: neighbours are nearly alike
        atoms = np.exp(-((np.arange(24) - np.linspace(0, 23, 70)[:, None]) ** 2) / 8)
        return random.random((count, 70)) ** 20 @ atoms + 0.02 * random.standard_normal((count, 24)), atoms
    if name == "ties":
        return random.integers(-2, 3, (count, 6)), random.integers(-1, 2, (80, 6))
    repeats = np.vstack([few, -few, few + 1e-4 * random.standard_normal(few.shape), 0 * few[:2]])
    return random.standard_normal((count, 12)), repeats if name == "repeats" else few * 10 ** random.uniform(
        -2, 2, (24, 1)
    )


@PRECISIONS
@SIGNS
@pytest.mark.parametrize("name", ["cosines", "bumps", "ties", "repeats", "lengths"])
def test_codes_are_optimal_however_hard_the_problem(encode, random, emulating, name, nonnegative, dtype):
    signals, atoms = (each.astype(dtype) for each in hard_problem(name, random, 2 if emulating else 300))
    for share in (1e-1, 1e-4) if emulating else (1e-1, 1e-2, 1e-3, 1e-4, 1e-6):
        penalty = share * np.median(np.linalg.norm(signals, axis=1))
        for known in (None, random.random(signals.shape) < 0.5):
            given = signals if known is None else np.where(known, signals, np.nan).astype(dtype)
            codes = encode(given, atoms, penalty=penalty, nonnegative=nonnegative, mask=known)
            rounding = np.finfo(dtype).eps * (1 + np.max(abs(codes) @ np.linalg.norm(atoms, axis=1)))
            found = violation(signals, atoms, codes, penalty, nonnegative, True if known is None else known)
            assert found < (30 if dtype == np.float32 else 3000) * rounding


@PRECISIONS
def test_a_mask_gives_the_lasso_on_the_known_entries(encode, random, dtype):
    atoms, signals = unit_atoms(random, 90, 30), random.standard_normal((5, 30))
    known = random.random(signals.shape) < np.linspace(0, 1, 5)[:, None]
    codes = encode(signals.astype(dtype), atoms, penalty=0.2, mask=known)
    assert not codes[0].any()
    for code, signal, own in zip(codes[1:], signals[1:], known[1:]):
        np.testing.assert_allclose(code, reference_encode(signal[None, own], atoms[:, own], alpha=0.2)[0], atol=1e-4)


def test_no_penalty_gives_least_squares(encode, random):
    atoms, signals = unit_atoms(random, 12, 30), random.standard_normal((3, 30), np.float32)
    np.testing.assert_allclose(encode(signals, atoms, penalty=0), np.linalg.lstsq(atoms.T, signals.T)[0].T, atol=1e-5)


@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e-170), ("f8", 1e170), ("f4", 1e-30), ("f4", 1e30), ("f4", 1e20)])
def test_signals_and_penalty_of_any_size(encode, random, dtype, scale):
    atoms, signals = unit_atoms(random, 40, 20), random.standard_normal((3, 20))
    codes = encode((signals * scale).astype(dtype), atoms, penalty=0.5 * scale)
    np.testing.assert_allclose(codes / scale, reference_encode(signals, atoms, alpha=0.5), atol=1e-4)


def test_a_signal_does_not_depend_on_its_neighbours(random):
    atoms, signals = unit_atoms(random, 60, 30), random.standard_normal((9000, 30), np.float32)
    signals *= (10 ** random.uniform(-1, 3, (9000, 1))).astype(np.float32)  # some are too large for single precision
    whole = sparse_encode(signals, atoms, penalty=0.5)
    assert (whole[8100:8300][::-1] != sparse_encode(signals[8100:8300][::-1], atoms, penalty=0.5)).nnz == 0
    assert whole.data.all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": -1}, "penalty must be"),
        ({"penalty": np.nan}, "penalty must be"),
        ({"penalty": 1, "sparsity": 2}, "leave out sparsity"),
        ({"penalty": 1, "max_residual": 2}, "leave out sparsity and max_residual"),
        ({"penalty": 1, "nonnegative": "no"}, "nonnegative must be True or False"),
        ({"nonnegative": True}, "give sparsity"),
        ({"penalty": 1}, "signal 1 contains NaN"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        sparse_encode([[1, 2], [1, np.nan]], np.eye(2), **options)
