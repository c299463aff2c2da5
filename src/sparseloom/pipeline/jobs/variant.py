"""A variant: one combination of settings, one MLflow run, and the results that it is made of."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sparseloom.core.errors import InputError
from sparseloom.core.files import read_json, write_json
from sparseloom.pipeline.jobs.fingerprint import digest
from sparseloom.pipeline.locations import VARIANTS

MANIFEST_FORMAT = 2


@dataclass
class Variant:
    """One MLflow run. `stages` maps a role, such as `model/lista`, to a job's folder."""

    name: str
    swept: dict[str, str]
    params: dict[str, str]
    stages: dict[str, str]
    planned: float | None = field(default=None, compare=False)  # when it was first saved; format 1 does not say

    @property
    def key(self) -> str:
        return digest([self.stages, self.swept])

    @property
    def manifest(self) -> Path:
        return VARIANTS / f"{self.key}.json"

    def save(self) -> None:
        self.planned = time.time()
        with suppress(FileNotFoundError, InputError):
            self.planned = self.read(self.manifest).planned
        write_json(self.manifest, {"format": MANIFEST_FORMAT, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> "Variant":
        try:
            manifest = dict(read_json(path))
            if manifest.pop("format") <= MANIFEST_FORMAT:
                return cls(**manifest)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error}): restore it, or delete it to forget that run") from error
        raise InputError(f"{path} was written by a newer release: upgrade sparseloom")


def stored_variants() -> list[Variant]:
    """Of this and earlier runs, oldest first."""
    paths = sorted(VARIANTS.glob(f"{'[0-9a-f]' * 16}.json"), key=lambda path: path.stat().st_mtime_ns)
    return [Variant.read(path) for path in paths]
