"""A variant: one combination of settings, one MLflow run, and the results that it is made of."""

from dataclasses import asdict, dataclass
from pathlib import Path

from sparseloom.errors import InputError
from sparseloom.files import read_json, write_json
from sparseloom.pipeline.fingerprint import digest
from sparseloom.pipeline.locations import VARIANTS

MANIFEST_FORMAT = 1


@dataclass
class Variant:
    """One MLflow run. `stages` maps a role, such as `model/lista`, to a job's folder."""

    name: str
    swept: dict[str, str]
    params: dict[str, str]
    stages: dict[str, str]

    @property
    def key(self) -> str:
        return digest([self.stages, self.swept])

    def save(self) -> None:
        write_json(VARIANTS / f"{self.key}.json", {"format": MANIFEST_FORMAT, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> "Variant":
        manifest = read_json(path)
        if manifest.pop("format") > MANIFEST_FORMAT:
            raise InputError(f"{path} was written by a newer release: upgrade sparseloom")
        return cls(**manifest)


def stored_variants() -> list[Variant]:
    """Of this and earlier runs, oldest first."""
    paths = sorted(VARIANTS.glob("[!.]*.json"), key=lambda path: path.stat().st_mtime_ns)
    return [Variant.read(path) for path in paths]
