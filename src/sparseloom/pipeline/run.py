"""One run of the workflow, as the main Snakemake process sees it: plan, start, and finish."""

import atexit
import sys
from pathlib import Path
from typing import Any

from snakemake.cli import parse_args

from sparseloom.backend import choose_device, visible_gpus
from sparseloom.errors import InputError
from sparseloom.pipeline import summary
from sparseloom.pipeline.cleaning import hold_results
from sparseloom.pipeline.config import load_settings
from sparseloom.pipeline.job import RECORD
from sparseloom.pipeline.plan import Plan
from sparseloom.pipeline.tracking.destination import Destination, runs_page
from sparseloom.pipeline.tracking.tracker import Tracker
from sparseloom.shutdown import skip_final_collection


class Run:
    def __init__(self, workflow: Any) -> None:
        self._workflow, self._started = workflow, False
        try:
            settings = load_settings(workflow.config, workflow.overwrite_configfiles or ())
            self.plan = Plan(settings, self._uses_gpus(settings.device))
        except (InputError, OSError) as error:
            sys.exit(f"error: {error}")
        self._tracker = Tracker(Destination.of(settings.tracking), self.plan.variants)
        skip_final_collection()
        atexit.register(self._finish)  # Snakemake's handlers do not fire when there is nothing to do

    def _on_cluster(self) -> bool:
        """Snakemake picks its executor only after reading the Snakefile, but a cluster always has `--jobs`."""
        return self._workflow.resource_settings.nodes is not None and parse_args(sys.argv[1:])[1].executor not in (
            None,
            "local",
        )

    def _uses_gpus(self, device: str) -> bool:
        if self._on_cluster():  # whose submit host need have none
            return device == "cuda"
        if device == "cuda":
            choose_device(device)
        count = 0 if device == "cpu" else len(visible_gpus())
        if count and "gpu" not in self._workflow.global_resources:
            self._workflow.register_resource("gpu", count)
        return count > 0

    def targets(self) -> list[str]:
        folders = {folder for variant in self.plan.variants for folder in variant.stages.values()}
        return [f"{folder}/{RECORD}" for folder in (*sorted(folders), self.plan.report)]

    def start(self) -> None:
        try:
            self._in_use = hold_results(exclusive=False)
            self.plan.freeze()
        except OSError as error:
            sys.exit(f"error: {error}")
        self._started = True
        self._tracker.start()

    def _finish(self) -> None:
        if self._workflow.scheduler is None or self._workflow.dryrun:
            return
        try:
            self._conclude(all(Path(target).exists() for target in self.targets()))
        except OSError as error:
            print(f"error: {error}", file=sys.stderr)

    def _conclude(self, complete: bool) -> None:
        variants, destination = self.plan.variants, self._tracker.destination
        if complete:
            summary.link_results(variants, Path(self.plan.report))
            print(f"\n{summary.results_table(variants)}\n", flush=True)
        if complete and not self._started:
            self.plan.save_variants()
        experiment = self._tracker.finish() if complete or self._started else None
        if complete:
            page = runs_page(destination.shown, experiment) if experiment and destination.is_server else None
            print(summary.whereabouts(variants, page))
