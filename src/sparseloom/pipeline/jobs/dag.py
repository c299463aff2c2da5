"""What the Snakemake rules ask about a job, given its wildcards `key` and perhaps `part`.

Inputs are `ancient`, because keys, not file times, say what is out of date.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from sparseloom.pipeline.jobs.audit import records_of
from sparseloom.pipeline.jobs.job import RECORD, SPEC, Job
from sparseloom.pipeline.locations import PACKAGE, RESULTS, workflow_root

GPU_JOBS_ONLY = ("gpu_model", "gpu_manufacturer")
GPU_JOBS_INSTEAD = {
    "gpu_partition": "slurm_partition",
    "gpu_account": "slurm_account",
    "gpu_qos": "qos",
    "gpu_constraint": "constraint",
}


def _snakemake_accepts(path: str) -> bool:
    """It takes braces for wildcards, and fails a job whose input is dated in the future."""
    return not {"{", "}"} & set(path) and Path(path).stat().st_mtime <= time.time()


def _record_of(path: Path) -> Path:
    return path if path.suffix == ".json" else path.with_name(RECORD)


class Dag:
    """A cluster job has no `jobs`: it reads frozen specs, so a later edit of the configuration cannot reach it.

    `is_done` says whether a record will stay as it is.
    """

    def __init__(
        self, jobs: Mapping[str, Job], in_conda: bool, is_done: Callable[[Path], bool] = lambda record: False
    ) -> None:
        planned = {job.key: job for job in jobs.values()}
        self._job = cache(lambda key: planned.get(key) or Job.read(next(RESULTS.glob(f"*/{key}/{SPEC}")).parent))
        self._python, self._is_done = "python" if in_conda else sys.executable, is_done

    def job(self, wildcards: Any) -> Job:
        return self._job(wildcards.key)

    def _needed(self, wildcards: Any, paths: Iterable[Path | str]) -> list[str]:
        """A finished job does not ask for a cache that is to be made again, or it would run again too."""
        own = self.job(wildcards).folder / f"{wildcards.get('part') or 'record'}.json"
        if self._is_done(own):
            paths = (path for path in map(Path, paths) if self._is_done(_record_of(path)))
        return [ancient(str(path)) for path in paths]

    def made(self, role: str, name: str) -> Callable[[Any], list[str]]:
        """The file of this name, from each earlier job whose role starts so."""

        def paths(wildcards: Any) -> list[str]:
            inputs = self.job(wildcards).inputs
            return self._needed(wildcards, (f"{inputs[each]}/{name}" for each in inputs if each.startswith(role)))

        return paths

    def given(self, wildcards: Any) -> dict[str, list[str]]:
        """The user's files by role: a lone file, or the folder of several. The key holds their contents."""
        places = {
            f"{role}_source": os.path.relpath(os.path.commonpath([file.path for file in files]))
            for role, files in self.job(wildcards).files.items()
            if files
        }
        return {name: [ancient(place)] for name, place in places.items() if _snakemake_accepts(place)}

    def _records(self, wildcards: Any) -> list[Path | str]:
        job = self.job(wildcards)
        upstream: list[Path | str] = [
            record for folder in job.inputs.values() for record in records_of(self._job(Path(folder).name))
        ]
        if job.rule == "restore" and not wildcards.get("part"):
            return [*upstream, *(f"{job.folder}/files-{batch}.json" for batch in job.execution["batches"])]
        if job.rule != "merge" or not job.execution["spread"]:
            return upstream
        action, number, *_ = (wildcards.get("part") or f"finish-{job.settings['refine_passes']}").split("-")
        if action != "update":
            return [f"{job.folder}/update-{number}.json"]
        if 0 < int(number) <= job.execution["first_whole_pass"]:
            return [f"{job.folder}/update-{int(number) - 1}.json"]
        measured = [f"{job.folder}/measure-{int(number) - 1}-{batch}.json" for batch in job.execution["batches"]]
        return [*measured] if int(number) else upstream

    def records(self, wildcards: Any) -> list[str]:
        """Of the jobs and parts just before this one. Each stands for all that its job wrote."""
        return self._needed(wildcards, self._records(wildcards))

    def settings(self, wildcards: Any) -> dict[str, Any]:
        return self.job(wildcards).settings

    def launcher(self, wildcards: Any, output: Any) -> list[str]:
        """Snakemake reruns nothing for a parameter that takes `output`."""
        return [self._python, "-P", str(PACKAGE / "pipeline" / "launch.py")]

    def need(self, name: str) -> Callable[[Any], int]:
        return lambda wildcards: self.job(wildcards).execution[name]

    def resources(self, site: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
        """Memory, time, `gpu`, and those of the site's `--default-resources` that differ for jobs with a GPU."""

        def either(with_gpu: str, without: str | None) -> Callable[..., Any]:
            def value(wildcards: Any, input: Any, attempt: int, threads: int, rulename: str, async_run: Any) -> Any:
                resource = site.get((with_gpu if self.job(wildcards).execution["gpu"] else without) or "")
                context = {"attempt": attempt, "threads": threads, "rulename": rulename, "async_run": async_run}
                return None if resource is None else resource.evaluate(wildcards, input=input, **context).value

            return value

        # None, not 0: the Slurm plugin would ask for 0 cards of a `gpu_model`.
        resources: dict[str, Callable[..., Any]] = {"gpu": lambda wildcards: self.need("gpu")(wildcards) or None}
        resources |= {name: self._growing_need(name) for name in ("mem_mb", "runtime")}
        resources |= {name: either(name, None) for name in GPU_JOBS_ONLY if name in site}
        return resources | {name: either(own, name) for own, name in GPU_JOBS_INSTEAD.items() if own in site}

    def _growing_need(self, name: str) -> Callable[[Any, int], int]:
        """Half as much again at each retry."""
        return lambda wildcards, attempt: self.job(wildcards).execution[name] * (attempt + 1) // 2

    def environment(self, wildcards: Any) -> str:
        return str(workflow_root() / "envs" / ("gpu.yaml" if self.job(wildcards).execution["gpu"] else "cpu.yaml"))
