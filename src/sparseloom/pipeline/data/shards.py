"""The shards of patches on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sparseloom.core.devices import Array, array_module, free_gpu_bytes, to_device
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.mod import Schedule
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.locations import shard_path

CPU_RESIDENT_BYTES = 2**28  # up to this much is read once, not at every pass
GPU_WORKSPACE_BYTES = 2**30  # left free for coding


def local_path(folder: Path, number: int) -> Path:
    """Of a shard's own dictionary."""
    return folder / f"atoms-{number:05d}.safetensors"


def shard_range(part: str) -> range:
    """From a part's name, which ends in `first-stop`."""
    return range(*map(int, part.split("-")[-2:]))


class Shards:
    def __init__(self, job: Job, device: str) -> None:
        self._folder, self.device = job.input("patches"), device
        self.facts = read_record(self._folder)["shards"]
        self.count, self.channels = self.facts["count"], self.facts["channels"]

    def load(self, numbers: Sequence[int]) -> Array:
        """(shards, patches, length). The host holds one at a time."""
        stack = None
        for row, number in enumerate(numbers):
            shard = to_device(np.load(shard_path(self._folder, number)), self.device)
            stack = array_module(shard).empty((len(numbers), *shard.shape), shard.dtype) if stack is None else stack
            stack[row] = shard
        return stack

    def stream(self, numbers: range) -> Iterator[Array]:
        return (self.load([number]) for number in numbers)

    def start(self, n_atoms: int) -> Array:
        return to_device(dct_atoms(n_atoms, self.facts["patch_size"], self.channels), self.device)

    def schedule(self, sparsity: int, passes: int, relaxation: float = 1.0) -> Schedule:
        """For passes over all shards."""
        energy = to_device(np.array([self.facts["energy"]]), self.device)
        return Schedule(sparsity, passes, relaxation, self.facts["noise_bound"], energy)

    def resident(self) -> list[Array] | None:
        """All shards, if they fit in memory. A GPU gets them as one, which it codes in a few launches."""
        room = CPU_RESIDENT_BYTES if self.device == "cpu" else 0.9 * free_gpu_bytes() - GPU_WORKSPACE_BYTES
        if self.count * shard_path(self._folder, 0).stat().st_size > room:
            return None
        if self.device == "cpu":
            return list(self.stream(range(self.count)))
        stack = self.load(range(self.count))
        return [stack.reshape(1, -1, stack.shape[2])]
