"""Which MLflow store runs go to. This module does not import MLflow."""

import os
import re
from typing import NamedTuple

from sparseloom.pipeline.config.settings import Tracking
from sparseloom.pipeline.locations import STORE

QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_LOGGING_LEVEL": "ERROR"}
# MLflow's own defaults wait four minutes on a dead server.
IMPATIENT_MLFLOW = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}


def without_credentials(text: str) -> str:
    return re.sub(r"(://)[^/\s]*@|(?<=\w)\?\S+", r"\1", text)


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
    def shown(self) -> str:
        return without_credentials(self.uri)


def runs_page(server: str, experiment_id: str) -> str:
    """Without the last part, MLflow opens an empty page for language models."""
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
