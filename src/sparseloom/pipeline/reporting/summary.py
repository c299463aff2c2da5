"""The end of a run: a table of its results, and where they are."""

import shlex
import shutil
import sys
from pathlib import Path

from sparseloom.pipeline.jobs.links import named_folder
from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.locations import BY_NAME, RESULTS
from sparseloom.pipeline.reporting.scores import mean_scores

FORMATS = {
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "residual_correlation": ("residual corr.", ".4f"),
    "seconds": ("s/image", ".3f"),
}


def _table(rows: list[dict[str, str]]) -> str:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def results_table(variants: list[Variant]) -> str:
    rows = []
    for variant in variants:
        for test, methods in mean_scores(variant.stages).items():
            for method, scores in methods.items():
                cells = {label: format(scores[key], style) for key, (label, style) in FORMATS.items() if key in scores}
                rows.append(variant.swept | {"test": test.name, "condition": test.condition, "method": method} | cells)
    tables = [_table(rows)] if rows else []
    for folder in dict.fromkeys(each.stages["recovery"] for each in variants if "recovery" in each.stages):
        metrics = read_record(Path(folder))["metrics"]
        tables.append(_table([{"recovery": name, "mean": f"{value:.2f}"} for name, value in sorted(metrics.items())]))
    return "\n\n".join(tables)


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
