"""Learning under a penalty, without negative codes, and by K-SVD."""

import numpy as np
import pytest
from sklearn.decomposition import DictionaryLearning
from sklearn.model_selection import GridSearchCV
from support.samples import unit_atoms

from sparseloom import Dictionary, DictionaryLearner, sparse_encode
from sparseloom.coding.coder import Objective
from sparseloom.core.devices import to_device, to_host
from sparseloom.dictionary.loop import Schedule, learn
from sparseloom.pipeline.stages.recover_atoms import planted_problem, recovery_percent


def plain_ksvd(signals, atoms, codes, penalty=0.0, nonnegative=False):
    """Algorithm 5 of Rubinstein, Zibulevsky and Elad, with the coefficients shrunk as the objective asks."""
    atoms = atoms.copy()
    for k in range(len(atoms)):
        users = np.flatnonzero(codes[:, k])
        left = signals[users] - codes[users] @ atoms + np.outer(codes[users, k], atoms[k])
        atoms[k] = codes[users, k] @ left / np.linalg.norm(codes[users, k] @ left)
        best = left @ atoms[k]
        codes[users, k] = np.maximum(best - penalty, 0) + (0 if nonnegative else np.minimum(best + penalty, 0))
    return atoms


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{"sparsity": 3}, {"sparsity": 3, "nonnegative": True}, {"penalty": 1.0}], ids=str)
def test_a_ksvd_pass_is_the_published_one(random, device, emulating, options, dtype):
    count = 60 if emulating else 9000  # on a CPU, in two chunks
    atoms, signals = unit_atoms(random, 20, 70).reshape(2, 10, 70), random.standard_normal((2, count, 70))
    placed = (to_device(each.astype(dtype), device) for each in (signals, atoms))
    learned = to_host(learn(*placed, Schedule(Objective(**options), 1, "ksvd")).atoms)
    shrinking = {name: value for name, value in options.items() if name != "sparsity"}
    for ours, own, start in zip(learned, signals, atoms):
        expected = plain_ksvd(own, start, sparse_encode(own, start, **options).toarray(), **shrinking)
        np.testing.assert_allclose(ours, expected, atol=1e-3 if dtype == np.float32 else 1e-5)


@pytest.mark.parametrize("options", [{"update": "ksvd"}, {"penalty": 0.2}, {"penalty": 0.2, "update": "ksvd"}], ids=str)
def test_a_planted_dictionary_is_recovered(random, options):
    planted, signals = planted_problem(random, 12_000)
    learner = DictionaryLearner(60, 6, random_state=0, device="cpu", **options).fit(signals)
    assert learner.n_shards_ == 20 and recovery_percent(planted, learner.components_) >= 96


@pytest.mark.parametrize("options", [{"sparsity": 3}, {"penalty": 0.1}], ids=str)
def test_non_negative_codes_find_atoms_with_their_signs_and_opposites(random, options):
    planted = unit_atoms(random, 30, 20)
    planted[25:] = -planted[:5]
    signals = np.einsum("ns,nsm->nm", random.uniform(0.3, 2, (8000, 3)), random.choice(planted, (8000, 3)))
    learner = DictionaryLearner(30, nonnegative=True, random_state=0, device="cpu", **options).fit(signals)
    assert ((planted @ learner.components_.T).max(axis=1) > 0.98).mean() >= 0.9
    assert learner.transform(signals).min() == 0


@pytest.mark.parametrize("update", ["mod", "ksvd"])
def test_a_penalty_ends_at_a_stationary_point_as_good_as_scikit_learns(random, update):
    signals, start = random.standard_normal((150, 6)) * [3, 2, 1, 1, 0.5, 0.5], unit_atoms(random, 8, 6)
    ours = DictionaryLearner(8, n_shards=1, penalty=0.5, update=update, passes=600, init=start).fit(signals)
    atoms, codes = ours.components_, ours.transform(signals)
    slopes = codes.T @ (signals - codes @ atoms)
    across = slopes - (slopes * atoms).sum(axis=1, keepdims=True) * atoms
    assert np.linalg.norm(across) < 1e-3 * np.linalg.norm(slopes)
    theirs = DictionaryLearning(8, alpha=0.5, max_iter=20, dict_init=atoms.copy(), code_init=codes).fit(signals)
    assert -ours.score(signals) == pytest.approx(theirs.error_[-1] / len(signals), rel=1e-5)


@pytest.mark.cupy
@pytest.mark.parametrize("options", [{"penalty": 0.5, "nonnegative": True}, {"sparsity": 2, "update": "ksvd"}], ids=str)
def test_both_devices_learn_the_same(random, options):
    signals, found = random.standard_normal((130, 6)), []
    for device in ("cpu", "cuda"):
        passes = {"local_passes": 1, "merge_passes": 1, "passes": 2, "merge_sparsity": 1}
        learner = DictionaryLearner(8, n_shards=2, device=device, random_state=0, **passes, **options)
        placed = to_device(signals, device)
        learner.fit(placed).partial_fit(placed[:20])
        found.append([*learner.components_.ravel(), learner.score(placed[:20]), learner.n_shards_])
    np.testing.assert_allclose(*found, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_a_penalty_is_in_the_signals_units(random, scale):
    signals = random.standard_normal((60, 9))
    plain, scaled = (
        DictionaryLearner(12, penalty=0.5 * each, passes=2, random_state=0).fit(signals * each) for each in (1, scale)
    )
    np.testing.assert_allclose(scaled.components_, plain.components_, atol=1e-6)
    scaled.partial_fit(signals[:9] * scale)
    np.testing.assert_allclose(scaled.components_, plain.partial_fit(signals[:9]).components_, atol=1e-6)


def test_a_grid_search_needs_no_labels(random):
    signals = planted_problem(random, 3000)[1]
    learner = DictionaryLearner(penalty=0.2, n_shards=1, passes=10, random_state=0)
    search = GridSearchCV(learner, {"n_atoms": [10, 60], "nonnegative": [True, False]}, cv=2).fit(signals)
    assert search.best_params_ == {"n_atoms": 60, "nonnegative": False}


def test_without_a_penalty_the_score_is_minus_half_the_squared_residual():
    learner = DictionaryLearner(2, 1, passes=1, init=np.eye(2)).fit(np.eye(2))
    assert learner.score([[3, 1], [2, 5]]) == pytest.approx(-(1 + 4) / 2 / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": -1}, "penalty must be"),
        ({"penalty": 99}, "every code zero"),
        ({"nonnegative": 1}, "nonnegative must be"),
        ({"update": "svd"}, "update must be one of mod, ksvd"),
        ({"init": np.ones((8, 12))}, "pass init.T"),
    ],
)
def test_bad_settings_are_named(random, options, message):
    with pytest.raises(ValueError, match=message):
        DictionaryLearner(12, 2, **options).fit(random.standard_normal((50, 8)))


def test_columns_as_in_spams_are_to_be_transposed(random):
    signals = random.standard_normal((100_000, 16))
    for learning in (DictionaryLearner().fit, DictionaryLearner().partial_fit):
        with pytest.raises(ValueError, match=r"16 signals of length 100000, too few for 256 atoms.*pass X\.T"):
            learning(signals.T)
    with pytest.warns(UserWarning, match=r"pass X\.T"):
        DictionaryLearner(8, 2, passes=1).fit(signals[:5000].T)
    learner = DictionaryLearner(64, 2, passes=1).fit(signals[:500])
    with pytest.raises(ValueError, match=r"pass X\.T"):
        learner.transform(signals.T)
    with pytest.raises(ValueError, match=r"pass atoms\.T"):
        Dictionary(learner.components_.T)  # as rows, these would be 16 patches of 8 × 8
