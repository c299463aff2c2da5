"""Held-out error against time, for 256 atoms at sparsity 10."""

import warnings

import dictlearn
import spams
from matplotlib.figure import Figure
from sklearn.decomposition import MiniBatchDictionaryLearning

from benchmarks.common import OUTPUT, compare, held_out_error, patch_problem, timed
from sparseloom import DictionaryLearner
from sparseloom.core.threads import thread_count
from sparseloom.dictionary.dct import dct_atoms


def ours(patches, **options):
    return DictionaryLearner(device="cpu", random_state=0, **options).fit(patches).components_


def learners(patches):
    """For each program, the amounts of work to try and a function of that amount."""
    start = dct_atoms(256, 8)
    online = {"K": 256, "mode": 3, "lambda1": 10, "numThreads": thread_count(), "verbose": False}
    mini_batch = {"alpha": 0.1, "max_iter": 1, "random_state": 0, "n_jobs": thread_count()}
    return {
        "sparseloom": ([1, 3, 6, None, 40], lambda passes: ours(patches, passes=passes)),
        "sparseloom, standard method": ([10, 100], lambda passes: ours(patches, n_shards=1, init=start, passes=passes)),
        "SPAMS": ([150, 1000, 4000], lambda batches: spams.trainDL(patches.T, iter=batches, **online).T),
        "scikit-learn": (
            [10_000, 100_000],
            lambda count: MiniBatchDictionaryLearning(256, **mini_batch).fit(patches[:count]).components_,
        ),
        "dictlearn": (
            [1, 4],
            lambda passes: (
                dictlearn.DictionaryLearning(256, n_nonzero_coefs=10, max_iter=passes, random_state=0)
                .fit(patches)
                .components_
            ),
        ),
    }


def main():
    warnings.simplefilter("ignore")
    patches, figure, results = patch_problem()[0], Figure((7, 4), layout="constrained"), {}
    axes = figure.subplots()
    ours(patches[:30_000], passes=1)
    for name, (amounts, learn) in learners(patches).items():
        for amount in amounts:
            atoms, seconds = timed(lambda: learn(amount), 1, warm=False)  # noqa: B023
            results[name, amount] = seconds, held_out_error(atoms)
            print(
                f"{name:<30} {amount or 'default':>8} {seconds:8.2f} s {results[name, amount][1]:8.2f} dB", flush=True
            )
        axes.plot(*zip(*(results[name, amount] for amount in amounts)), "o-", label=name)
    (mine, my_error), (peer, peer_error) = results["sparseloom", None], results["SPAMS", 4000]
    compare("default fit", mine, "SPAMS, 4,000 batches", peer, f"{my_error:.2f} dB against {peer_error:.2f}")
    axes.set(xscale="log", xlabel=f"seconds on {thread_count()} threads", ylabel="held-out error (dB)")
    axes.grid(alpha=0.3)
    axes.legend()
    OUTPUT.mkdir(parents=True, exist_ok=True)
    figure.savefig(OUTPUT / "learning.png", dpi=110)
    print(f"Plot: {OUTPUT / 'learning.png'}")
