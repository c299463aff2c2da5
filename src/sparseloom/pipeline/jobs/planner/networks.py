"""The jobs that train networks."""

from functools import cached_property
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.io.modelfile import model_path, read_model
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.job import InputFile
from sparseloom.pipeline.jobs.planner.context import MANY, Context
from sparseloom.pipeline.jobs.planner.dictionaries import Dictionaries

ARCHITECTURE = {"steps", "filters", "filter_size", "stride", "tied", "thresholds"}
RECIPE = {"train_steps", "batch_size", "crop_size", "learning_rate", "optimiser", "loss", "validate_every"}


class Networks:
    def __init__(self, context: Context, dictionaries: Dictionaries) -> None:
        self._context, self._settings, self._jobs = context, context.settings, context.jobs
        self._dictionaries = dictionaries

    @cached_property
    def network(self) -> tuple[dict[str, Any], dict[str, list[InputFile]]]:
        """The architecture, and the file of a pretrained network."""
        lista = self._settings.lista
        if lista.pretrained is None:
            return lista.model_dump(include=ARCHITECTURE) | {"channels": self._context.channels}, {}
        _, description = read_model(path := model_path(lista.pretrained))
        if description.get("task") != "denoise" or description["architecture"]["channels"] != self._context.channels:
            raise InputError(
                f"lista.pretrained: {path} is not a denoising network for {self._context.channels} channel(s)"
            )
        return description["architecture"], {"pretrained": [self._context.inventory.file("model", path)]}

    def _train(self, role: str, rule: str, own: dict[str, Any], inputs: dict[str, str], files: Any) -> str:
        lista, (architecture, _) = self._settings.lista, self.network
        settings = lista.model_dump(include=RECIPE) | {"seed": self._settings.seed} | own
        step_flops = sizing.network_flops(lista.batch_size * lista.crop_size**2, architecture)
        threads = min(max(lista.batch_size, 2), MANY)
        needs = self._jobs.needs("torch", threads, 3 * step_flops * settings["train_steps"], step_flops / 16)
        return self._context.add(
            role, rule, settings, inputs | {"images": self._context.store}, files, "train_lista", **needs
        )

    @cached_property
    def denoiser(self) -> str:
        lista, (architecture, files) = self._settings.lista, self.network
        own: dict[str, Any] = {"sigma_range": list(lista.sigma_range)}
        inputs = {}
        if not files:
            own["architecture"] = architecture
            if lista.init != "random":
                inputs["dictionary"] = self._dictionaries.model("split_merge" if lista.init == "dictionary" else "dct")
        return self._train("model/lista", "train_lista", own, inputs, files)

    @cached_property
    def masks(self) -> dict[str, list[InputFile]]:
        chosen = self._settings.inpaint
        return (
            {"masks": self._context.inventory.masks("inpaint.masks", chosen.masks, chosen.mask_marks)}
            if chosen.masks
            else {}
        )

    @property
    def mask_settings(self) -> dict[str, Any]:
        return {"mask_marks": self._settings.inpaint.mask_marks} if self.masks else {}

    @cached_property
    def inpainter(self) -> str:
        chosen = self._settings.inpaint
        own = chosen.model_dump(include={"train_steps", "learning_rate"}) | self.mask_settings
        own["missing"] = list(chosen.train_missing or (chosen.missing, chosen.missing))
        return self._train("model/inpaint", "train_inpainting", own, {"denoiser": self.denoiser}, self.masks)
