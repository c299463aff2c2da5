"""Which files under `results/` are ours. Whatever is not known here is a user's, and is never removed."""

import os
import re
from pathlib import Path
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.core.files import PARTIAL_PREFIX, read_json
from sparseloom.pipeline.jobs.job import RECORD, SPEC
from sparseloom.pipeline.locations import RESULTS

KEY = "[0-9a-f]{16}"
_MODEL = r"model\.safetensors|metrics\.jsonl"
# What each stage writes, in this or any earlier release. Figures and restored images are listed by their jobs.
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


def written_in(folder: Path) -> list[Path]:
    """What a job left in its folder."""
    rule = folder.parent.name
    parts = PARTS.get(rule, "record")
    pattern = (
        rf"{OUTPUTS[rule]}|(spec|record|{parts})\.json|(job|{parts})\.log|\.(record|{parts})\.lock"
        rf"|(.*/)?{re.escape(PARTIAL_PREFIX)}[0-9a-f]{{12}}[^/]*"
    )
    listed = set(_read(folder / RECORD).get("figures", ())) if rule == "draw_figures" else set()
    if rule == "restore":
        listed = {f"images/{file['name']}" for file in _read(folder / SPEC)["files"]["images"]}
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)  # follows no link
    named = {path: path.relative_to(folder).as_posix() for path in paths if not path.is_symlink()}
    return sorted(path for path, name in named.items() if name in listed or re.fullmatch(pattern, name))
