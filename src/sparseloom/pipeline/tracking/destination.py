"""Which MLflow store runs go to. This module does not import MLflow."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sparseloom.pipeline.config.settings import Tracking
from sparseloom.pipeline.locations import STORE

VIEW = "sparseloom"  # the key of our saved view
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
# MLflow's own defaults wait four minutes on a dead server.
IMPATIENT_MLFLOW = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}


def mlflow_variables() -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in IMPATIENT_MLFLOW.items()} | QUIET_MLFLOW


@contextmanager
def mlflow_environment() -> Iterator[None]:
    """For a user's own process, whose later use of MLflow is not ours to change."""
    wanted = mlflow_variables()
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            os.environ.pop(name, None)
        os.environ.update(before)


def without_credentials(text: str) -> str:
    return re.sub(r"(://)[^/\s]*@|(?<=\w)\?\S+", r"\1", text)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {without_credentials(' '.join(str(error).split()))[:200]}"


class Destination(NamedTuple):
    uri: str
    experiment: str

    @classmethod
    def of(cls, tracking: Tracking) -> "Destination":
        local = f"sqlite:///{STORE}"  # relative, as a database URL cannot hold every folder name
        return cls(tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or local, tracking.experiment)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http:", "https:", "databricks"))

    @property
    def is_database(self) -> bool:
        return self.uri.startswith(("sqlite", "postgresql", "mysql", "mssql"))

    @property
    def database(self) -> Path | None:
        """SQLite's file."""
        return (
            Path(self.uri.removeprefix("sqlite:///").partition("?")[0]) if self.uri.startswith("sqlite:///") else None
        )

    @property
    def shown(self) -> str:
        return without_credentials(self.uri)


def runs_page(server: str, experiment_id: str) -> str:
    """Without the workflow type, MLflow opens an empty page for language models."""
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"
