"""Wide dictionaries in float64, where 16-bit integers rule atoms out."""

import numba
import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp
from support.samples import unit_atoms

from sparseloom import sparse_encode
from sparseloom.coding.omp import screening
from sparseloom.coding.omp.screening import pursue_screened
from sparseloom.core.simd.products import as_table
from sparseloom.core.simd.vectors import at


@numba.njit
def atoms_found(screen, gram, correlations, energy, chosen, values):
    return pursue_screened(screen, gram, at(correlations, 0), energy, 0.0, at(chosen, 0), at(values, 0))[0]


def coherent_atoms(random, count, length, decay):
    atoms = random.standard_normal((count, length)) * decay ** np.arange(length)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


@pytest.mark.parametrize("decay", [1.0, 0.95])
def test_ordinary_signals_need_no_plain_pursuit(random, decay):
    atoms = coherent_atoms(random, 513, 96, decay)
    gram, chosen, values = as_table(atoms @ atoms.T), np.zeros(41, np.int32), np.zeros(41)
    screen = screening.new_screen(screening.quantised(gram[None])[0], 41)
    for signal in coherent_atoms(random, 10, 96, decay) * 7:
        assert atoms_found(screen, gram, as_table(atoms @ signal), 49.0, chosen, values) == 41
        expected = orthogonal_mp(atoms.T, signal, n_nonzero_coefs=41)
        np.testing.assert_allclose(values, expected[chosen], atol=1e-9)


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
