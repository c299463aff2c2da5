"""A run's settings and data, from its jobs' frozen specs. They are in no key, so moving the images reruns nothing."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from sparseloom.pipeline.jobs.fingerprint import digest
from sparseloom.pipeline.jobs.job import Job


class Files(NamedTuple):
    use: str
    source: str  # the last part of its path, when the report was written
    n_files: int
    digest: str


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Specs:
    """Of these jobs and all before them, each after its inputs."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._jobs: dict[str, Job] = {}
        for folder in folders:
            self._add(folder)

    def _add(self, folder: str) -> None:
        if folder not in self._jobs:
            job = Job.read(Path(folder))
            for earlier in job.inputs.values():
                self._add(earlier)
            self._jobs[folder] = job

    def seeded(self, folder: str) -> bool:
        """Whether another seed would give another result."""
        job = self._jobs[folder]
        return "seed" in job.settings or any(map(self.seeded, job.inputs.values()))

    def settings(self) -> dict[str, dict[str, list[str]]]:
        """By stage and name, every value that a job had."""
        found: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
        for job in self._jobs.values():
            for name, value in _flat(job.settings):
                found[job.rule][name][value] = None
        return {rule: {name: list(values) for name, values in own.items()} for rule, own in found.items()}

    def data(self, tests: dict[str, str]) -> list[Files]:
        """`tests` has the test's name for each evaluation's folder."""
        found = []
        for folder, job in self._jobs.items():
            use = f"test {tests[folder]}" if folder in tests else job.rule.replace("prepare_images", "training")
            for role, files in job.files.items():
                if files:
                    path, name = Path(files[0].path), Path(files[0].name)
                    source = path if len(files) == 1 else path.parents[len(name.parts) - 1]
                    contents = digest([(file.name, file.digest) for file in files])
                    found.append(Files(f"{use}: {role}", source.name, len(files), contents))
        return list(dict.fromkeys(found))
