"""What the rules that make links ask, given their wildcards `name` and perhaps `variant`."""

import os
import re
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from sparseloom.pipeline.jobs.links import Links
from sparseloom.pipeline.locations import BY_NAME, RESULTS


def _link(wildcards: Any) -> Path:
    return (BY_NAME / wildcards.variant if wildcards.get("variant") else RESULTS) / wildcards.name


class LinkRules:
    def __init__(self, links: Links) -> None:
        self._links, self.all = links, [str(link) for link in links.targets]

    def only_ours(self, folder: Path) -> str:
        """A constraint for the first wildcard after `folder`. No rule is then found for a user's own file."""
        links = (link for link in self._links.targets if link.is_relative_to(folder))
        rests = (re.escape(link.relative_to(folder).as_posix()) for link in links)
        return f"(?=(?:{'|'.join(rests)})$)[^/]+"

    def record(self, wildcards: Any) -> str:
        return ancient(str(self._links.record(_link(wildcards))))

    def target(self, wildcards: Any) -> str:
        return os.path.relpath(self._links.targets[_link(wildcards)], _link(wildcards).parent)
