"""The plan of a run: every variant, and every job that they need."""

from pathlib import Path

from sparseloom.pipeline.config.loading import expand, flatten, preset_layer, show, validate
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.data.inventory import Inventory
from sparseloom.pipeline.jobs.job import RECORD
from sparseloom.pipeline.jobs.job_set import JobSet, Placement
from sparseloom.pipeline.jobs.planner import Planner
from sparseloom.pipeline.jobs.variant import Variant


class Plan:
    def __init__(
        self, settings: Settings, placement: Placement | None = None, inventory: Inventory | None = None
    ) -> None:
        self.settings, self.inventory = settings, inventory or Inventory()
        self.jobs = JobSet(settings.device, placement or Placement())
        self.variants = []
        for swept, each in expand(settings):
            name = ", ".join(f"{key}={value}" for key, value in swept.items())
            params = {key: show(value) for key, value in flatten(each).items()}
            stages = Planner(each, self.jobs, self.inventory).stages()
            self.variants.append(Variant(name or _changes(params, settings), swept, params, stages))
        # The report is told the swept values only, so that moving a folder of images reruns nothing.
        shown = [{"swept": each.swept, "stages": each.stages} for each in self.variants]
        folders = {folder: folder for each in self.variants for folder in each.stages.values()}
        self.report = self.jobs.add("report", {"variants": shown}, folders)

    def libraries(self, finished_too: bool = False) -> list[str]:
        """What the unfinished stages would use on a GPU."""
        jobs = (self.jobs[folder] for variant in self.variants for folder in variant.stages.values())
        needed = {job.execution["library"] for job in jobs if finished_too or not (job.folder / RECORD).exists()}
        return sorted(needed - {None})

    def freeze(self) -> None:
        for job in self.jobs.values():
            job.save()
        self.save_variants()

    def save_variants(self) -> None:
        for variant in self.variants:
            variant.save()
        self.inventory.save()


def _changes(params: dict[str, str], settings: Settings) -> str:
    """A name for a lone run: its preset, and the first few settings that differ from it."""
    preset = settings.preset
    usual = {key: show(value) for key, value in flatten(validate(preset_layer(preset) if preset else {})).items()}
    brief = params | {"data.test": ",".join(settings.data.test) or "none", "data.train": Path(settings.data.train).name}
    changed = [f"{key}={brief[key]}" for key, value in params.items() if value != usual[key]]
    changed.sort(key=lambda text: text.startswith("data."))
    more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
    return ", ".join(filter(None, [preset, *changed[:3]])) + more or "default"
