"""What a variant's jobs really did, read from their specs, records and models. Those of any release will do."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sparseloom.core.files import read_json
from sparseloom.io.modelfile import read_model
from sparseloom.pipeline.config.loading import show
from sparseloom.pipeline.jobs.fingerprint import digest
from sparseloom.pipeline.jobs.job import MODEL, RECORD, SPEC
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.reporting.scores import evaluations

ARCHITECTURE = ("steps", "filters", "filter_size", "stride", "tied", "thresholds")
PICTURES = ("images", "noisy")  # the roles of a job's files that make up a set of images


class DataSet(NamedTuple):
    name: str
    use: str
    folder: str
    files: int
    digest: str


def _spec(folder: str | Path | None) -> dict[str, Any]:
    if folder and Path(folder, SPEC).exists():
        return read_json(Path(folder, SPEC))
    return {"settings": {}, "inputs": {}, "files": {}}


def _derived(variant: Variant) -> dict[str, Any]:
    """What the settings that were left null came to."""
    merge = _spec(variant.stages.get("model/split_merge"))
    shards, inpaint = _spec(merge["inputs"].get("shards"))["settings"], _spec(variant.stages.get("model/inpaint"))
    found = {
        "dictionary.local_atoms": shards.get("n_atoms"),
        "dictionary.local_sparsity": shards.get("sparsity"),
        "dictionary.local_passes": shards.get("passes"),
        "inpaint.train_missing": inpaint["settings"].get("missing"),
    }
    found |= {f"dictionary.{name}": value for name, value in merge["settings"].items()}
    for task, section in (("denoise", "evaluate"), ("inpaint", "inpaint")):
        found[f"{section}.test"] = list({name: 0 for each, _, name in evaluations(variant.stages) if each == task})
    return {name: value for name, value in found.items() if variant.params.get(name) == "null" and value is not None}


def _network(variant: Variant) -> dict[str, Any]:
    """The settings that a given network or measured noise overrules. None until the model says what they are."""
    if (folder := variant.stages.get("model/lista")) is None:
        return {}
    spec, found = _spec(folder), dict[str, Any]()
    model = read_model(Path(folder, MODEL))[1] if Path(folder, RECORD).exists() else {}
    if "architecture" not in spec["settings"]:
        found |= {f"lista.{name}": model.get("architecture", {}).get(name) for name in ARCHITECTURE}
        found["lista.init"] = "pretrained" if "pretrained" in spec["files"] else None
    if variant.params.get("data.noisy") == "true" or "noisy" in _spec(variant.stages.get("images"))["files"]:
        found["lista.sigma_range"] = [round(255 * sigma, 3) for sigma in model.get("sigma_range", [])] or None
    return found


def settings_used(variant: Variant) -> dict[str, str]:
    """Without those that are not known yet, since MLflow cannot change a parameter."""
    real = variant.params | _derived(variant) | _network(variant)
    if variant.params.get("dictionary.penalty", "null") != "null":
        real |= dict.fromkeys(["dictionary.sparsity", "dictionary.local_sparsity"])
    return {name: show(value) for name, value in real.items() if value is not None}


def data_sets(variant: Variant) -> Iterator[DataSet]:
    users = {(variant.params.get("data.train", ""), "training"): variant.stages.get("images")}
    users |= {(name, "test"): str(folder) for (_, _, name), folder in evaluations(variant.stages).items()}
    users[variant.params.get("restore.input", ""), "restoring"] = variant.stages.get("restored")
    for (name, use), folder in users.items():
        if files := [file for role in PICTURES for file in _spec(folder)["files"].get(role, [])]:
            place = os.path.commonpath([Path(file["path"]).parent for file in files])
            yield DataSet(name, use, place, len(files), digest([(file["name"], file["digest"]) for file in files]))


def _spans(variant: Variant) -> list[tuple[float, float]]:
    """When each finished job began and ended, in order. Shards' jobs and other parts have records of their own."""
    folders = set(variant.stages.values())
    folders |= {upstream for folder in folders for upstream in _spec(folder)["inputs"].values()}
    records = (read_json(path) for folder in folders for path in Path(folder).glob("[!.]*.json") if path.name != SPEC)
    return sorted((each["finished"] - each["job_seconds"], each["finished"]) for each in records if "finished" in each)


def started(variant: Variant, complete: bool) -> float | None:
    """When work on it began. A stage that it took over from an earlier run does not make it older."""
    starts = [start for start, _ in _spans(variant)]
    if variant.planned is not None and not (complete and max(starts) < variant.planned):
        return variant.planned
    return min(starts, default=None)


def working_seconds(variant: Variant) -> float:
    """For how long at least one of its jobs ran, cached ones included."""
    total = reached = 0.0
    for start, end in _spans(variant):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total
