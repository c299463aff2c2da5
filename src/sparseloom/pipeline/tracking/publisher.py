"""Bring MLflow up to date with `results/`. Repeating this adds nothing twice."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from sparseloom.core.errors import InputError
from sparseloom.pipeline.jobs.variant import Variant, stored_variants
from sparseloom.pipeline.locations import RESULTS
from sparseloom.pipeline.tracking import contents, history, store, view
from sparseloom.pipeline.tracking.destination import Destination, describe
from sparseloom.pipeline.tracking.relocation import follow_move

KEY_TAG, COMPLETE_TAG = "sparseloom.key", "sparseloom.complete"
EDITION_TAG = "sparseloom.edition"  # which results the run holds, as a stage may be run again under its key
METRICS_BATCH, PARAMS_BATCH = 800, 100
RUNS_IN_VIEW, LONGEST_DATA_NAME = 100, 500


class Outcome(NamedTuple):
    current: int
    deleted: int
    failures: list[str]


@contextmanager
def reporting_failures(destination: Destination) -> Iterator[None]:
    """MLflow and the drivers under it raise many kinds of error, whose text may hold credentials."""
    try:
        yield
    except Exception as error:
        raise InputError(f"MLflow at {destination.shown} was not updated ({describe(error)})") from None


class Publisher:
    """`revive` is for a workflow that runs: it brings back what the user deleted of the variants that it publishes."""

    def __init__(
        self, destination: Destination, alive: Callable[[], None] = lambda: None, revive: bool = False
    ) -> None:
        RESULTS.mkdir(exist_ok=True)
        self._lock, self._revive = FileLock(RESULTS / ".publish.lock"), revive
        self._sent: dict[tuple[str, str], set[tuple[int, int]]] = {}  # steps and times, by run and metric
        with self._lock:  # processes that create one SQLite store together crash
            self._client = client = store.Client(destination, alive)
            experiment = client.get_experiment_by_name(destination.experiment)
            if destination.is_database:
                follow_move(destination.uri)
            self.is_new = experiment is None
            self.experiment_id = (
                experiment.experiment_id if experiment else store.create_experiment(client, destination)
            )
            self.is_deleted = not self.is_new and experiment.lifecycle_stage == "deleted"
            if self.is_deleted and revive:
                store.restore_empty(client, self.experiment_id)
                self.is_deleted = False
        from mlflow import entities

        self._entities = entities

    def _run_of(self, variant: Variant, complete: bool) -> Any:
        """None if the user deleted it and has not asked for it again."""
        query = f"tags.`{KEY_TAG}` = '{variant.key}'"
        found = self._client.search_runs([self.experiment_id], query, self._entities.ViewType.ALL, 1)
        if not found:
            start = history.started(variant, complete)
            return self._client.create_run(
                self.experiment_id, start and int(1000 * start), {KEY_TAG: variant.key}, view.run_name(variant)
            )
        if found[0].info.lifecycle_stage == "deleted":
            if not self._revive:
                return None
            self._client.restore_run(found[0].info.run_id)
        return found[0]

    def _log_description(self, run: Any, variant: Variant) -> None:
        entities, run_id = self._entities, run.info.run_id
        if run.info.run_name == variant.name:  # and not one that the user chose
            self._client.update_run(run_id, name=view.run_name(variant))
        used = history.settings_used(variant)
        params = [entities.Param(name, value) for name, value in used.items() if name not in run.data.params]
        for start in range(0, len(params), PARAMS_BATCH):
            self._client.log_batch(run_id, params=params[start : start + PARAMS_BATCH])
        self._client.log_batch(run_id, tags=[entities.RunTag(*pair) for pair in contents.tags(variant).items()])
        if not run.inputs.dataset_inputs and (inputs := list(map(self._input, history.data_sets(variant)))):
            self._client.log_inputs(run_id, inputs)

    def _input(self, data: history.DataSet) -> Any:
        source, profile = json.dumps({"uri": data.folder}), json.dumps({"files": data.files})
        dataset = self._entities.Dataset(data.name[-LONGEST_DATA_NAME:], data.digest, "local", source, None, profile)
        return self._entities.DatasetInput(dataset, [self._entities.InputTag("mlflow.data.context", data.use)])

    def _log_metrics(self, run: Any, variant: Variant) -> None:
        run_id, fresh = run.info.run_id, []
        for point in contents.points(variant):
            if (run_id, point.name) not in self._sent:
                stored = self._client.get_metric_history(run_id, point.name) if point.name in run.data.metrics else []
                self._sent[run_id, point.name] = {(metric.step, metric.timestamp) for metric in stored}
            metric = self._entities.Metric(point.name, point.value, int(1000 * point.time), point.step)
            if (metric.step, metric.timestamp) not in self._sent[run_id, point.name]:
                fresh.append(metric)
        for start in range(0, len(fresh), METRICS_BATCH):
            self._client.log_batch(run_id, metrics=(batch := fresh[start : start + METRICS_BATCH]))
            for metric in batch:
                self._sent[run_id, metric.key].add((metric.step, metric.timestamp))

    def _log_artifacts(self, run: Any, variant: Variant) -> None:
        from sparseloom.pipeline.tracking.models import log_models

        with tempfile.TemporaryDirectory() as folder:
            for name, read in contents.artifacts(variant).items():
                parent, _, base = name.rpartition("/")
                Path(folder, base).write_bytes(read())
                self._client.log_artifact(run.info.run_id, str(Path(folder, base)), parent or None)
        log_models(self._client, run, contents.model_files(variant))

    def _holds(self, run: Any, variant: Variant, edition: str) -> bool:
        if run.data.tags.get(EDITION_TAG) != edition or run.info.status != "FINISHED":
            return False
        names = contents.artifacts(variant).keys()
        folders = {name.rpartition("/")[0] or None for name in names}
        return names <= {file.path for each in folders for file in self._client.list_artifacts(run.info.run_id, each)}

    def publish(self, variant: Variant, running: bool = False) -> bool:
        """False if its run stays deleted."""
        with self._lock:
            edition, complete = contents.edition(variant), contents.is_complete(variant)
            if (run := self._run_of(variant, complete)) is None:
                return False
            if self._holds(run, variant, edition) if complete else COMPLETE_TAG in run.data.tags and not self._revive:
                return True  # a finished run outlives its results
            run_id = run.info.run_id
            self._log_description(run, variant)
            self._log_metrics(run, variant)
            if running and not complete:
                self._client.update_run(run_id, "RUNNING")
                return True
            if complete:
                self._log_artifacts(run, variant)
            end = run.info.start_time + int(1000 * history.working_seconds(variant))
            self._client.set_terminated(run_id, "FINISHED" if complete else "FAILED", end)
            if complete:
                marks = {COMPLETE_TAG: "true", EDITION_TAG: edition}
                self._client.log_batch(run_id, tags=[self._entities.RunTag(*pair) for pair in marks.items()])
            return True

    def publish_stored(self, but: tuple[str, ...] = ()) -> Outcome:
        """Every variant in `results/` that has anything to show. A damaged one does not keep the others out."""
        done, failures = [], []
        for variant in (each for each in stored_variants() if contents.state_of(each) and each.key not in but):
            try:
                done.append(self.publish(variant))
            except (FileNotFoundError, InputError, json.JSONDecodeError) as error:
                failures.append(f"{view.run_name(variant)}: {error}")
        return Outcome(done.count(True), done.count(False), failures)

    def save_view(self) -> None:
        runs = self._client.search_runs([self.experiment_id], f"tags.`{KEY_TAG}` != ''", max_results=RUNS_IN_VIEW)
        if (wanted := view.saved_view(runs)) != self._client.get_experiment(self.experiment_id).tags.get(view.VIEW_TAG):
            self._client.set_experiment_tag(self.experiment_id, view.VIEW_TAG, wanted)
