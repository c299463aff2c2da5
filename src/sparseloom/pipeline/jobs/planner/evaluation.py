"""The jobs that apply models: to test sets, and to the user's own files."""

from pathlib import Path
from typing import Any, NamedTuple

from sparseloom.core.errors import InputError
from sparseloom.io.modelfile import ADAPTIVE
from sparseloom.pipeline.config.own_parts import names_code
from sparseloom.pipeline.data import datasets
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.job import InputFile
from sparseloom.pipeline.jobs.planner.context import MANY, Context
from sparseloom.pipeline.jobs.planner.dictionaries import Dictionaries
from sparseloom.pipeline.jobs.planner.images import ImageSet
from sparseloom.pipeline.jobs.planner.networks import Networks, channels_of

WINDOW_PLANES = 6  # a stack takes the memory of this many single pictures


class Applied(NamedTuple):
    """What a job needs in order to restore images with one method."""

    kind: str  # dictionary, adaptive, network, module or function
    architecture: dict[str, Any]
    settings: dict[str, Any]
    inputs: dict[str, str]
    files: dict[str, list[InputFile]]
    depth: int = 1  # of a dictionary's patches


class Evaluation:
    def __init__(self, context: Context, dictionaries: Dictionaries, networks: Networks) -> None:
        self._context, self._settings, self._jobs = context, context.settings, context.jobs
        self._dictionaries, self._networks = dictionaries, networks

    def model(self, method: str) -> str:
        return self._networks.denoiser if method == "lista" else self._dictionaries.model(method)

    def _applying(self, kind: str, architecture: dict[str, Any], pixels: float, largest: float) -> dict[str, Any]:
        """The code that a job reaches which restores images with this kind of model, and its resources."""
        held = 60 * self._context.channels * largest + 2**29
        if kind in ("dictionary", "adaptive"):
            flops = sizing.coding_flops(pixels, self._settings.dictionary.n_atoms, self._context.length, 16)
            flops = sizing.ADAPTIVE_FLOPS * pixels * self._context.channels if kind == "adaptive" else flops
            return self._jobs.needs("cupy", MANY, flops, held) | {"without": ("lista", "training")}
        flops = sizing.network_flops(pixels, architecture)
        if kind == "network":
            return self._jobs.needs("torch", MANY, flops, held) | {"without": ("dictionary", "coding", "training")}
        needs = self._jobs.needs("torch" if kind == "module" else None, MANY, flops, held + 1000 * largest)
        return needs | {"without": ("dictionary", "coding", "lista")}

    def _trained(self, task: str, method: str) -> Applied:
        if method == ADAPTIVE:
            return Applied("adaptive", {}, {"model": ADAPTIVE}, {}, {})
        if method != "lista":
            return Applied("dictionary", {}, {}, {"model": self.model(method)}, {}, self._context.depth)
        networks = self._networks
        inputs = {"model": networks.inpainter if task == "inpaint" else networks.denoiser}
        return Applied("module" if networks.module else "network", networks.network[0], networks.module, inputs, {})

    def _baseline(self, task: str, key: str, source: str) -> Applied:
        inventory, channels = self._context.inventory, self._context.channels
        if source == ADAPTIVE and task == "denoise":
            return self._trained(task, source)
        if names_code(source):
            return Applied("function", sizing.UNKNOWN_NETWORK, {"function": inventory.code(key, source)}, {}, {})
        if source.endswith(".py"):
            raise InputError(f"{key}: name the function too, as {source}:name")
        file, description = inventory.model(key, source)
        if (kind := description.get("kind")) == "module":
            raise InputError(f"{key}: {source} is only the weights of your own module: name a function that uses it")
        if kind not in ("dictionary", "network") or description.get("task", task) != task:
            raise InputError(f"{key}: {source} is not a model that was trained to {task}")
        if channels_of(description) not in (1, channels):
            raise InputError(f"{key}: {source} is for colour images, but data.colour is not set")
        return Applied(
            kind, description.get("architecture", {}), {}, {}, {"model": [file]}, description.get("depth", 1)
        )

    def _yardstick(self) -> dict[str, Applied]:
        """What a user would have without training on noisy images."""
        (architecture, files), module = self._networks.network, self._networks.module
        if not files:
            return {"shipped": self._baseline("denoise", "lista", "grey")}
        kind = "module" if module else "network"
        return {"untrained": Applied(kind, architecture, module, {}, {"model": files["pretrained"]})}

    def _refuse_overlap(self, key: str, files: list[InputFile]) -> None:
        inventory, axes = self._context.inventory, self._settings.data.axes
        training = [*self._context.training.files, *self._context.training.noisy]
        seen = {c.picture: file for file, c in zip(training, inventory.contents(training, axes)) if not c.blank}
        for file, content in zip(files, inventory.contents(files, axes)):
            if content.picture in seen:
                raise InputError(
                    f"{key}: {file.path} is the same picture as {seen[content.picture].path} in data.train"
                )

    def _test(self, task: str, name: str, images: ImageSet) -> tuple[dict[str, Any], dict[str, list[InputFile]]]:
        """The settings and files that all methods share."""
        chosen, source = self._settings.evaluate, self._settings.data.test[name]
        no_truth = self._settings.data.noisy and not images.noisy
        if no_truth and chosen.metrics:
            raise InputError(f"evaluate.metrics needs clean images, but data.test.{name} has none: data.noisy is set")
        code = {n: self._context.inventory.code(f"evaluate.metrics.{n}", text) for n, text in chosen.metrics.items()}
        settings = self._context.reading | {"task": task, "noisy": no_truth}
        settings |= {"metrics": code, "save_images": chosen.save_images}
        if task == "denoise" and not no_truth:
            settings["neighbours"] = chosen.neighbours
        if task == "denoise" and images.noisy:
            return settings, images.by_role()
        normalised = source in datasets.CONTRAST_NORMALISED and not Path(source).exists()
        settings |= {"draws": chosen.draws, "contrast_normalised": normalised}
        if task == "inpaint":
            masks = self._networks.masks
            settings["missing"] = None if masks else self._settings.inpaint.missing
            return settings | self._networks.mask_settings, {"images": images.files} | masks
        return settings | ({} if no_truth else {"sigmas": sorted(set(chosen.sigmas))}), images.by_role()

    def _check_depth(self, method: str, depth: int, name: str, settings: dict[str, Any], images: ImageSet) -> None:
        """A dictionary of 3-D patches can only denoise stacks."""
        subject = f"{method} is a dictionary of depth {depth}"
        if settings["task"] == "inpaint":
            raise InputError(f"{subject}, which cannot inpaint: leave it out of inpaint.methods or inpaint.baselines")
        if not settings.get("neighbours"):
            raise InputError(f"{subject}, which needs evaluate.neighbours, and clean images in data.test.{name}")
        for file in images.noisy or images.files:
            if any(longest < depth for _, longest, *_ in self._context.inventory.sequences(file, settings["axes"])):
                raise InputError(f"data.test.{name}: {subject}, but {file.path} has fewer planes along Z, T or pages")

    def evaluate(self, task: str, name: str) -> None:
        """Every method and baseline of a task, on one test set."""
        section, chosen = ("evaluate" if task == "denoise" else "inpaint"), self._settings.evaluate
        methods, baselines = getattr(self._settings, section).methods, getattr(self._settings, section).baselines
        if not methods and not baselines:
            return
        images = self._context.images(f"data.test.{name}", self._settings.data.test[name])
        settings, files = self._test(task, name, images)
        # Nothing can leak without learning, or without truth.
        if set(methods) - {"dct", ADAPTIVE} and not settings["noisy"]:
            self._refuse_overlap(f"data.test.{name}", images.files)
        sizes = [(count, height * width) for count, height, width in images.planes]
        pixels = chosen.draws * len(chosen.sigmas) * sum(count * size for count, size in sizes)
        window = WINDOW_PLANES if settings.get("neighbours") else 1
        largest = max(min(count, window) * size for count, size in sizes)
        applied = {method: self._trained(task, method) for method in methods}
        if self._settings.data.noisy and "lista" in methods:
            applied |= self._yardstick()
        applied |= {n: self._baseline(task, f"{section}.baselines.{n}", source) for n, source in baselines.items()}
        for method, each in applied.items():
            if each.depth > 1:
                self._check_depth(method, each.depth, name, settings, images)
            options = self._applying(each.kind, each.architecture, pixels, largest)
            job = ("evaluate", settings | each.settings, each.inputs, files | each.files)
            self._context.add(f"scores/{task}/{method}/{name}", *job, **options)

    def restore(self, source: str) -> None:
        chosen = self._settings.restore
        # Not opened here: one unreadable file must not keep the others from being restored.
        files = self._context.inventory.files("restore.input", source)
        sizes = [Path(file.path).stat().st_size for file in files]
        on_gpu = self._jobs.on_gpu("torch" if chosen.method == "lista" else "cupy")
        batches = sizing.file_batches(sizes, chosen.files_per_job, on_gpu)
        most = max(sum(sizes[batch.start : batch.stop]) for batch in batches)
        applied = self._trained("denoise", chosen.method)
        if applied.depth > 1 and not chosen.neighbours:
            raise InputError(f"restore.method is a dictionary of depth {applied.depth}, which needs restore.neighbours")
        options = self._applying(applied.kind, applied.architecture, 4 * most, min(4 * max(sizes), 2**26))
        options["batches"] = [f"{batch.start}-{batch.stop}" for batch in batches] if len(batches) > 1 else []
        options["unreadable"] = self._context.inventory.unreadable.get(source, [])
        settings = chosen.model_dump(include={"sigma", "dtype", "neighbours"})
        settings |= {"axes": self._settings.data.axes} | applied.settings
        self._context.add("restored", "restore", settings, applied.inputs, {"images": files}, **options)
