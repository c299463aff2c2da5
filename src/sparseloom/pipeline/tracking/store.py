"""Open an MLflow store, and the experiment in it."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from sparseloom.pipeline.locations import ARTIFACTS
from sparseloom.pipeline.tracking.destination import Destination, mlflow_variables


class Client:
    """MLflow's client, which calls `alive` after each answer from the store."""

    def __init__(self, destination: Destination, alive: Callable[[], None]) -> None:
        os.environ.update(mlflow_variables())
        import mlflow

        alive()
        mlflow.set_tracking_uri(destination.uri)
        self._client, self._alive = mlflow.MlflowClient(destination.uri), alive

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            answer = getattr(self._client, name)(*arguments, **options)
            self._alive()
            return answer

        return call


def create_experiment(client: Client, destination: Destination) -> str:
    location = None if destination.is_server else ARTIFACTS.absolute().as_uri()
    tags = {"mlflow.experimentKind": "custom_model_development"}
    try:
        return client.create_experiment(destination.experiment, location, tags)
    except Exception:
        if rival := client.get_experiment_by_name(destination.experiment):  # from another folder
            return rival.experiment_id
        raise


def _active_runs(client: Client, experiment_id: str) -> Iterator[Any]:
    page = client.search_runs([experiment_id])
    yield from page
    while page.token:
        yield from (page := client.search_runs([experiment_id], page_token=page.token))


def restore_empty(client: Client, experiment_id: str) -> None:
    """MLflow brings back every run with an experiment, even those that were deleted one by one."""
    client.restore_experiment(experiment_id)
    for run in list(_active_runs(client, experiment_id)):
        client.delete_run(run.info.run_id)
