"""Which files under `results/` are ours. Whatever is not known here is a user's, and is never removed."""

import os
import re
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.core.files import PARTIAL_PREFIX, read_json
from sparseloom.pipeline.data.shards import local_path, shard_range
from sparseloom.pipeline.jobs.job import RECORD, SPEC
from sparseloom.pipeline.jobs.stamps import SUFFIX, listed_in
from sparseloom.pipeline.locations import RESULTS

KEY = "[0-9a-f]{16}"
RESTART = ".restart"  # marks a folder whose next job starts from nothing
_MODEL = r"model\.safetensors|metrics\.jsonl"
# A finished job lists what it wrote. These are known without a list: a killed job's, or an earlier release's.
OUTPUTS = {
    "prepare_images": r"pixels\.f32|index\.json",
    "extract_patches": r"shard-\d{5}\.npy",
    "build_dct": _MODEL,
    "learn_shards": r"atoms-\d{5}\.safetensors",
    "merge": rf"{_MODEL}|(state|state-\d+|measure-\d+-\d+-\d+)\.safetensors",
    "learn_standard": rf"{_MODEL}|state\.safetensors",
    "train_lista": rf"{_MODEL}|checkpoint\.safetensors",
    "train_inpainting": rf"{_MODEL}|checkpoint\.safetensors",
    "evaluate": r"examples\.npz",
    "recover_atoms": "",
    "restore": "",
    "draw_figures": "",
    "report": r"report\.html|scores\.csv",
}
PARTS = {"learn_shards": r"shards-\d+-\d+", "merge": r"update-\d+|measure-\d+-\d+-\d+", "restore": r"files-\d+-\d+"}
# What only an unfinished stage needs.
CHECKPOINT = r"(checkpoint|state(-.*)?|measure-.*)\.safetensors"


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(read_json(path)) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error})") from error


def job_folders() -> list[Path]:
    specs = (spec for rule in OUTPUTS for spec in (RESULTS / rule).glob(f"*/{SPEC}"))
    return sorted(spec.parent for spec in specs if re.fullmatch(KEY, spec.parent.name) and not spec.parent.is_symlink())


def inputs_of(folder: Path) -> list[Path]:
    return [Path(each) for each in _read(folder / SPEC).get("inputs", {}).values()]


def _files_in(folder: Path, pattern: str, listed: Container[str] = ()) -> list[Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)  # follows no link
    named = {path: path.relative_to(folder).as_posix() for path in paths if not path.is_symlink()}
    return sorted(path for path, name in named.items() if name in listed or re.fullmatch(pattern, name))


def _jobs(folder: Path) -> str:
    return f"(record|{PARTS.get(folder.parent.name, 'record')})"


def results_in(folder: Path) -> list[Path]:
    """What a folder's jobs worked out, with their checkpoints and records."""
    rule, listed = folder.parent.name, listed_in(folder)
    if rule == "draw_figures":
        listed |= set(_read(folder / RECORD).get("figures", ()))
    if rule == "restore":
        listed |= {f"images/{file['name']}" for file in _read(folder / SPEC)["files"]["images"]}
    return _files_in(folder, rf"{OUTPUTS[rule]}|{_jobs(folder)}\.json", listed)


def written_in(folder: Path) -> list[Path]:
    """All that its jobs left in a folder."""
    jobs, restart = _jobs(folder), re.escape(RESTART)
    pattern = (
        rf"spec\.json|(job|{jobs})\.log|\.{jobs}(\.lock|{re.escape(SUFFIX)})|{restart}(\.lock)?"
        rf"|(.*/)?{re.escape(PARTIAL_PREFIX)}[0-9a-f]{{12}}[^/]*"
    )
    return sorted({*results_in(folder), *_files_in(folder, pattern)})


def products_of(record: Path, written: Iterable[Path]) -> set[Path]:
    """What the job of this record must leave: what it has just written, and what an earlier attempt or a part did."""
    folder, top = record.parent, record.parent.absolute()
    found = {folder / path.relative_to(top) for path in written if path.is_relative_to(top)}
    if record.name == RECORD:
        found |= {path for path in results_in(folder) if not re.fullmatch(rf"{_jobs(folder)}\.json", path.name)}
    elif folder.parent.name == "learn_shards":
        found |= {local_path(folder, number) for number in shard_range(record.stem)}
    return {path for path in found if path.exists() and not re.fullmatch(CHECKPOINT, path.name)}
