"""One run of the workflow, as the main Snakemake process sees it: plan, start, and finish."""

import atexit
import logging
import sys
from argparse import Namespace
from contextlib import redirect_stderr
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from snakemake.cli import parse_args
from snakemake.settings.types import DeploymentMethod
from snakemake.utils import available_cpu_count

from sparseloom.core.devices import visible_gpus
from sparseloom.core.errors import InputError
from sparseloom.core.shutdown import skip_final_collection
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.jobs import placing
from sparseloom.pipeline.jobs.cleaning import hold_results
from sparseloom.pipeline.jobs.job import RECORD
from sparseloom.pipeline.jobs.links import link_results
from sparseloom.pipeline.jobs.plan import Plan
from sparseloom.pipeline.reporting import summary
from sparseloom.pipeline.tracking.destination import Destination, runs_page
from sparseloom.pipeline.tracking.tracker import Tracker

# Snakemake's options that start no job.
ONLY_LOOKING = ("dryrun", "touch", "unlock", "dag", "rulegraph", "filegraph", "summary", "lint", "list_rules", "report")


class Run:
    def __init__(self, workflow: Any) -> None:
        self._workflow, self._started = workflow, False
        log = logging.getLogger("sparseloom")
        log.setLevel(logging.INFO)
        log.addHandler(logging.StreamHandler())
        if workflow.resource_settings.cores is None:  # here, since the default profile would override a site's value
            workflow.resource_settings.cores = workflow.global_resources["_cores"] = available_cpu_count()
        try:
            settings = load_settings(workflow.config, workflow.overwrite_configfiles or ())
            self.plan = self._place(settings)
        except (InputError, OSError) as error:
            sys.exit(f"error: {error}")
        self._tracker = Tracker(Destination.of(settings.tracking), self.plan.variants)
        skip_final_collection()
        atexit.register(self._finish)  # Snakemake's handlers do not fire when there is nothing to do

    @cached_property
    def _options(self) -> Namespace:
        """Snakemake applies its executor and most other options only after reading the Snakefile."""
        with redirect_stderr(StringIO()):  # it has named the profiles once already
            return parse_args(sys.argv[1:])[1]

    def _place(self, settings: Settings) -> Plan:
        if self._workflow.resource_settings.nodes is not None and self._options.executor not in (None, "local"):
            return placing.for_cluster(settings)  # which always has `--jobs`
        if settings.device == "cpu" or not visible_gpus():
            return placing.for_cpu(settings)
        if DeploymentMethod.CONDA in self._workflow.deployment_settings.deployment_method:
            plan = placing.for_other_environment(settings)
        else:
            starts_jobs = not any(getattr(self._options, name) for name in ONLY_LOOKING)
            forced = any((self._options.forceall, self._options.force, self._options.forcerun))
            plan = placing.for_this_machine(settings, starts_jobs, forced)
        cards = {card for job in plan.jobs.values() for card in job.execution["cards"]}
        if cards and "gpu" not in self._workflow.global_resources:
            self._workflow.register_resource("gpu", len(cards))
        return plan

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
            link_results(variants, Path(self.plan.report))
            print(f"\n{summary.results_table(variants)}\n", flush=True)
        if complete and not self._started:
            self.plan.save_variants()
        experiment = self._tracker.finish() if complete or self._started else None
        if complete:
            page = runs_page(destination.shown, experiment) if experiment and destination.is_server else None
            print(summary.whereabouts(variants, page))
