"""The jobs that apply models: to test sets, and to the user's own files."""

from pathlib import Path
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.pipeline.data import datasets
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.job import InputFile
from sparseloom.pipeline.jobs.planner.context import MANY, Context
from sparseloom.pipeline.jobs.planner.dictionaries import Dictionaries
from sparseloom.pipeline.jobs.planner.networks import Networks


class Evaluation:
    def __init__(self, context: Context, dictionaries: Dictionaries, networks: Networks) -> None:
        self._context, self._settings, self._jobs = context, context.settings, context.jobs
        self._dictionaries, self._networks = dictionaries, networks

    def model(self, method: str) -> str:
        return self._networks.denoiser if method == "lista" else self._dictionaries.model(method)

    def _applying(self, method: str, pixels: float, largest: float) -> dict[str, Any]:
        """The code that a job which restores images reaches, and its resources."""
        held = 60 * self._context.channels * largest + 2**29
        if method == "lista":
            needs = self._jobs.needs("torch", MANY, sizing.network_flops(pixels, self._networks.network[0]), held)
            return needs | {"without": ("dictionary", "coding")}
        flops = sizing.coding_flops(pixels, self._settings.dictionary.n_atoms, self._context.length, 16)
        return self._jobs.needs("cupy", MANY, flops, held) | {"without": ("lista",)}

    def _refuse_overlap(self, key: str, files: list[InputFile]) -> None:
        training, axes = self._context.training[0], self._settings.data.axes
        seen = {
            c.picture: file
            for file, c in zip(training, self._context.inventory.contents(training, axes))
            if not c.blank
        }
        for file, content in zip(files, self._context.inventory.contents(files, axes)):
            if content.picture in seen:
                raise InputError(
                    f"{key}: {file.path} is the same picture as {seen[content.picture].path} in data.train"
                )

    def evaluate(self, task: str, method: str, name: str) -> None:
        chosen, source = self._settings.evaluate, self._settings.data.test[name]
        images, planes = self._context.images(f"data.test.{name}", source)
        if not self._settings.data.noisy:  # without clean images, nothing can leak
            self._refuse_overlap(f"data.test.{name}", images)
        files = {"images": images} | (self._networks.masks if task == "inpaint" else {})
        normalised = source in datasets.CONTRAST_NORMALISED and not Path(source).exists()
        settings = self._context.reading | {"task": task, "draws": chosen.draws, "contrast_normalised": normalised}
        if task == "inpaint":
            settings["missing"] = None if self._networks.masks else self._settings.inpaint.missing
            settings |= self._networks.mask_settings
        elif not self._settings.data.noisy:
            settings["sigmas"] = sorted(set(chosen.sigmas))
        pixels = chosen.draws * len(chosen.sigmas) * sum(count * height * width for count, height, width in planes)
        options = self._applying(method, pixels, max(height * width for _, height, width in planes))
        model = self._networks.inpainter if (task, method) == ("inpaint", "lista") else self.model(method)
        self._context.add(f"scores/{task}/{method}/{name}", "evaluate", settings, {"model": model}, files, **options)

    def restore(self, source: str) -> None:
        chosen = self._settings.restore
        # Not opened here: one unreadable file must not keep the others from being restored.
        files = self._context.inventory.files("restore.input", source)
        sizes = [Path(file.path).stat().st_size for file in files]
        on_gpu = self._jobs.on_gpu("torch" if chosen.method == "lista" else "cupy")
        batches = sizing.file_batches(sizes, chosen.files_per_job, on_gpu)
        most = max(sum(sizes[batch.start : batch.stop]) for batch in batches)
        options = self._applying(chosen.method, 4 * most, min(4 * max(sizes), 2**26))
        options["batches"] = [f"{batch.start}-{batch.stop}" for batch in batches] if len(batches) > 1 else []
        options["unreadable"] = self._context.inventory.unreadable.get(source, [])
        settings = {"sigma": chosen.sigma, "axes": self._settings.data.axes}
        self._context.add(
            "restored", "restore", settings, {"model": self.model(chosen.method)}, {"images": files}, **options
        )
