"""The jobs that train networks."""

from functools import cached_property
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.own_parts import names_code
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.job import InputFile
from sparseloom.pipeline.jobs.planner.context import MANY, Context
from sparseloom.pipeline.jobs.planner.dictionaries import Dictionaries

ARCHITECTURE = {"steps", "filters", "filter_size", "stride", "tied", "thresholds"}
RECIPE = {"train_steps", "batch_size", "crop_size", "learning_rate", "optimiser", "loss", "validate_every"}


def channels_of(description: dict[str, Any]) -> int | None:
    """Of any kind of model file."""
    return description.get("architecture", description).get("channels")


class Networks:
    def __init__(self, context: Context, dictionaries: Dictionaries) -> None:
        self._context, self._settings, self._jobs = context, context.settings, context.jobs
        self._dictionaries = dictionaries

    @cached_property
    def module(self) -> dict[str, Any]:
        """The settings of any job that runs the user's own module, if there is one."""
        reference = self._settings.lista.module
        return {"module": self._context.inventory.code("lista.module", reference)} if reference else {}

    @cached_property
    def network(self) -> tuple[dict[str, Any], dict[str, list[InputFile]]]:
        """The architecture, and the file of a pretrained network."""
        lista, channels = self._settings.lista, self._context.channels
        asked = sizing.UNKNOWN_NETWORK if lista.module else lista.model_dump(include=ARCHITECTURE)
        if lista.pretrained is None:
            return asked | {"channels": channels}, {}
        file, description = self._context.inventory.model("lista.pretrained", lista.pretrained)
        if description.get("task") != "denoise" or channels_of(description) != channels:
            raise InputError(f"lista.pretrained: {file.path} is not a denoising network for {channels} channel(s)")
        if (description["kind"] == "module") != bool(lista.module):
            whose = "our network: leave lista.module out" if lista.module else "your own module: set lista.module"
            raise InputError(f"lista.pretrained: {file.path} holds the weights of {whose}")
        return description.get("architecture", asked | {"channels": channels}), {"pretrained": [file]}

    def _train(self, role: str, rule: str, own: dict[str, Any], inputs: dict[str, str], files: Any) -> str:
        lista, (architecture, _) = self._settings.lista, self.network
        settings = lista.model_dump(include=RECIPE) | {"seed": self._settings.seed} | self.module | own
        if names_code(lista.loss):
            settings["loss"] = self._context.inventory.code("lista.loss", lista.loss)
        step_flops = sizing.network_flops(lista.batch_size * lista.crop_size**2, architecture)
        threads = min(max(lista.batch_size, 2), MANY)
        needs = self._jobs.needs("torch", threads, 3 * step_flops * settings["train_steps"], step_flops / 16)
        # Only the choice after training on noisy images restores any, and with no dictionary.
        needs["without"] = ("coding",) if self._settings.data.noisy else ("restoration",)
        return self._context.add(
            role, rule, settings, inputs | {"images": self._context.store}, files, "train_lista", **needs
        )

    @cached_property
    def denoiser(self) -> str:
        lista, (architecture, files) = self._settings.lista, self.network
        own: dict[str, Any] = {"sigma_range": list(lista.sigma_range)}
        inputs = {}
        if not files and not lista.module:
            own["architecture"] = architecture
            if lista.init != "random":
                if self._context.depth > 1:
                    raise InputError(
                        f"lista.init: a network cannot start from a dictionary of depth {self._context.depth}: "
                        "set lista.init to random, or leave lista out of the methods"
                    )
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
