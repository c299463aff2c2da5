"""What the Snakemake rules ask about a job, given its wildcards `stage`, `key` and perhaps `part`."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from sparseloom.pipeline.jobs.job import RECORD, Job
from sparseloom.pipeline.locations import RESULTS, workflow_root

GPU_JOBS_ONLY = ("gpu_model", "gpu_manufacturer")
GPU_JOBS_INSTEAD = {
    "gpu_partition": "slurm_partition",
    "gpu_account": "slurm_account",
    "gpu_qos": "qos",
    "gpu_constraint": "constraint",
}


class Dag:
    """A cluster job has no `jobs`: it reads frozen specs, so a later edit of the configuration cannot reach it."""

    def __init__(self, jobs: dict[str, Job]) -> None:
        self._job = cache(lambda folder: jobs[folder] if folder in jobs else Job.read(Path(folder)))

    def job(self, wildcards: Any) -> Job:
        return self._job(str(RESULTS / wildcards.stage / wildcards.key))

    def _outputs(self, folder: str) -> list[str]:
        if Path(folder).parent.name == "learn_shards":
            return [f"{folder}/shards-{batch}.json" for batch in self._job(folder).execution["batches"]]
        return [f"{folder}/{RECORD}"]

    def inputs(self, wildcards: Any) -> list[str]:
        job = self.job(wildcards)
        upstream = [output for folder in job.inputs.values() for output in self._outputs(folder)]
        if job.rule == "restore" and not wildcards.get("part"):
            return upstream + [f"{job.folder}/files-{batch}.json" for batch in job.execution["batches"]]
        if job.rule != "merge" or not job.execution["spread"]:
            return upstream
        action, number, *_ = (wildcards.get("part") or f"finish-{job.settings['refine_passes']}").split("-")
        if action != "update":
            return [f"{job.folder}/update-{number}.json"]
        measured = [f"{job.folder}/measure-{int(number) - 1}-{batch}.json" for batch in job.execution["batches"]]
        return measured if int(number) else upstream

    def need(self, name: str) -> Callable[[Any], int]:
        return lambda wildcards: self.job(wildcards).execution[name]

    def gpu_resources(self, site: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
        """`gpu`, and those of the site's `--default-resources` that differ between jobs with and without a GPU."""

        def either(with_gpu: str, without: str | None) -> Callable[..., Any]:
            def value(wildcards: Any, input: Any, attempt: int, threads: int, rulename: str, async_run: Any) -> Any:
                resource = site.get((with_gpu if self.job(wildcards).execution["gpu"] else without) or "")
                context = {"attempt": attempt, "threads": threads, "rulename": rulename, "async_run": async_run}
                return None if resource is None else resource.evaluate(wildcards, input=input, **context).value

            return value

        # None, not 0: the Slurm plugin would ask for 0 cards of a `gpu_model`.
        resources: dict[str, Callable[..., Any]] = {"gpu": lambda wildcards: self.need("gpu")(wildcards) or None}
        resources |= {name: either(name, None) for name in GPU_JOBS_ONLY if name in site}
        return resources | {name: either(own, name) for own, name in GPU_JOBS_INSTEAD.items() if own in site}

    def growing_need(self, name: str) -> Callable[[Any, int], int]:
        """Half as much again at each retry."""
        return lambda wildcards, attempt: self.job(wildcards).execution[name] * (attempt + 1) // 2

    def environment(self, wildcards: Any) -> str:
        return str(workflow_root() / "envs" / ("gpu.yaml" if self.job(wildcards).execution["gpu"] else "cpu.yaml"))
