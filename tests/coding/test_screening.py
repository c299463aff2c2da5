"""Large problems, where 16-bit integers rule atoms out."""

from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp
from support.samples import unit_atoms

from sparseloom import sparse_encode
from sparseloom.coding.omp import pursuit, screening


@pytest.fixture(autouse=True)
def always_screening(monkeypatch):
    monkeypatch.setattr(screening, "MIN_SAVING", 0)


def coherent_atoms(random, count, length, decay):
    atoms = random.standard_normal((count, length)) * decay ** np.arange(length)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("decay", [1.0, 0.98])
def test_ordinary_signals_need_no_plain_pursuit(random, monkeypatch, decay, dtype):
    monkeypatch.setattr(pursuit, "pursue", Mock(side_effect=AssertionError))
    atoms, signals = coherent_atoms(random, 513, 96, decay), 7 * coherent_atoms(random, 51, 96, decay)
    codes = sparse_encode(signals.astype(dtype), atoms, sparsity=41).toarray()
    expected = orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=41).T
    np.testing.assert_allclose(codes, expected, atol=1e-4 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("decay", [1.0, 0.9, 0.6])
def test_every_choice_is_the_plain_pursuits(random, monkeypatch, decay, dtype):
    """The signals are sums of atoms of very different weights, so that the rough unit must follow the residual."""
    atoms = coherent_atoms(random, 300, 40, decay)
    weights = random.standard_normal((3000, 30)) * random.uniform(0.3, 1, (3000, 1)) ** np.arange(30)
    signals = np.einsum("ns,nsl->nl", weights, random.choice(atoms, (3000, 30))).astype(dtype)
    screened = sparse_encode(signals, atoms, sparsity=12)
    monkeypatch.setattr(screening, "MIN_SAVING", np.inf)
    differing = abs(screened - sparse_encode(signals, atoms, sparsity=12)).max(axis=1).toarray() > 1e-3
    assert differing.mean() <= (0.02 if dtype == np.float32 else 0)


@pytest.mark.parametrize("scale", [1, 1e-100, 1e100])
@pytest.mark.parametrize("decay", [1.0, 0.9, 0.7])
def test_agrees_with_scikit_learn_however_coherent_the_atoms(random, decay, scale):
    atoms, signals = coherent_atoms(random, 600, 48, decay), coherent_atoms(random, 40, 48, decay)
    codes = sparse_encode(signals * scale, atoms, sparsity=20).toarray() / scale
    np.testing.assert_allclose(codes, orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=20).T, atol=1e-8)


def test_near_ties_are_settled_in_double_precision(random):
    atoms, signals = unit_atoms(random, 256, 64), random.standard_normal((40, 64))
    atoms = np.concatenate([atoms, atoms + 1e-8 * random.standard_normal(atoms.shape)])
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    expected = orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=15).T
    np.testing.assert_allclose(sparse_encode(signals, atoms, sparsity=15).toarray(), expected, atol=1e-10)


@pytest.mark.parametrize("bound", [5.0, 0.1, 1e-4])
def test_a_bound_agrees_with_scikit_learn(random, bound):
    atoms, signals = unit_atoms(random, 512, 64), random.standard_normal((10, 64))
    expected = orthogonal_mp(atoms.T, signals.T, tol=bound**2).T
    np.testing.assert_allclose(sparse_encode(signals, atoms, max_residual=bound).toarray(), expected, atol=1e-9)


def test_an_exact_mixture_gets_no_extra_atom(random):
    atoms = unit_atoms(random, 512, 64)
    assert sorted(sparse_encode(2 * atoms[[7]] - atoms[[499]], atoms, sparsity=10).indices) == [7, 499]
