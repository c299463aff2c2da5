"""What a variant's MLflow run holds, read from its stages' folders."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sparseloom.pipeline.jobs.job import CURVE, MODEL, RECORD
from sparseloom.pipeline.jobs.records import read_curve, read_record
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.names import metric_part
from sparseloom.pipeline.reporting.scores import evaluations, mean_scores, scores_csv


class Point(NamedTuple):
    name: str
    value: float
    time: float  # when the job measured it, so that a replay repeats it exactly
    step: int = 0


def state_of(variant: Variant) -> list[int]:
    """Changes whenever there is something new to publish."""
    paths = (Path(folder, name) for folder in variant.stages.values() for name in (RECORD, CURVE))
    return [path.stat().st_mtime_ns for path in paths if path.exists()]


def is_complete(variant: Variant) -> bool:
    return all(Path(folder, RECORD).exists() for folder in variant.stages.values())


def points(variant: Variant) -> Iterator[Point]:
    for role, folder in variant.stages.items():
        record, prefix = read_record(Path(folder)), role.removeprefix("model/")
        for name, value in record.get("metrics", {}).items():
            yield Point(f"{prefix}/{name}", value, record["finished"])
        for point in read_curve(Path(folder)):
            step, time = point.pop("step"), point.pop("time")
            yield from (Point(f"{prefix}/{name}", value, time, step) for name, value in point.items())
    folders = evaluations(variant.stages)
    for test, methods in mean_scores(variant.stages).items():
        for method, scores in methods.items():
            time = read_record(folders[test.task, method, test.name])["finished"]
            for measure, value in scores.items():
                yield Point(f"{measure}/{method}/{metric_part(test.name)}/{test.condition}", value, time)


def tags(variant: Variant) -> dict[str, str]:
    records = {role: record for role, folder in variant.stages.items() if (record := read_record(Path(folder)))}
    found = {f"device/{role[6:]}": record["device"] for role, record in records.items() if role.startswith("model/")}
    for name in ("hardware", "code_version", "protocol"):
        found[name] = "; ".join(sorted({record[name] for record in records.values() if name in record}))
    found |= {f"version/{name}": v for record in records.values() for name, v in record["libraries"].items()}
    return {name: value for name, value in found.items() if value}


def artifacts(variant: Variant) -> Iterator[tuple[str, bytes]]:
    """Of a complete variant. Figures are at the top level, where MLflow's compare view shows them."""
    figures = Path(variant.stages["figures"])
    yield from ((name, (figures / name).read_bytes()) for name in read_record(figures)["figures"])
    for role, folder in variant.stages.items():
        if role.startswith("model/"):
            yield f"models/{role[6:]}.safetensors", Path(folder, MODEL).read_bytes()
    yield "scores.csv", scores_csv([(variant.swept, variant.stages)])
    records = {role: {"folder": folder, **read_record(Path(folder))} for role, folder in variant.stages.items()}
    yield "records.json", json.dumps(records, indent=1).encode()
