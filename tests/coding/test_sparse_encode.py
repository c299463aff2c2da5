import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp
from support.samples import unit_atoms

from sparseloom import sparse_encode

SHAPES = [(30, 60, 6), (64, 256, 10), (30, 60, 30), (64, 256, 32), (192, 512, 32), (256, 1024, 32), (5, 3, 2)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("length", "n_atoms", "sparsity"), SHAPES)
def test_agrees_with_scikit_learn(encode, random, length, n_atoms, sparsity, dtype):
    atoms, signals = unit_atoms(random, n_atoms, length), random.standard_normal((9, length))
    sparsity = min(sparsity, length - 4) if length > 5 else sparsity  # the last picks of a full basis are ties
    codes = encode(signals.astype(dtype), atoms, sparsity=sparsity)
    assert codes.dtype == dtype
    expected = orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=sparsity).T
    np.testing.assert_allclose(codes, expected, atol=1e-3 if dtype == np.float32 else 1e-10)


def test_a_bound_agrees_with_scikit_learn(encode, random):
    atoms, signals = unit_atoms(random, 256, 64), random.standard_normal((12, 64)) * np.linspace(0.4, 9, 12)[:, None]
    expected = orthogonal_mp(atoms.T, signals.T, tol=2.0**2).T
    np.testing.assert_allclose(encode(signals, atoms, max_residual=2.0), expected, atol=1e-9)


@pytest.mark.parametrize("bound", [1.0, 1e-2, 1e-4])
def test_a_bound_is_met_however_many_atoms_it_takes(encode, random, bound):
    atoms, signals = unit_atoms(random, 256, 64), random.standard_normal((10, 64)).astype(np.float32)
    codes = encode(signals, atoms, max_residual=bound)
    assert (np.linalg.norm(signals - codes @ atoms, axis=1) <= bound + 2e-6).all()
    assert (codes != 0).sum(axis=1).max() > 20


def test_the_first_limit_reached_stops(encode):
    signals = np.array([[4, 3, 2, 1], [4, 0.1, 0.1, 0.1]])
    assert encode(signals, np.eye(4), sparsity=2, max_residual=0.5).tolist() == [[4, 3, 0, 0], [4, 0, 0, 0]]


def test_the_bound_is_a_norm_not_its_square(encode):
    assert encode(np.array([[3, 0.4, 0, 0]]), np.eye(4), max_residual=0.25).tolist() == [[3, 0.4, 0, 0]]


def test_a_signal_within_the_bound_gets_no_atom(encode):
    assert not encode(np.array([[0.1, 0, 0, 0]]), np.eye(4), max_residual=1).any()


def test_a_bound_out_of_reach_is_reported(encode):
    with pytest.warns(RuntimeWarning, match="1 signals stay above"):
        encode(np.array([[1.0, 1, 1, 1], [1, 1, 0, 0]]), np.eye(4)[:2], max_residual=0.1)


@pytest.mark.parametrize("scale", [1e-6, 1e6, 1e-25, 1e25])
def test_scaling_keeps_the_support(encode, random, scale):
    atoms, signals = unit_atoms(random, 60, 30), random.standard_normal((10, 30)).astype(np.float32)
    scaled = encode(signals * np.float32(scale), atoms, sparsity=6)
    np.testing.assert_allclose(scaled / scale, encode(signals, atoms, sparsity=6), rtol=1e-3)


def test_odd_atoms_give_the_normalised_problem(encode, random):
    atoms, signals = unit_atoms(random, 29, 30), random.standard_normal((8, 30))
    signals[0], lengths = 0, random.uniform(0.01, 100, (29, 1))
    odd = np.concatenate([atoms * lengths, atoms * lengths, np.zeros((2, 30))])
    codes = encode(signals, odd, sparsity=6)
    assert not codes[0].any() and not codes[:, 58:].any()
    expected = orthogonal_mp(atoms.T, signals[1:].T, n_nonzero_coefs=6).T / lengths.T
    np.testing.assert_allclose(codes[1:, :29] + codes[1:, 29:58], expected, atol=1e-9)


def test_an_exact_mixture_gets_no_extra_atom(encode, random):
    atoms = unit_atoms(random, 256, 64)
    assert np.flatnonzero(encode((2 * atoms[[7]] - atoms[[99]]), atoms, sparsity=10)).tolist() == [7, 99]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_atoms", "share"), [(60, 0.6), (150, 0.4), (150, 0.95)])
def test_a_mask_gives_the_problem_on_the_known_entries(encode, random, dtype, n_atoms, share):
    atoms, signals = unit_atoms(random, n_atoms, 30), random.standard_normal((8, 30))
    mask = random.random((8, 30)) < share
    mask[0] = False
    codes = encode(np.where(mask, signals, np.nan).astype(dtype), atoms, sparsity=6, mask=mask)
    assert not codes[0].any()
    for code, signal, known in zip(codes[1:], signals[1:], mask[1:]):
        lengths = np.linalg.norm(atoms[:, known], axis=1)
        expected = orthogonal_mp(atoms[:, known].T / lengths, signal[known], n_nonzero_coefs=6) / lengths
        np.testing.assert_allclose(code, expected, atol=1e-3)


def test_a_mask_limits_the_atoms_to_the_known_entries(encode, random):
    atoms, signals = unit_atoms(random, 90, 30), random.standard_normal((40, 30), np.float32)
    mask = random.random((40, 30)) < np.linspace(0.3, 1, 40)[:, None]
    codes = encode(signals, atoms, sparsity=30, mask=mask)
    assert ((codes != 0).sum(axis=1) <= mask.sum(axis=1)).all()
    np.testing.assert_allclose((codes @ atoms)[mask], signals[mask], atol=1e-4)


def test_atoms_that_lie_almost_wholly_on_an_unknown_entry_stay_accurate(encode, random):
    atoms, signals, known = unit_atoms(random, 60, 30), random.standard_normal((8, 30), np.float32), np.arange(30) > 0
    atoms[:, 0] = 1000
    expected = encode(signals[:, known], atoms[:, known], sparsity=6)
    np.testing.assert_allclose(encode(signals, atoms, sparsity=6, mask=known), expected, atol=1e-3)


def test_layout_and_mixed_precision_do_not_matter(encode, random):
    atoms, signals = unit_atoms(random, 60, 30, np.float32), random.standard_normal((8, 30))
    strided, before = np.asfortranarray(signals.repeat(2, axis=1))[:, ::2], signals.copy()
    expected = encode(signals, atoms.astype(np.float64), sparsity=6)
    np.testing.assert_allclose(encode(strided, np.asfortranarray(atoms), sparsity=6), expected, atol=1e-12)
    assert (strided == before).all() and (signals == before).all()


def test_chunks_and_threads_do_not_matter(random, monkeypatch):
    atoms, signals = unit_atoms(random, 60, 30), random.standard_normal((20_000, 30))
    whole = sparse_encode(signals, atoms, max_residual=3.0)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (whole[8000:8400] != sparse_encode(signals[8000:8400], atoms, max_residual=3.0)).nnz == 0
    assert sparse_encode(signals[:0], atoms, sparsity=3).shape == (0, 60)


@pytest.mark.parametrize(
    ("signals", "options", "message"),
    [
        (np.ones((1, 4)), {"sparsity": 5}, "sparsity must be .* 4 atoms"),
        (np.ones((1, 4)), {}, "give sparsity"),
        (np.ones((1, 4)), {"max_residual": -1}, "max_residual"),
        (np.ones((1, 3)), {"sparsity": 1}, "one length"),
        (np.ones(4), {"sparsity": 1}, "2-D"),
        (np.ones((1, 4), complex), {"sparsity": 1}, "real numbers"),
        (np.array([[1, 1, 1, 1], [1, np.nan, 0, 0]]), {"sparsity": 1}, "signal 1 contains NaN"),
        (np.ones((2, 4)), {"sparsity": 1, "mask": np.ones((3, 4))}, "mask has shape"),
    ],
)
def test_bad_input_is_named(signals, options, message):
    with pytest.raises(ValueError, match=message):
        sparse_encode(signals, np.eye(4), **options)


@pytest.mark.parametrize(
    ("signals", "atoms", "advice"),
    [((8, 100), (8, 20), "signals.T and atoms.T"), ((100, 8), (8, 20), "atoms.T"), ((8, 100), (20, 8), "signals.T")],
)
def test_columns_as_in_spams_are_to_be_transposed(signals, atoms, advice):
    with pytest.raises(ValueError, match=f"transpose, and pass {advice}$"):
        sparse_encode(np.ones(signals), np.ones(atoms), penalty=1)
