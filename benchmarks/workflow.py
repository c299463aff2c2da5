"""The workflow's own costs: the smoke preset, a run with nothing to do, a large plan, and many patches."""

import tempfile
from pathlib import Path

from benchmarks.common import SPARSELOOM, timed_command
from sparseloom.core.files import read_json


def run(folder, *flags):
    return timed_command(*SPARSELOOM, "run", *flags, cwd=folder)[0]


def many_patches(shards):
    passes = "local_passes: 2, merge_passes: 2, refine_passes: 2"
    config = ["data={train: train400, test: {}}", "evaluate={methods: [split_merge]}"]
    with tempfile.TemporaryDirectory() as folder:
        seconds = run(
            folder, "--config", *config, f"dictionary={{n_shards: {shards}, n_patches: {shards * 10_000}, {passes}}}"
        )
        records = [
            read_json(path) for path in Path(folder).glob("results/*/*/*.json") if path.stem not in ("spec", "index")
        ]
    peak, work = max(each["peak_memory_mb"] for each in records), sum(each["job_seconds"] for each in records)
    print(
        f"{shards * 10_000:,} patches in {shards} shards: {seconds:.0f} s, {work:.0f} s in jobs, largest job {peak} MB",
        flush=True,
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        print(
            f"smoke preset: {run(folder, '--preset', 'smoke'):.1f} s; again: {run(folder, '--preset', 'smoke'):.1f} s"
        )
        large = [
            "data={train: train400}",
            "dictionary={n_shards: 1000, n_patches: 1e7}",
            f"sweep={{seed: {list(range(20))}}}",
        ]
        print(f"dry run, 1,000 shards × 20 variants: {run(folder, '--dry-run', '--config', *large):.1f} s", flush=True)
    for shards in (250, 500, 1000):
        many_patches(shards)
