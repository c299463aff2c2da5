"""OMP beside SPAMS and scikit-learn."""

from functools import partial

import numpy as np
import spams
from sklearn.linear_model import orthogonal_mp_gram

from benchmarks.common import coding_problems, compare, race, residual, timed
from sparseloom import sparse_encode
from sparseloom.core.threads import thread_count


def on_cpu(name, signals, atoms, sparsity):
    (codes, ours), (theirs, peer) = race(
        lambda: sparse_encode(signals, atoms, sparsity=sparsity),
        # Without `eps`, SPAMS sometimes returns all zeros in float32.
        lambda: spams.omp(signals.T, atoms.T, L=sparsity, eps=1e-12, numThreads=thread_count()),
    )
    errors = residual(signals, codes, atoms), residual(signals, theirs.T, atoms)
    assert 0.7 < errors[0] / errors[1] < 1.4  # SPAMS's forward selection picks slightly better atoms
    compare(
        f"{name}, {signals.dtype}, n={len(signals)}", ours, "SPAMS", peer, "residuals {:.3f}, {:.3f}".format(*errors)
    )


def with_masks(name, signals, atoms, sparsity):
    signals = signals[:20_000]
    for missing in (0.5, 0.1):
        known = np.random.default_rng(0).random(signals.shape) >= missing
        given = signals * known
        (codes, ours), (theirs, peer) = race(
            partial(sparse_encode, given, atoms, sparsity=sparsity, mask=known),
            partial(spams.ompMask, given.T, atoms.T, known.T, L=sparsity, eps=1e-12, numThreads=thread_count()),
        )
        errors = [np.linalg.norm((given - each @ atoms) * known) / np.linalg.norm(given) for each in (codes, theirs.T)]
        assert errors[0] < errors[1] < 0.5  # ompMask leaves larger residuals than omp does
        compare(f"{name}, {missing:.0%} unknown", ours, "SPAMS", peer, "residuals {:.3f}, {:.3f}".format(*errors))


def against_scikit_learn(name, signals, atoms, sparsity):
    signals = signals[signals.any(axis=1)][:5000]
    codes, ours = timed(lambda: sparse_encode(signals, atoms, sparsity=sparsity))
    theirs, peer = timed(
        lambda: orthogonal_mp_gram(atoms @ atoms.T, atoms @ signals.T, n_nonzero_coefs=sparsity), 1, False
    )
    assert abs(residual(signals, codes, atoms) / residual(signals, theirs.T, atoms) - 1) < 0.01
    compare(f"{name}, n=5000", ours, "scikit-learn", peer)


def main():
    for number, (name, signals, atoms, sparsity) in enumerate(coding_problems()):
        single = name, signals.astype(np.float32), atoms.astype(np.float32), sparsity
        on_cpu(*single)
        on_cpu(name, signals.astype(np.float64), atoms.astype(np.float64), sparsity)
        if number == 0:
            against_scikit_learn(*single)
            with_masks(*single)
