"""What CuPy sends to a card: kernels, library calls, memsets and copies. They are counted on the emulated one."""

import statistics
import subprocess
import sys

import numpy as np
from support import cupy_on_cpu

from benchmarks.common import patch_problem
from sparseloom import sparse_encode
from sparseloom.core.devices import to_device
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.defaults import RELAXATION
from sparseloom.dictionary.mod import Schedule, passes

PASSES = 6


def count(function):
    with cupy_on_cpu.recording() as sent:
        function()
    return sent.launches


def show(work, shards, atoms, schedule):
    states = passes(lambda number: shards, to_device(atoms, "cuda"), schedule)
    counts = [count(lambda: next(states)) for _ in range(PASSES)]
    print(f"{work:<56} median {statistics.median(counts):.0f}, most {max(counts)}", flush=True)


def count_all():
    patches, start = to_device(patch_problem()[0], "cuda"), dct_atoms(256, 8)
    stack = patches.reshape(20, -1, 64)
    print(f"{'sparse_encode':<56} {count(lambda: sparse_encode(patches[:500], start, sparsity=10))}")
    with cupy_on_cpu.recording(run=False):  # every atom then looks dead, so renewal costs its most
        show("a MOD pass over 100,000 patches", [patches[None]], start[None], Schedule(10, 100))
        show(
            "a refining pass over 20 shards that fit the card",
            [patches[None]],
            start[None],
            Schedule(10, 100, RELAXATION),
        )
        show("a pass of 20 shards' own dictionaries", [stack], np.stack([start[:128]] * 20), Schedule(5, 100))
        show("a pass over 20 shards streamed from disk", [each[None] for each in stack], start[None], Schedule(10, 100))


def main():
    """In a process of its own, as this one may have the real CuPy loaded."""
    subprocess.run([sys.executable, "-m", "benchmarks.launches"], env=cupy_on_cpu.environment(), check=True)


if __name__ == "__main__":
    count_all()
