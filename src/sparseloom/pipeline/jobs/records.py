"""What jobs leave for the publisher and the report: a record when done, and a curve as they go."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sparseloom.core.files import read_json, write_bytes
from sparseloom.pipeline.jobs.job import CURVE, RECORD

Record = dict[str, Any]


def read_record(folder: Path) -> Record:
    """Empty if the job has not finished."""
    return read_json(folder / RECORD) if (folder / RECORD).exists() else {}


def write_curve(folder: Path, points: Iterable[dict[str, float]]) -> None:
    """Each point has a `step`, a `time` and its values."""
    write_bytes(folder / CURVE, "".join(json.dumps(point) + "\n" for point in points).encode())


def read_curve(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / CURVE).read_text().splitlines()] if (folder / CURVE).exists() else []
