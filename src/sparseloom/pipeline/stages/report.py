"""One self-contained page that ranks the variants, and a CSV of every image's scores."""

import base64
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import jinja2

from sparseloom.core.files import write_bytes
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record, read_record
from sparseloom.pipeline.reporting.figures import draw_tradeoff
from sparseloom.pipeline.reporting.scores import Test, mean_scores, scores_csv

TEMPLATE = Path(__file__).with_name("report.html.jinja")
MOST_ILLUSTRATED = 6
EVERY_VARIANT = "every variant"
COLUMNS = {
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
    "psnr_without_known": "PSNR, known pixels not put back",
    "residual_correlation": "Residual correlation",
    "residual_std": "Residual deviation",
    "learning": "Seconds to learn",
    "seconds": "Seconds an image",
}

Stages = dict[str, str]


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _learning_seconds(stages: Stages, test: Test, method: str) -> float:
    roles = [f"model/{method}", *(["model/inpaint"] if (test.task, method) == ("inpaint", "lista") else [])]
    return sum(read_record(Path(stages[role])).get("metrics", {}).get("total_seconds", 0.0) for role in roles)


def _ranking(test: Test, entries: dict[tuple[str, str], list[dict[str, float]]]) -> dict[str, Any]:
    """`entries` holds each seed's mean scores, by group and method."""
    rows: list[dict[str, Any]] = []
    for (group, method), seeds in entries.items():
        others = [each for (_, name), each in entries.items() if name == method]
        if len(others) > 1 and all(each == seeds for each in others):  # one shared result: the sweep did not reach it
            if any(row["method"] == method for row in rows):
                continue
            group = EVERY_VARIANT
        values = {key: [seed[key] for seed in seeds] for key in COLUMNS if key in seeds[0]}
        cells = {key: (fmean(each), stdev(each) if len(each) > 1 else None) for key, each in values.items()}
        rows.append({"group": group, "method": method, "seeds": len(seeds), "cells": cells})
    quality = next(iter(rows[0]["cells"]))
    rows.sort(key=lambda row: row["cells"][quality][0], reverse=quality == "psnr")
    points: dict[str, Any] = defaultdict(list)
    for rank, row in enumerate(rows, 1):
        points[row["method"]].append((rank, *(row["cells"][key][0] for key in ("learning", "seconds", quality))))
    return {"test": test, "rows": rows, "plot": _embedded(draw_tradeoff(COLUMNS[quality], points))}


def run(job: Job) -> Record:
    groups: dict[str, list[Stages]] = defaultdict(list)
    for variant in job.settings["variants"]:
        label = ", ".join(f"{key}={value}" for key, value in variant["swept"].items() if key != "seed")
        groups[label].append(variant["stages"])
    tests: dict[Test, Any] = defaultdict(lambda: defaultdict(list))
    for group, seeds in groups.items():
        for stages in seeds:
            for test, methods in mean_scores(stages).items():
                for method, scores in methods.items():
                    tests[test][group, method].append(scores | {"learning": _learning_seconds(stages, test, method)})
    rankings = [_ranking(test, entries) for test, entries in tests.items()]
    ranked = [row["group"] for ranking in rankings for row in ranking["rows"] if row["group"] in groups]
    best = list(dict.fromkeys([*ranked, *groups]))
    galleries = {}
    for group in best[:MOST_ILLUSTRATED]:
        folder = Path(groups[group][0]["figures"])
        galleries[group] = {name: _embedded((folder / name).read_bytes()) for name in read_record(folder)["figures"]}
    recoveries = {
        group: read_record(Path(seeds[0]["recovery"]))["metrics"]
        for group, seeds in groups.items()
        if "recovery" in seeds[0]
    }
    page = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True, trim_blocks=True).render(
        rankings=rankings, galleries=galleries, recoveries=recoveries, columns=COLUMNS, groups=groups
    )
    write_bytes(job.folder / "report.html", page.encode(errors="backslashreplace"))
    write_bytes(job.folder / "scores.csv", scores_csv([(v["swept"], v["stages"]) for v in job.settings["variants"]]))
    return {}
