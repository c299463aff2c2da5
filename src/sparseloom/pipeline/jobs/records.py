"""What jobs leave for the publisher and the report: a record when done, and a curve as they go."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.core.files import read_json, write_bytes
from sparseloom.pipeline.jobs.job import CURVE, RECORD
from sparseloom.pipeline.locations import RESULTS

Record = dict[str, Any]


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}): a run with its settings makes it again") from error


def read_record(folder: Path) -> Record:
    """Empty if the job has not finished."""
    with _naming_damage(folder / RECORD):
        return dict(read_json(folder / RECORD)) if (folder / RECORD).exists() else {}


def write_curve(folder: Path, points: Iterable[dict[str, float]]) -> None:
    """Each point has a `step`, a `time` and its values."""
    write_bytes(folder / CURVE, "".join(json.dumps(point) + "\n" for point in points).encode())


def read_curve(folder: Path) -> list[dict[str, Any]]:
    with _naming_damage(path := folder / CURVE):
        return [dict(json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []


def drop_damaged_notes() -> None:
    """These only save time: what is known of the input files, and of MLflow."""
    for path in filter(Path.exists, (RESULTS / ".inventory.json", RESULTS / ".published.json")):
        with suppress(TypeError, ValueError):
            if dict(read_json(path)):
                continue
        path.unlink()
