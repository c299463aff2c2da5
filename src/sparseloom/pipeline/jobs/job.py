"""A job's frozen description. Jobs read only this, never the configuration, which may change under them."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.core.files import file_digest, read_json, write_json
from sparseloom.pipeline.jobs.fingerprint import code_digests, digest, stamp_code
from sparseloom.pipeline.locations import RESULTS

SPEC, RECORD, CURVE, MODEL = "spec.json", "record.json", "metrics.jsonl", "model.safetensors"


@dataclass(frozen=True)
class InputFile:
    name: str  # within its set
    path: str
    digest: str

    def checked(self) -> Path:
        path = Path(self.path)
        if not path.is_file() or file_digest(path) != self.digest:
            raise InputError(f"{path} changed after this run started: run again")
        return path


@dataclass(frozen=True)
class Code:
    module: str
    without: tuple[str, ...]
    digest: str
    stamps: dict[str, str]

    @classmethod
    def of(cls, module: str, without: tuple[str, ...] = ()) -> "Code":
        digests = code_digests(module, without)
        return cls(module, without, digest(digests), stamp_code(list(digests)))

    def check(self) -> None:
        edited = stamp_code(list(self.stamps)) != self.stamps
        if edited and Code.of(self.module, tuple(self.without)).digest != self.digest:
            raise InputError(f"the code of {self.module} changed after this run started: run again")


@dataclass(frozen=True)
class Job:
    rule: str
    code: Code
    settings: dict[str, Any]
    inputs: dict[str, str] = field(default_factory=dict)  # folders of upstream jobs, by role
    files: dict[str, list[InputFile]] = field(default_factory=dict)
    # The device, job batching and resources: these stay out of the key.
    execution: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        contents = {role: [(file.name, file.digest) for file in files] for role, files in self.files.items()}
        return digest([self.rule, self.code.digest, self.settings, self.inputs, contents])

    @property
    def folder(self) -> Path:
        return RESULTS / self.rule / self.key

    def input(self, role: str) -> Path:
        return Path(self.inputs[role])

    def save(self) -> None:
        write_json(self.folder / SPEC, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Job":
        spec = read_json(folder / SPEC)
        files = {role: [InputFile(**file) for file in files] for role, files in spec["files"].items()}
        return cls(**spec | {"code": Code(**spec["code"]), "files": files})
