"""What CuPy sends to a card: kernels, library calls, memsets and copies. They are counted on the emulated one."""

import statistics
import subprocess
import sys

import numpy as np
from support import cupy_on_cpu

from benchmarks.common import patch_problem
from sparseloom import sparse_encode
from sparseloom.coding.coder import Objective
from sparseloom.core.devices import to_device
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.descent import Descent
from sparseloom.dictionary.loop import Schedule, passes
from sparseloom.dictionary.signals import Signals

PASSES = 6


def count(function):
    with cupy_on_cpu.recording() as sent:
        function()
    return sent.launches


def show(work, states):
    counts = [count(lambda: next(states)) for _ in range(PASSES)]
    print(f"{work:<56} median {statistics.median(counts):.0f}, most {max(counts)}", flush=True)


def count_all():
    patches, start = (to_device(each, "cuda") for each in (patch_problem()[0], dct_atoms(256, 8)))
    signals = Signals(patches, to_device(np.arange(len(patches)), "cuda"), pieces_at_once=len(patches))
    stack, local = patches.reshape(20, -1, 64), start[None, :128].repeat(20, axis=0)
    print(f"{'sparse_encode':<56} {count(lambda: sparse_encode(patches[:500], start, sparsity=10))}")
    with cupy_on_cpu.recording(run=False):  # every atom then looks dead, so renewal costs its most
        show(
            "a MOD pass over 100,000 patches", Descent.standard(signals, Objective(10), "mod", 100).updates(start[None])
        )
        show(
            "a refining update, from a part of them",
            Descent.refining(signals, 256, Objective(10), "mod", 12).updates(start[None]),
        )
        show(
            "a pass of 20 shards' own dictionaries", passes(lambda number: [stack], local, Schedule(Objective(5), 100))
        )


def main():
    """In a process of its own, as this one may have the real CuPy loaded."""
    subprocess.run([sys.executable, "-m", "benchmarks.launches"], env=cupy_on_cpu.environment(), check=True)


if __name__ == "__main__":
    count_all()
