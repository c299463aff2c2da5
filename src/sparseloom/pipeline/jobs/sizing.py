"""Threads, memory, run time and job batching, from the size of a problem.

Times assume a slow core (10 GFLOP/s in our kernels), so that they are limits and not forecasts.
"""

import math
from typing import Any

PATCHES_PER_JOB = 500_000  # several seconds of work, against about one to start a job
FILE_BYTES_PER_JOB = 2**25  # a minute or two of restoring on a CPU
MAX_FILE_JOBS = 500
SLOW_CORE = 1e10
GPU_SPEEDUP = 50
ADAPTIVE_FLOPS = 1e6  # a pixel, for all of ksvd's passes
BASE_MB = {"cupy": 1000, "torch": 2000}
# A user's own module or function is given the time and memory of our largest shipped network.
UNKNOWN_NETWORK = {"steps": 30, "filters": 256, "filter_size": 8, "stride": 2, "channels": 3}


def needs(library: str | None, gpu: bool, threads: int, flops: float, data_bytes: float) -> dict[str, Any]:
    """`library` is what the job would use on a GPU, if anything."""
    gpu = gpu and library is not None
    speed = SLOW_CORE * (GPU_SPEEDUP if gpu else math.sqrt(threads))
    return {
        "library": library,
        "gpu": int(gpu),
        "threads": 1 if gpu else threads,
        "cpu_threads": threads,
        "mem_mb": BASE_MB.get(library or "", 1000) + 3000 * gpu + math.ceil(data_bytes / 2**20),
        "runtime": min(10 + math.ceil(flops / speed / 60), 24 * 60),
    }


def coding_flops(signals: float, n_atoms: int, length: int, sparsity: int) -> float:
    return signals * n_atoms * (2 * length + sparsity**2 + 6 * sparsity)


def network_flops(pixels: float, architecture: dict[str, Any]) -> float:
    taps = architecture["channels"] * architecture["filter_size"] ** 2
    return 4 * pixels / architecture["stride"] ** 2 * architecture["steps"] * architecture["filters"] * taps


def shard_batches(n_shards: int, shard_size: int, shards_per_job: int | None, gpu: bool) -> list[str]:
    """Ranges of shards, as `first-stop`. A GPU wants one tall stack, and a CPU at least two jobs."""
    jobs = max(math.ceil(n_shards * shard_size / (PATCHES_PER_JOB * (10 if gpu else 1))), 1 if gpu else 2)
    step = shards_per_job or math.ceil(n_shards / jobs)
    return [f"{first}-{min(first + step, n_shards)}" for first in range(0, n_shards, step)]


def file_batches(sizes: list[int], files_per_job: int | None, gpu: bool) -> list[range]:
    """Consecutive files, of about equal bytes unless their number is given."""
    weights = [1] * len(sizes) if files_per_job else sizes
    full = files_per_job or max(FILE_BYTES_PER_JOB * (GPU_SPEEDUP if gpu else 1), sum(sizes) / MAX_FILE_JOBS)
    batches, first, held = [], 0, 0
    for stop, weight in enumerate(weights, 1):
        held += weight
        if held >= full or stop == len(sizes):
            batches.append(range(first, stop))
            first, held = stop, 0
    return batches
