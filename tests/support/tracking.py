"""Publish in the test's own process, which saves importing MLflow again."""

import os
import tempfile
from contextlib import chdir
from functools import cache
from pathlib import Path
from unittest.mock import patch

from sparseloom import cli


@cache
def _empty_store():
    """Made once, as MLflow takes seconds to set one up."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        MlflowClient(f"sqlite:///{folder}/mlflow.db")
        return Path("mlflow.db").read_bytes()


def publish(project, succeeds=True):
    """MLflow caches stores by address and artifact folders by run, so each copy of a project must look new."""
    import mlflow

    if not (store := project.folder / "mlflow.db").exists():
        store.write_bytes(_empty_store())
    address = {"MLFLOW_TRACKING_URI": f"sqlite:///{store}"}
    mlflow.tracking._tracking_service.utils._artifact_repos_cache.clear()
    with chdir(project.folder), patch.dict(os.environ, address):
        try:
            assert (cli.main(["publish"]) == 0) == succeeds
        finally:
            mlflow.set_tracking_uri(None)
    return project.runs()
