"""The jobs of a run, by folder. Variants that agree on a stage add the same job, and so share it."""

import subprocess
from functools import cache
from importlib.metadata import version
from typing import Any

from sparseloom.pipeline import sizing
from sparseloom.pipeline.job import Code, InputFile, Job
from sparseloom.pipeline.locations import PACKAGE


@cache
def code_version() -> str:
    described = ""
    if (PACKAGE.parents[1] / ".git").exists():
        command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty"]
        described = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return "+".join(filter(None, [version("sparseloom"), described]))


class JobSet(dict[str, Job]):
    def __init__(self, device: str, gpu: bool) -> None:
        """`gpu` says whether jobs that can use one should ask for it."""
        self.gpu, self._code = gpu, cache(Code.of)
        self._usual = sizing.needs(None, False, 1, 0, 0) | {"device": device, "code_version": code_version()}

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
