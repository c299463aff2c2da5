"""Turn one variant's settings into keyed jobs. Only what its outputs need is planned."""

from sparseloom.io.modelfile import ADAPTIVE
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.data.inventory import Inventory
from sparseloom.pipeline.jobs.job_set import JobSet
from sparseloom.pipeline.jobs.planner.context import MANY, Context
from sparseloom.pipeline.jobs.planner.dictionaries import Dictionaries
from sparseloom.pipeline.jobs.planner.evaluation import Evaluation
from sparseloom.pipeline.jobs.planner.networks import Networks


class Planner:
    def __init__(self, settings: Settings, jobs: JobSet, inventory: Inventory) -> None:
        self._context = Context(settings, jobs, inventory)
        dictionaries = Dictionaries(self._context)
        self._evaluation = Evaluation(self._context, dictionaries, Networks(self._context, dictionaries))

    def stages(self) -> dict[str, str]:
        """Each role's folder."""
        context, settings, evaluation = self._context, self._context.settings, self._evaluation
        for task, section in (("denoise", settings.evaluate), ("inpaint", settings.inpaint)):
            if task == "denoise" or not settings.data.noisy:
                for name in settings.data.test if section.test is None else section.test:
                    evaluation.evaluate(task, name)
        if settings.restore.input:
            evaluation.restore(settings.restore.input)
        for method in settings.evaluate.methods:
            if method != ADAPTIVE:
                evaluation.model(method)
        if trials := settings.evaluate.recovery_trials:
            needs = context.jobs.needs("cupy", MANY, trials * 1e11, 0)
            context.add("recovery", "recover_atoms", {"trials": trials, "seed": settings.seed}, **needs)
        drawn = {role: folder for role, folder in context.stages.items() if role.startswith(("model/", "scores/"))}
        context.add("figures", "draw_figures", {}, drawn)
        return context.stages
