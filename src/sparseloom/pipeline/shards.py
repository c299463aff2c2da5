"""The shards of patches on disk."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sparseloom.backend import Array, to_device
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.mod import Schedule
from sparseloom.pipeline.job import Job
from sparseloom.pipeline.locations import shard_path
from sparseloom.pipeline.records import read_record

RESIDENT_BYTES = {"cpu": 2**28, "cuda": 2**31}  # up to this much is read once, not at every pass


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

    def load(self, numbers: Iterable[int]) -> Array:
        """(shards, patches, length)"""
        return to_device(np.stack([np.load(shard_path(self._folder, number)) for number in numbers]), self.device)

    def stream(self, numbers: range) -> Iterator[Array]:
        return (self.load([number]) for number in numbers)

    def start(self, n_atoms: int) -> Array:
        return to_device(dct_atoms(n_atoms, self.facts["patch_size"], self.channels), self.device)

    def schedule(self, *arguments: Any) -> Schedule:
        return replace(Schedule(*arguments), bound=self.facts["noise_bound"])

    def resident(self) -> list[Array] | None:
        """All shards, if they fit in memory. A GPU gets them as one, so that a pass is one launch."""
        if self.count * shard_path(self._folder, 0).stat().st_size > RESIDENT_BYTES[self.device]:
            return None
        if self.device == "cpu":
            return list(self.stream(range(self.count)))
        stack = self.load(range(self.count))
        return [stack.reshape(1, -1, stack.shape[2])]
