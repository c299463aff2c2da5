import pickle

import numpy as np
import pytest

from sparseloom import DictionaryLearner
from sparseloom.pipeline.stages.recover_atoms import planted_problem, recovery_percent


@pytest.mark.parametrize("batch", [50, 40_000])
@pytest.mark.parametrize("options", [{}, {"update": "ksvd"}, {"penalty": 0.2}], ids=str)
def test_batches_of_any_size_recover_a_planted_dictionary(random, options, batch):
    (planted, signals), learner = planted_problem(random), DictionaryLearner(60, 6, random_state=0, **options)
    for start in range(0, len(signals), batch):
        learner.partial_fit(signals[start : start + batch])
    assert recovery_percent(planted, learner.components_) >= 90


def test_a_small_batch_does_not_undo_a_fit(random):
    signals = planted_problem(random, 6000)[1]
    learner = DictionaryLearner(60, 6, random_state=0).fit(signals)
    before = learner.components_.copy()
    learner = pickle.loads(pickle.dumps(learner)).partial_fit(random.standard_normal((30, 30)) / 3)
    assert 0 < abs(learner.components_ - before).max() < 0.01 and learner.components_.dtype == np.float32
    assert (learner.fit(signals).components_ == before).all()


def test_it_follows_signals_that_change(random):
    learner = DictionaryLearner(60, 6, random_state=0).partial_fit(planted_problem(random, 10_000)[1])
    planted, signals = planted_problem(random, 100_000)
    assert recovery_percent(planted, learner.partial_fit(signals).components_) >= 85


def test_a_first_batch_of_one_signal_or_of_zeros_does_no_harm(random):
    planted, signals = planted_problem(random)
    for first in (signals[:1], np.zeros((100, 30), np.float32)):
        learner = DictionaryLearner(60, 6, random_state=0).partial_fit(first).partial_fit(signals)
        assert recovery_percent(planted, learner.components_) >= 85


def test_the_size_cannot_change_on_the_way(random):
    learner = DictionaryLearner(8, 2).partial_fit(signals := random.standard_normal((20, 6)))
    with pytest.raises(ValueError, match="n_atoms is 9, but 8"):
        learner.set_params(n_atoms=9).partial_fit(signals)


def test_an_estimator_that_was_stored_before_it_had_these_settings_goes_on(random):
    signals = planted_problem(random, 3000)[1]
    learner = DictionaryLearner(60, 6, random_state=0).fit(signals)
    codes, atoms = learner.transform(signals), learner.components_
    for name in ("penalty", "nonnegative", "update", "_history"):
        delattr(learner, name)
    learner = pickle.loads(pickle.dumps(learner))
    assert (learner.transform(signals) == codes).all()
    assert np.median((learner.partial_fit(signals).components_ * atoms).sum(axis=1)) > 0.95


def test_a_penalty_that_leaves_nothing_to_learn_is_reported(random):
    with pytest.warns(UserWarning, match="every code zero so far"):
        DictionaryLearner(8, penalty=99).partial_fit(random.standard_normal((20, 6)))
