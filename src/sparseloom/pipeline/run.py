"""One run of the workflow, as the main Snakemake process sees it: plan, start, and finish."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from snakemake.cli import parse_args
from snakemake.settings.types import DeploymentMethod, RerunTrigger
from snakemake.utils import available_cpu_count

from sparseloom.core.devices import visible_gpus
from sparseloom.core.errors import InputError
from sparseloom.core.files import write_json
from sparseloom.core.shutdown import skip_final_collection
from sparseloom.pipeline import hooks
from sparseloom.pipeline.config.loading import load_settings
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.jobs import placing, restarting
from sparseloom.pipeline.jobs.audit import Audit
from sparseloom.pipeline.jobs.cleaning import hold_results
from sparseloom.pipeline.jobs.job import RECORD
from sparseloom.pipeline.jobs.links import Links, named_folder, remove_if_ours
from sparseloom.pipeline.jobs.plan import Plan
from sparseloom.pipeline.jobs.records import drop_damaged_notes
from sparseloom.pipeline.locations import CURRENT
from sparseloom.pipeline.reporting import summary
from sparseloom.pipeline.tracking.destination import Destination, runs_page
from sparseloom.pipeline.tracking.tracker import Tracker

# Snakemake's options that start no job.
ONLY_LOOKING = ("dryrun", "touch", "unlock", "dag", "rulegraph", "filegraph", "summary", "lint", "list_rules", "report")


_log = logging.getLogger("sparseloom")


@contextmanager
def _stopping_on_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


class Run:
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow, self._started = workflow, False
        self._forced: set[Path] = set()  # folders that the user forces
        self._void: set[Path] = set()  # records that do not count
        _log.setLevel(logging.INFO)
        _log.addHandler(logging.StreamHandler())
        if workflow.resource_settings.cores is None:  # here, since the default profile would override a site's value
            workflow.resource_settings.cores = workflow.global_resources["_cores"] = available_cpu_count()
        with _stopping_on_errors():
            if workflow.modifier.path_modifier.replace_prefix(str(CURRENT)) != str(CURRENT):
                raise InputError("the sparseloom module writes to results/, and takes no prefix: use --directory")
            settings = load_settings(config, workflow.overwrite_configfiles or ())
            drop_damaged_notes()
            self.plan = self._place(settings)
            self._audit, self.links = Audit(self.plan.jobs), Links(self.plan.variants, Path(self.plan.report))
            self.links.remove_dangling()
        self.names = [named_folder(variant).name for variant in self.plan.variants]
        self._tracker = Tracker(Destination.of(settings.tracking), self.plan.variants)
        skip_final_collection()
        hooks.before_dag(workflow, self._force)
        hooks.rerun_followers(workflow, self._is_ours)
        hooks.before_first_job(workflow, self._start)
        hooks.before_update(workflow, remove_if_ours)
        hooks.after_run(workflow, self._finish)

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

    def records(self) -> list[str]:
        """Of every stage of every variant, and of the parts that have lost a file."""
        folders = {folder for variant in self.plan.variants for folder in variant.stages.values()}
        return sorted(
            {*(f"{folder}/{RECORD}" for folder in (*folders, self.plan.report)), *map(str, self._audit.faults)}
        )

    def is_done(self, record: Path) -> bool:
        """Whether Snakemake will leave this job alone, even if it is told of fewer inputs."""
        return RerunTrigger.INPUT not in self._workflow.rerun_triggers and record not in self._void and record.exists()

    def _force(self) -> None:
        """Have Snakemake run the jobs whose records do not count, and the links to them."""
        dag, links = self._workflow.dag, self.links
        stages = {Path(output).parent.parent for rule in dag.forcerules for output in rule.output}
        files = {links.record(path) if path in links.targets else path for path in map(Path, dag.forcefiles)}
        named = stages | {path.parent for path in files}
        self._forced = {folder for folder in map(Path, self.plan.jobs) if {folder, folder.parent} & named}
        self._void = void = self._audit.void | self._audit.voided_by(self._forced)
        relinked = [*links.outdated(), *(link for link in links.targets if links.record(link) in void)]
        dag.forcefiles.update(map(str, (*filter(Path.exists, void), *relinked)))
        for complaint in self._audit.complaints():
            _log.warning(complaint)

    def _start(self) -> None:
        dag = self._workflow.dag
        with _stopping_on_errors():
            write_json(CURRENT, self.names)
            if not self._is_wanted():
                return
            self._in_use = hold_results(exclusive=False)
            self.plan.freeze()
            if not self._workflow.touch:
                forced = self._forced & {Path(output).parent for job in dag.needrun_jobs() for output in job.output}
                restarting.mark(forced)
                self._audit.discard(forced)
                self.links.freshen()
        self._started = True
        self._tracker.start()

    def _is_ours(self, job: Any) -> bool:
        return any(str(path.parent) in self.plan.jobs or path in self.links.targets for path in map(Path, job.output))

    def _is_wanted(self) -> bool:
        """A user's workflow may be asked for something that needs none of ours."""
        return any(map(self._is_ours, self._workflow.dag.jobs))

    def _finish(self) -> None:
        if self._workflow.scheduler is None or self._workflow.dryrun or not self._is_wanted():
            return
        with _stopping_on_errors():
            audit = Audit(self.plan.jobs, remember=True)
            self._conclude(all(audit.holds(Path(record)) for record in self.records()))

    def _conclude(self, complete: bool) -> None:
        variants, destination = self.plan.variants, self._tracker.destination
        if complete:
            self.links.remove_others()
            print(f"\n{summary.results_table(variants)}\n", flush=True)
        if complete and not self._started:
            self.plan.save_variants()
        experiment = self._tracker.finish() if complete or self._started else None
        links = Links(variants, Path(self.plan.report))
        for link, target in links.taken.items() if complete else ():
            _log.warning("%s is not ours, so it stays as it is. This run's is %s", link, target)
        if complete and not links.outdated():
            page = runs_page(destination.shown, experiment) if experiment and destination.is_server else None
            print(summary.whereabouts(variants, page))
