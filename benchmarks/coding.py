"""OMP beside SPAMS, scikit-learn and, on a GPU, orthogonal-matching-pursuit-gpu."""

from functools import partial

import numpy as np
import spams
from sklearn.linear_model import orthogonal_mp_gram
from support.samples import unit_atoms

from benchmarks.common import HAS_GPU, compare, patch_problem, timed
from sparseloom import DictionaryLearner, sparse_encode
from sparseloom.threads import thread_count

SHAPES = [(30, 60, 6, 200_000), (64, 256, 32, 40_000), (192, 512, 32, 20_000), (256, 1024, 32, 20_000)]


def problems():
    patches = patch_problem()[0]
    yield "patches 64×256, s=10", patches, DictionaryLearner(random_state=0).fit(patches).components_, 10
    random = np.random.default_rng(0)
    for length, n_atoms, sparsity, count in SHAPES:
        signals, atoms = random.standard_normal((count, length)), unit_atoms(random, n_atoms, length)
        yield f"random {length}×{n_atoms}, s={sparsity}", signals, atoms, sparsity


def residual(signals, codes, atoms):
    return np.linalg.norm(signals - codes @ atoms) / np.linalg.norm(signals)


def on_cpu(name, signals, atoms, sparsity):
    codes, ours = timed(lambda: sparse_encode(signals, atoms, sparsity=sparsity), 5)
    # Without `eps`, SPAMS sometimes returns all zeros in float32.
    theirs, peer = timed(lambda: spams.omp(signals.T, atoms.T, L=sparsity, eps=1e-12, numThreads=thread_count()))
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
        codes, ours = timed(partial(sparse_encode, given, atoms, sparsity=sparsity, mask=known), 5)
        options = {"L": sparsity, "eps": 1e-12, "numThreads": thread_count()}
        theirs, peer = timed(partial(spams.ompMask, given.T, atoms.T, known.T, **options))
        errors = [np.linalg.norm((given - each @ atoms) * known) / np.linalg.norm(given) for each in (codes, theirs.T)]
        assert errors[0] < errors[1] < 0.5  # ompMask leaves larger residuals than omp does
        compare(f"{name}, {missing:.0%} unknown", ours, "SPAMS", peer, "residuals {:.3f}, {:.3f}".format(*errors))


def on_gpu(name, signals, atoms, sparsity):
    import cupy
    import torch
    from orthogonal_matching_pursuit_gpu import run_omp

    placed, tensors = (
        (cupy.asarray(signals), cupy.asarray(atoms)),
        (torch.tensor(atoms.T).cuda(), torch.tensor(signals).cuda()),
    )
    codes, ours = timed(lambda: sparse_encode(*placed, sparsity=sparsity), 10)
    theirs, peer = timed(lambda: run_omp(*tensors, sparsity, tol=None, normalize=False, fit_intercept=False), 10)
    errors = residual(signals, codes.get(), atoms), residual(signals, theirs.cpu().numpy(), atoms)
    assert abs(errors[0] / errors[1] - 1) < 0.01
    compare(f"{name}, GPU", ours, "omp-gpu", peer)


def against_scikit_learn(name, signals, atoms, sparsity):
    signals = signals[signals.any(axis=1)][:5000]
    codes, ours = timed(lambda: sparse_encode(signals, atoms, sparsity=sparsity))
    theirs, peer = timed(
        lambda: orthogonal_mp_gram(atoms @ atoms.T, atoms @ signals.T, n_nonzero_coefs=sparsity), 1, False
    )
    assert abs(residual(signals, codes, atoms) / residual(signals, theirs.T, atoms) - 1) < 0.01
    compare(f"{name}, n=5000", ours, "scikit-learn", peer)


def main():
    for number, (name, signals, atoms, sparsity) in enumerate(problems()):
        single = name, signals.astype(np.float32), atoms.astype(np.float32), sparsity
        on_cpu(*single)
        on_cpu(name, signals.astype(np.float64), atoms.astype(np.float64), sparsity)
        if number == 0:
            against_scikit_learn(*single)
            with_masks(*single)
        if HAS_GPU:
            on_gpu(*single)
