"""Coding and learning under an ℓ₁ penalty, beside SPAMS and scikit-learn."""

import numpy as np
import spams
from sklearn.decomposition import sparse_encode as lars_encode
from support.samples import unit_atoms

from benchmarks.common import compare, patch_problem, race, timed
from sparseloom import DictionaryLearner, sparse_encode
from sparseloom.core.threads import thread_count

PENALTIES = (0.15, 0.05)
SHAPES = [(30, 60, 1.0, 100_000), (256, 1024, 2.0, 10_000)]  # length, atoms, penalty, signals


def objective(signals, codes, atoms, penalty, known=True):
    codes = codes.astype(np.float64)
    residuals = (signals - codes @ atoms.astype(np.float64)) * known
    return (0.5 * np.square(residuals).sum() + penalty * abs(codes).sum()) / len(signals)


def coding(name, signals, atoms, penalty, nonnegative=False, known=None):
    options = {"lambda1": penalty, "mode": 2, "pos": nonnegative, "numThreads": thread_count()}

    def peer():
        if known is None:
            return spams.lasso(signals.T, D=atoms.T, **options).T
        # lassoMask scales its penalty by the share of known entries, which is the same for all signals here.
        return spams.lassoMask(signals.T, atoms.T, known.T, **options | {"lambda1": penalty / known.mean()}).T

    (codes, ours), (theirs, seconds) = race(
        lambda: sparse_encode(signals, atoms, penalty=penalty, nonnegative=nonnegative, mask=known), peer
    )
    mine, other = (
        objective(signals, each, atoms, penalty, True if known is None else known) for each in (codes, theirs)
    )
    assert abs(mine / other - 1) < 1e-4
    note = f"{codes.nnz / len(signals):.1f} atoms a signal; objective {mine / other - 1:+.0e} of its own"
    compare(f"{name}, λ={penalty}, {signals.dtype}", ours, "SPAMS", seconds, note)


def against_scikit_learn(signals, atoms, penalty):
    codes, ours = timed(lambda: sparse_encode(signals, atoms, penalty=penalty))
    theirs, peer = timed(lambda: lars_encode(signals, atoms, alpha=penalty, n_jobs=thread_count()), 1, False)
    gap = objective(signals, codes, atoms, penalty) / objective(signals, theirs, atoms, penalty) - 1
    assert abs(gap) < 1e-4
    compare(f"{len(signals)} patches, λ={penalty}", ours, "scikit-learn", peer, f"objective {gap:+.0e} of its own")


def learning(penalty):
    patches, held_out = patch_problem()
    learner = DictionaryLearner(penalty=penalty, device="cpu", random_state=0)
    atoms, ours = timed(lambda: learner.fit(patches).components_, 1)
    options = {"K": 256, "mode": 2, "lambda1": penalty, "iter": 4000, "numThreads": thread_count(), "verbose": False}
    theirs, peer = timed(lambda: spams.trainDL(patches.T, **options).T, 1, False)
    found = []
    for each in (atoms, theirs):  # both are judged by SPAMS's codes
        assert np.linalg.norm(each, axis=1).max() < 1.001
        codes = spams.lasso(held_out.T, D=np.asfortranarray(each.T), lambda1=penalty, mode=2).T
        found.append(objective(held_out, codes, each, penalty))
    compare(f"learning, λ={penalty}", ours, "trainDL", peer, "held-out objectives {:.5f}, {:.5f}".format(*found))


def main():
    random, patches = np.random.default_rng(0), patch_problem()[0]
    learned = DictionaryLearner(random_state=0).fit(patches).components_
    problems = [("50,000 patches 64×256", patches[:50_000], learned, penalty) for penalty in PENALTIES]
    for length, n_atoms, penalty, count in SHAPES:
        signals, atoms = random.standard_normal((count, length)), unit_atoms(random, n_atoms, length)
        problems.append((f"{count:,} random {length}×{n_atoms}", signals, atoms, penalty))
    for name, signals, atoms, penalty in problems:
        for dtype in (np.float32, np.float64):
            coding(name, signals.astype(dtype), atoms.astype(dtype), penalty)
    coding("the patches, non-negative", patches[:50_000], learned, 0.05, nonnegative=True)
    known = random.permuted(np.tile(np.arange(64) < 32, (20_000, 1)), axis=1)
    coding("20,000, half unknown", patches[:20_000] * known, learned, 0.05, known=known)
    against_scikit_learn(patches[:5000].astype(np.float64), learned.astype(np.float64), 0.15)
    for penalty in PENALTIES:
        learning(penalty)
