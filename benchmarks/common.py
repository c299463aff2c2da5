import os
import subprocess
import sys
import time
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
from support.samples import unit_atoms

from sparseloom import DictionaryLearner, sparse_encode
from sparseloom.arrays.patches import patches_at, remove_means
from sparseloom.io.images import read_planes
from sparseloom.pipeline.data.datasets import fetch

OUTPUT = Path("results/benchmarks")
SHAPES = [(30, 60, 6, 200_000), (64, 256, 32, 40_000), (192, 512, 32, 20_000), (256, 1024, 32, 20_000)]
SPARSELOOM = [sys.executable, "-m", "sparseloom"]


def _settle(device):
    if device == "cuda":
        import_module("cupy").cuda.runtime.deviceSynchronize()


def timed(function, repeats=3, warm=True, device="cpu"):
    """The result, and the best time from the call until the device has finished."""
    if warm:
        function()
    times = []
    for _ in range(repeats):
        if device == "cpu":
            time.sleep(0.2)  # lets the last program's idle threads stop spinning
        _settle(device)
        started = time.perf_counter()
        result = function()
        _settle(device)
        times.append(time.perf_counter() - started)
    return result, min(times)


def race(*functions, rounds=7):
    """Each one's result and best time. They take turns, so that a busy spell of the machine falls on all."""
    turns = [[timed(function, 1, warm=not number) for function in functions] for number in range(rounds)]
    return [(runs[0][0], min(seconds for _, seconds in runs)) for runs in zip(*turns)]


def timed_command(*command, cwd=None):
    """Seconds, and the peak memory in MB of its largest process."""
    # A child starts with its parent's peak, so a small process in between does the measuring.
    meter = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=2); "
    meter += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-S", "-c", meter, *map(os.fspath, command)], cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - started, int(result.stdout) / 1024


def compare(work, ours, peer_name, peer, note=""):
    print(f"{work:<44} ours {ours:9.4g} s   {peer_name} {peer:9.4g} s   {peer / ours:6.1f}×   {note}", flush=True)


@cache
def pictures(name):
    return {file: next(read_planes(path)).astype(np.float32) for file, path in fetch(name).items()}


@cache
def patch_problem():
    """100,000 mean-free 8 × 8 patches of Train400, and 20,000 others held out."""
    random = np.random.default_rng(0)
    drawn = [
        patches_at(picture, 8, random.choice(173**2, 300, replace=False)) for picture in pictures("train400").values()
    ]
    patches = random.permutation(np.concatenate(drawn)) / 255
    remove_means(patches, 1)
    return patches[:100_000], patches[100_000:]


def coding_problems():
    patches = patch_problem()[0]
    yield "patches 64×256, s=10", patches, DictionaryLearner(random_state=0).fit(patches).components_, 10
    random = np.random.default_rng(0)
    for length, n_atoms, sparsity, count in SHAPES:
        signals, atoms = random.standard_normal((count, length)), unit_atoms(random, n_atoms, length)
        yield f"random {length}×{n_atoms}, s={sparsity}", signals, atoms, sparsity


def residual(signals, codes, atoms):
    return np.linalg.norm(signals - codes @ atoms) / np.linalg.norm(signals)


def held_out_error(atoms):
    held_out = patch_problem()[1]
    return 20 * np.log10(residual(held_out, sparse_encode(held_out, atoms, sparsity=10), atoms))


def with_noise(picture, sigma, seed=0):
    return picture + np.float32(sigma) * np.random.default_rng(seed).standard_normal(picture.shape, np.float32)
