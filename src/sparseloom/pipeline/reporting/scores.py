"""Scores from the evaluation records: for each image, on average, and as CSV."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.names import spreadsheet_cell


class Test(NamedTuple):
    task: str
    name: str
    condition: str


class Score(NamedTuple):
    test: Test
    method: str
    image: str
    values: dict[str, float]


def evaluations(stages: dict[str, str]) -> dict[tuple[str, ...], Path]:
    """Each folder, by task, method and test name."""
    return {
        tuple(role.split("/", 3)[1:]): Path(folder) for role, folder in stages.items() if role.startswith("scores/")
    }


def image_scores(stages: dict[str, str]) -> Iterator[Score]:
    for (task, method, name), folder in evaluations(stages).items():
        for row in read_record(folder).get("rows", []):
            yield Score(Test(task, name, row["condition"]), method, row["image"], row["scores"])


def mean_scores(stages: dict[str, str]) -> dict[Test, dict[str, dict[str, float]]]:
    """By test, method and measure."""
    groups: dict[Test, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    for score in image_scores(stages):
        groups[score.test][score.method].append(score.values)
    return {
        test: {method: {key: fmean(row[key] for row in rows) for key in rows[0]} for method, rows in methods.items()}
        for test, methods in groups.items()
    }


def choices(variants: Iterable[tuple[dict[str, str], dict[str, str]]]) -> list[str]:
    """For each network that was trained on noisy images alone: whether it was kept, and why."""
    found: dict[str, str] = {}
    for swept, stages in variants:
        if (folder := stages.get("model/lista")) and (reason := read_record(Path(folder)).get("reason")):
            label = ", ".join(f"{key}={value}" for key, value in swept.items())
            found.setdefault(folder, f"lista ({label}): {reason}" if label else f"lista: {reason}")
    return list(found.values())


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    """Text stays text in a spreadsheet, in the heading too. The byte-order mark tells Excel the encoding."""
    names, text = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(text).writerows([spreadsheet_cell(c) if isinstance(c, str) else c for c in line] for line in lines)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def scores_csv(variants: list[tuple[dict[str, str], dict[str, str]]]) -> bytes:
    """One row an image, for (swept values, stages) pairs."""
    rows: list[dict[str, Any]] = []
    for swept, stages in variants:
        for score in image_scores(stages):
            labels = swept | dict(zip(("task", "test", "condition"), score.test))
            rows.append(labels | {"method": score.method, "image": score.image} | score.values)
    return as_csv(rows)
