import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.samples import unit_atoms

from sparseloom import DictionaryLearner, sparse_encode
from sparseloom.coding.coder import Objective
from sparseloom.core.devices import to_device, to_host
from sparseloom.dictionary import defaults
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.loop import Schedule, learn
from sparseloom.dictionary.moments import add_up, measure
from sparseloom.dictionary.split_merge import learn_locally
from sparseloom.pipeline.stages.recover_atoms import planted_problem, recovery_percent


@parametrize_with_checks(
    [
        DictionaryLearner(n_atoms=8, sparsity=2, passes=3),
        DictionaryLearner(passes=1),
        DictionaryLearner(n_atoms=8, penalty=0.01, nonnegative=True, update="ksvd", passes=3),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_one_pass_is_the_least_squares_update(random, device):
    atoms, signals = unit_atoms(random, 20, 12), random.standard_normal((500, 12))
    solved = np.linalg.lstsq(sparse_encode(signals, atoms, sparsity=3).toarray(), signals)[0]
    state = learn(to_device(signals[None], device), to_device(atoms[None], device), Schedule(Objective(3), 1))
    np.testing.assert_allclose(to_host(state.atoms[0]), solved / np.linalg.norm(solved, axis=1)[:, None], atol=1e-5)


def test_moments_add_up_over_shards(random, device):
    atoms = to_device(unit_atoms(random, 20, 12)[None], device)
    signals = to_device(random.standard_normal((1, 600, 12)), device)
    parts = add_up(measure([signals[:, start : start + 200]], atoms, Objective(3)) for start in (0, 200, 400))
    for summed, whole in zip(parts[:4], measure([signals], atoms, Objective(3))):
        np.testing.assert_allclose(to_host(summed), to_host(whole), atol=1e-9)


def test_local_atoms_are_scaled_by_the_norm_of_their_codes_whatever_the_batch(random, device):
    start, shards = unit_atoms(random, 20, 12), random.standard_normal((3, 200, 12)) * [[[1]], [[5]], [[9]]]
    together = to_host(learn_locally(to_device(shards, device), to_device(start, device), Schedule(Objective(3), 1))[0])
    for shard, scaled in zip(shards, together):
        expected = np.linalg.norm(sparse_encode(shard, start, sparsity=3).toarray())
        np.testing.assert_allclose(np.linalg.norm(scaled, axis=1), expected)
        alone = learn_locally(to_device(shard[None], device), to_device(start, device), Schedule(Objective(3), 1))[0]
        np.testing.assert_allclose(to_host(alone[0]), scaled, atol=1e-9)


@pytest.mark.parametrize("split", [False, True])
def test_a_planted_dictionary_is_recovered(random, device, split, emulating):
    if emulating:
        planted, n_shards = unit_atoms(random, 12, 30), 4 if split else 1
        signals = np.einsum("ns,nsm->nm", random.standard_normal((800, 2)), random.choice(planted, (800, 2)))
        learner = DictionaryLearner(12, 2, n_shards, passes=30, device=device)
    else:
        (planted, signals), n_shards = planted_problem(random, 12_000), 20 if split else 1
        learner = DictionaryLearner(60, 6, n_shards, device=device)
    signals, found = to_device(signals.astype(np.float32), device), []
    for seed in range(1 if emulating or split else 3):  # the standard method ends an atom or two short once in twenty
        found.append(recovery_percent(planted, learner.set_params(random_state=seed).fit(signals).components_))
    assert (learner.device_, learner.n_shards_) == (device, n_shards)
    assert np.mean(found) >= 97


def test_a_stuck_atom_is_freed(random):
    planted, signals = planted_problem(random, 6000)
    stuck = planted.copy()
    stuck[0], stuck[1] = planted[0] + planted[1], planted[2]
    assert recovery_percent(planted, DictionaryLearner(60, 6, 1, passes=30, init=stuck).fit(signals).components_) == 100


def test_the_seed_fixes_the_dictionary_whatever_the_threads(random, monkeypatch):
    signals, fitted = planted_problem(random, 20_000)[1], []
    for threads, seed in (("1", 0), ("3", 0), ("3", 1)):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fitted.append(DictionaryLearner(60, 6, passes=2, device="cpu", random_state=seed).fit(signals).components_)
    assert (fitted[0] == fitted[1]).all() and (fitted[0] != fitted[2]).any()


@pytest.mark.parametrize("scale", [0, 1e-25, 1e25])
def test_extreme_signals_give_unit_atoms(random, scale):
    signals = (random.standard_normal((400, 6)) * scale).astype(np.float32)
    atoms = DictionaryLearner(10, 2, passes=3).fit(signals).components_
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(("sparsity", "expected"), [(10, (5, 2)), (6, (3, 2)), (9, (3, 3)), (7, (7, 1)), (1, (1, 1))])
def test_sparsity_is_split_into_factors(sparsity, expected):
    assert defaults.split_sparsity(sparsity, None, None) == expected


def test_impossible_settings_are_refused(random):
    for options, message in (({"n_atoms": 4, "sparsity": 5}, "sparsity"), ({"local_sparsity": 3}, "must equal")):
        with pytest.raises(ValueError, match=message):
            DictionaryLearner(**options).fit(random.standard_normal((50, 8)))


def test_the_dct_spans_colour_patches():
    atoms = dct_atoms(192, 8, 3)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1, rtol=1e-6)
    assert np.linalg.matrix_rank(atoms) == 192 and np.ptp(atoms[0]) == 0
