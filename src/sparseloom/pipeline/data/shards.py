"""The shards of patches on disk."""

from pathlib import Path

import numpy as np

from sparseloom.core.devices import Array, array_module, choose_device, free_gpu_bytes, to_device
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.signals import PIECE, Signals
from sparseloom.dictionary.start import principal_start, signal_start
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.locations import shard_path

CPU_RESIDENT_BYTES = 2**28  # up to this much is read once, not at every pass
GPU_WORKSPACE_BYTES = 2**30  # left free for coding
GPU_STREAMED_BYTES = 2**26  # read together


def local_path(folder: Path, number: int) -> Path:
    """Of a shard's own dictionary."""
    return folder / f"atoms-{number:05d}.safetensors"


def shard_range(part: str) -> range:
    """From a part's name, which ends in `first-stop`."""
    return range(*map(int, part.split("-")[-2:]))


class Shards:
    """One table of patches, shard after shard. A slice of it is read from disk to the device."""

    def __init__(self, job: Job) -> None:
        self._folder, self._init = job.input("patches"), job.settings["init"]
        self.device, self._facts = choose_device(job.execution["device"]), read_record(self._folder)["shards"]
        self.count, self.size, self.channels = (self._facts[name] for name in ("count", "size", "channels"))
        self.depth = self._facts["depth"]
        self._length = self._facts["patch_size"] ** 2 * self.depth * self.channels
        self._energy = to_device(np.array([self._facts["energy"]]), self.device)

    def __len__(self) -> int:
        return self.count * self.size

    def __getitem__(self, rows: slice) -> Array:
        """The host holds one shard at a time."""
        table = array_module(self._energy).empty((rows.stop - rows.start, self._length), np.float32)
        for first in range(rows.start - rows.start % self.size, rows.stop, self.size):
            start, stop = max(first, rows.start), min(first + self.size, rows.stop)
            shard = np.load(shard_path(self._folder, first // self.size), mmap_mode="r")
            table[start - rows.start : stop - rows.start] = to_device(shard[start - first : stop - first], self.device)
        return table

    def _signals(self, table: Array, gpu_pieces: int) -> Signals:
        at_once = 1 if self.device == "cpu" else max(gpu_pieces, 1)
        return Signals(table, None, at_once, self._facts["noise_bound"], self._energy)

    def streamed(self) -> Signals:
        return self._signals(self, GPU_STREAMED_BYTES // (4 * self._length * PIECE))

    def resident(self) -> Signals:
        """Read once if they fit in memory, and otherwise streamed."""
        room = CPU_RESIDENT_BYTES if self.device == "cpu" else 0.9 * free_gpu_bytes() - GPU_WORKSPACE_BYTES
        return (
            self._signals(self[0 : len(self)], len(self)) if 4 * self._length * len(self) <= room else self.streamed()
        )

    def start(self, n_atoms: int) -> Array:
        if self._init == "dct":
            return to_device(dct_atoms(n_atoms, self._facts["patch_size"], self.channels, self.depth), self.device)
        start = signal_start if self._init == "patches" else principal_start
        return to_device(start(self.streamed(), n_atoms), self.device)
