"""What the Snakemake rules ask about a job, given its wildcards `stage`, `key` and perhaps `part`."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from sparseloom.pipeline.job import RECORD, Job
from sparseloom.pipeline.locations import RESULTS, workflow_root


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
        if job.rule != "merge" or not job.execution["spread"]:
            return upstream
        action, number, *_ = (wildcards.get("part") or f"finish-{job.settings['refine_passes']}").split("-")
        if action != "update":
            return [f"{job.folder}/update-{number}.json"]
        measured = [f"{job.folder}/measure-{int(number) - 1}-{batch}.json" for batch in job.execution["batches"]]
        return measured if int(number) else upstream

    def need(self, name: str) -> Callable[[Any], int]:
        return lambda wildcards: self.job(wildcards).execution[name]

    def growing_need(self, name: str) -> Callable[[Any, int], int]:
        """Half as much again at each retry."""
        return lambda wildcards, attempt: self.job(wildcards).execution[name] * (attempt + 1) // 2

    def environment(self, wildcards: Any) -> str:
        return str(workflow_root() / "envs" / ("gpu.yaml" if self.job(wildcards).execution["gpu"] else "cpu.yaml"))
