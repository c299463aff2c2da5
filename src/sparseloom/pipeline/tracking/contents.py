"""What a variant's MLflow run holds, read from its stages' folders."""

import json
import math
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from sparseloom.pipeline.jobs.fingerprint import digest
from sparseloom.pipeline.jobs.job import CURVE, MODEL, RECORD
from sparseloom.pipeline.jobs.records import read_curve, read_record
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.names import metric_part
from sparseloom.pipeline.reporting.measures import HIDDEN
from sparseloom.pipeline.reporting.scores import evaluations, mean_scores, scores_csv

SWEPT_TAG = "sparseloom.swept"
LEADING_METHODS = ("lista", "split_merge", "standard", "dct")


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


def edition(variant: Variant) -> str:
    """Changes when a stage is run again, but not when its folder is copied."""
    return digest([read_record(Path(folder)).get("finished") for folder in variant.stages.values()])


def _means(variant: Variant) -> Iterator[Point]:
    """Each method's main score over all tests. NaN holds its place until then: Compare opens on the first metric."""
    folders, scores = evaluations(variant.stages), mean_scores(variant.stages)
    noisy = variant.params.get("data.noisy") == "true"
    measures = (HIDDEN, "residual_correlation") if noisy else ("psnr",)
    for measure, (task, prefix) in product(measures, (("denoise", ""), ("inpaint", "inpaint_"))):
        for method in dict.fromkeys([*LEADING_METHODS, *(method for _, method, _ in folders)]):
            records = [read_record(folder) for key, folder in folders.items() if key[:2] == (task, method)]
            name = f"mean_{prefix}{measure}/{metric_part(method)}"
            if not all(records):
                yield Point(name, math.nan, 0)
            elif records:
                found = [each[method] for test, each in scores.items() if test.task == task and method in each]
                if values := [each[measure] for each in found if measure in each]:
                    yield Point(name, fmean(values), max(each["finished"] for each in records))


def _scores(variant: Variant) -> Iterator[Point]:
    folders = evaluations(variant.stages)
    for test, methods in mean_scores(variant.stages).items():
        for method, scores in methods.items():
            time = read_record(folders[test.task, method, test.name])["finished"]
            for measure, value in scores.items():
                yield Point("/".join([*map(metric_part, (measure, method, test.name)), test.condition]), value, time)


def points(variant: Variant) -> Iterator[Point]:
    yield from _means(variant)
    yield from _scores(variant)
    for role, folder in variant.stages.items():
        record, prefix = read_record(Path(folder)), role.removeprefix("model/")
        for name, value in record.get("metrics", {}).items():
            yield Point(f"{prefix}/{name}", value, record["finished"])
        for point in read_curve(Path(folder)):
            step, time = point.pop("step"), point.pop("time")
            yield from (Point(f"{prefix}/{name}", value, time, step) for name, value in point.items())


def tags(variant: Variant) -> dict[str, str]:
    records = {role: record for role, folder in variant.stages.items() if (record := read_record(Path(folder)))}
    found = {f"device/{role[6:]}": record["device"] for role, record in records.items() if role.startswith("model/")}
    for name in ("hardware", "code_version", "protocol"):
        found[name] = "; ".join(sorted({record[name] for record in records.values() if name in record}))
    found |= {f"version/{name}": v for record in records.values() for name, v in record["libraries"].items()}
    found |= {f"{name}/lista": records.get("model/lista", {}).get(name) for name in ("kept", "reason")}
    found |= {"variant": variant.name, SWEPT_TAG: json.dumps(list(variant.swept))}
    return {name: value for name, value in found.items() if value}


def model_files(variant: Variant) -> dict[str, Path]:
    return {role[6:]: Path(folder, MODEL) for role, folder in variant.stages.items() if role.startswith("model/")}


def _records(variant: Variant) -> bytes:
    records = {role: {"folder": folder, **read_record(Path(folder))} for role, folder in variant.stages.items()}
    return json.dumps(records, indent=1).encode()


def artifacts(variant: Variant) -> dict[str, Callable[[], bytes]]:
    """How to read each of a complete variant's. Figures are at the top level, where Compare shows them."""
    figures = Path(variant.stages["figures"])
    files = {name: figures / name for name in read_record(figures)["figures"]}
    files |= {f"models/{name}.safetensors": path for name, path in model_files(variant).items()}
    return {name: path.read_bytes for name, path in files.items()} | {
        "scores.csv": lambda: scores_csv([(variant.swept, variant.stages)]),
        "records.json": lambda: _records(variant),
    }
