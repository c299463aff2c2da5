"""The end of a run: a table of its results, and where they are."""

import shlex
import shutil
import sys
from pathlib import Path
from statistics import fmean

from sparseloom.pipeline.jobs.links import named_folder
from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.locations import BY_NAME, RESULTS
from sparseloom.pipeline.reporting.measures import columns
from sparseloom.pipeline.reporting.scores import choices, mean_scores


def _table(rows: list[dict[str, str]]) -> str:
    names = list(dict.fromkeys(key for row in rows for key in row))
    lines = [names, *([row.get(name, "") for name in names] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def results_table(variants: list[Variant]) -> str:
    rows = []
    for variant in variants:
        for test, methods in mean_scores(variant.stages).items():
            for method, scores in methods.items():
                cells = {label: format(scores[key], style) for key, (label, style) in columns(scores).items()}
                rows.append(variant.swept | {"test": test.name, "condition": test.condition, "method": method} | cells)
    tables = [_table(rows)] if rows else []
    if folders := {each.stages["recovery"] for each in variants if "recovery" in each.stages}:
        seen = [read_record(Path(folder))["metrics"] for folder in folders]
        means = {name: fmean(metrics[name] for metrics in seen) for name in sorted(seen[0])}
        tables.append(_table([{"recovery": name, "mean": f"{value:.2f}"} for name, value in means.items()]))
    return "\n\n".join([*tables, *choices((each.swept, each.stages) for each in variants)])


def whereabouts(variants: list[Variant], mlflow_page: str | None) -> str:
    folder = named_folder(variants[0]) if len(variants) == 1 else BY_NAME
    script = Path(sys.executable).with_name("sparseloom")
    nearby = script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script
    program = "sparseloom" if shutil.which("sparseloom") else shlex.quote(str(nearby))
    lines = {
        "Report": RESULTS / "report.html",
        "Scores": RESULTS / "scores.csv",
        "Models and figures": folder,
    }
    if "restored" in variants[0].stages:
        lines["Restored images"] = named_folder(variants[0]) / "restored"
    return "\n".join(
        f"{label + ':':<20}{value}" for label, value in (lines | {"MLflow": mlflow_page or f"{program} ui"}).items()
    )
