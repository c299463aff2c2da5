"""The jobs of a run, by folder. Variants that agree on a stage add the same job, and so share it."""

import subprocess
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sparseloom.core.devices import gpu_packages
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.job import Code, InputFile, Job
from sparseloom.pipeline.locations import PACKAGE


@cache
def code_version() -> str:
    described = ""
    if (PACKAGE.parents[1] / ".git").exists():
        command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty"]
        described = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return "+".join(filter(None, [gpu_packages().get("sparseloom", "unknown"), described]))


@dataclass(frozen=True)
class Placement:
    """Where each library's jobs run. Those of a library that is not named here decide for themselves."""

    on_cpu: frozenset[str] = frozenset()
    # The cards that a library's jobs take turns on; none are listed where a cluster hands them out.
    on_gpu: dict[str, list[str]] = field(default_factory=dict)
    warned: tuple[str, ...] = ()  # what the user has been told, and no job should repeat


class JobSet(dict[str, Job]):
    def __init__(self, device: str, placement: Placement) -> None:
        self._device, self._placement, self._code = device, placement, cache(Code.of)
        self._usual = self.needs(None, 1, 0, 0) | {"code_version": code_version(), "warned": placement.warned}

    def on_gpu(self, library: str | None) -> bool:
        return library in self._placement.on_gpu

    def needs(self, library: str | None, threads: int, flops: float, data_bytes: float) -> dict[str, Any]:
        """A job's device and resources. `library` is what it would use on a GPU, if anything."""
        return sizing.needs(library, self.on_gpu(library), threads, flops, data_bytes) | {
            "device": "cpu" if library in self._placement.on_cpu else self._device,
            "cards": self._placement.on_gpu.get(library or "", []),
        }

    def add(
        self,
        rule: str,
        settings: dict[str, Any],
        inputs: dict[str, str] | None = None,
        files: dict[str, list[InputFile]] | None = None,
        module: str | None = None,
        without: tuple[str, ...] = (),
        **execution: Any,
    ) -> str:
        """Returns the job's folder. `module` is its stage, if that is not named like the rule."""
        code = self._code(f"pipeline.stages.{module or rule}", without)
        job = Job(rule, code, settings, inputs or {}, files or {}, self._usual | execution)
        self.setdefault(str(job.folder), job)
        return str(job.folder)
