"""Bring MLflow up to date with `results/`. Repeating this adds nothing twice."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from sparseloom.core.errors import InputError
from sparseloom.pipeline.jobs.variant import Variant, stored_variants
from sparseloom.pipeline.locations import ARTIFACTS, RESULTS
from sparseloom.pipeline.tracking import contents
from sparseloom.pipeline.tracking.destination import (
    IMPATIENT_MLFLOW,
    QUIET_MLFLOW,
    Destination,
    without_credentials,
)

KEY_TAG, COMPLETE_TAG = "sparseloom.key", "sparseloom.complete"
BATCH = 800


@contextmanager
def reporting_failures(destination: Destination) -> Iterator[None]:
    """MLflow and the drivers under it raise many kinds of error, whose text may hold credentials."""
    try:
        yield
    except Exception as error:
        raise InputError(f"MLflow at {destination.shown} was not updated ({describe(error)})") from None


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {without_credentials(' '.join(str(error).split()))[:200]}"


class Publisher:
    """`alive` is called after each answer from the store."""

    def __init__(self, destination: Destination, alive: Callable[[], None] = lambda: None) -> None:
        os.environ.update(IMPATIENT_MLFLOW | dict(os.environ) | QUIET_MLFLOW)
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        import mlflow

        alive()
        RESULTS.mkdir(exist_ok=True)
        self._entities, self._alive, self._lock = mlflow.entities, alive, FileLock(RESULTS / ".publish.lock")
        mlflow.set_tracking_uri(destination.uri)
        with self._lock:  # processes that create one SQLite store together crash
            self._client = mlflow.MlflowClient(destination.uri)
            experiment = self._client.get_experiment_by_name(destination.experiment)
            self.is_new = experiment is None
            self.experiment_id = self._create(destination) if self.is_new else experiment.experiment_id
            if experiment and experiment.lifecycle_stage == "deleted":
                self._client.restore_experiment(self.experiment_id)
        alive()

    def _create(self, destination: Destination) -> str:
        location = None if destination.is_server else ARTIFACTS.absolute().as_uri()
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return self._client.create_experiment(destination.experiment, location, tags)
        except Exception:
            if rival := self._client.get_experiment_by_name(destination.experiment):  # from another folder
                return rival.experiment_id
            raise

    def _run_of(self, variant: Variant, revive: bool) -> Any:
        """None if the user deleted it and has not asked for it again."""
        query = f"tags.`{KEY_TAG}` = '{variant.key}'"
        found = self._client.search_runs([self.experiment_id], query, self._entities.ViewType.ALL, 1)
        if not found:
            return self._client.create_run(self.experiment_id, tags={KEY_TAG: variant.key}, run_name=variant.name)
        if found[0].info.lifecycle_stage == "deleted":
            if not revive:
                return None
            self._client.restore_run(found[0].info.run_id)
        return found[0]

    def _log_metrics(self, run: Any, variant: Variant) -> None:
        by_name: dict[str, list[contents.Point]] = {}
        for point in contents.points(variant):
            by_name.setdefault(point.name, []).append(point)
        fresh = []
        for name, points in by_name.items():
            if name in run.data.metrics:
                history = self._client.get_metric_history(run.info.run_id, name) if points[-1].step else []
                known = {metric.step for metric in history} | {0}
                points = [point for point in points if point.step not in known]
                self._alive()
            fresh += [self._entities.Metric(p.name, p.value, int(1000 * p.time), p.step) for p in points]
        for start in range(0, len(fresh), BATCH):
            self._client.log_batch(run.info.run_id, metrics=fresh[start : start + BATCH])
            self._alive()

    def _log_artifacts(self, run_id: str, variant: Variant) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in contents.artifacts(variant):
                parent, _, base = name.rpartition("/")
                Path(folder, base).write_bytes(content)
                self._client.log_artifact(run_id, str(Path(folder, base)), parent or None)
                self._alive()

    def publish(self, variant: Variant, running: bool = False, revive: bool = False) -> None:
        with self._lock:
            run = self._run_of(variant, revive)
            self._alive()
            if run is None or COMPLETE_TAG in run.data.tags:
                return
            run_id, complete = run.info.run_id, contents.is_complete(variant)
            params = [self._entities.Param(*pair) for pair in variant.params.items() if pair[0] not in run.data.params]
            tags = [self._entities.RunTag(*pair) for pair in contents.tags(variant).items()]
            self._client.log_batch(run_id, params=params, tags=tags)
            self._log_metrics(run, variant)
            if complete:
                self._log_artifacts(run_id, variant)
                self._client.set_terminated(run_id)
                self._client.set_tag(run_id, COMPLETE_TAG, "true")
            elif running:
                self._client.update_run(run_id, "RUNNING")
            else:
                self._client.set_terminated(run_id, "FAILED")

    def publish_stored(self, but: tuple[str, ...] = ()) -> int:
        """Every variant in `results/` that has anything to show. Returns their number."""
        variants = [each for each in stored_variants() if contents.state_of(each) and each.key not in but]
        for variant in variants:
            self.publish(variant)
        return len(variants)
