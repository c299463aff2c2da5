"""What a job is for, in words for the rules' messages.

Each answer takes `output`, since Snakemake then reruns nothing when it changes.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.variant import Variant

MOST_NAMED = 2


class Labels:
    def __init__(self, jobs: Mapping[str, Job], variants: Sequence[Variant]) -> None:
        self._roles = {Path(folder).name: role for variant in variants for role, folder in variant.stages.items()}
        self._users: dict[str, list[str]] = defaultdict(list)
        for variant in variants:
            stages = set(variant.stages.values())
            for folder in stages.union(*(jobs[each].inputs.values() for each in stages)):
                self._users[Path(folder).name].append(variant.name)

    def variant(self, wildcards: Any, output: Any) -> str:
        """Those that share the job."""
        names = self._users[wildcards.key]
        return "; ".join(names[:MOST_NAMED]) + (f"; {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")

    def _scored(self, wildcards: Any) -> list[str]:
        """From the role `scores/<task>/<method>/<test>`. A cluster job has no roles, and shows no message."""
        return self._roles.get(wildcards.key, "scores///").split("/", 3)[1:]

    def task(self, wildcards: Any, output: Any) -> str:
        return self._scored(wildcards)[0]

    def method(self, wildcards: Any, output: Any) -> str:
        return self._scored(wildcards)[1]

    def test(self, wildcards: Any, output: Any) -> str:
        return self._scored(wildcards)[2]
