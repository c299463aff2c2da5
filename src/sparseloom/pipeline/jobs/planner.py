"""Turn one variant's settings into keyed jobs. Only what its outputs need is planned."""

from functools import cached_property
from pathlib import Path
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.dictionary import defaults
from sparseloom.io.modelfile import model_path, read_model
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.data import datasets
from sparseloom.pipeline.data.inventory import Inventory
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.job import InputFile
from sparseloom.pipeline.jobs.job_set import JobSet

ARCHITECTURE = {"steps", "filters", "filter_size", "stride", "tied", "thresholds"}
RECIPE = {"train_steps", "batch_size", "crop_size", "learning_rate", "optimiser", "loss", "validate_every"}
MANY = 16  # threads; Snakemake lowers it to the cores that there are
MIN_SIDE = 16


class Planner:
    def __init__(self, settings: Settings, jobs: JobSet, inventory: Inventory) -> None:
        self._settings, self._jobs, self._inventory = settings, jobs, inventory
        self._channels = 3 if settings.data.colour else 1
        self._reading = {"channels": self._channels, "axes": settings.data.axes, "noisy": settings.data.noisy}
        self._length = settings.dictionary.patch_size**2 * self._channels
        self._stages: dict[str, str] = {}

    def stages(self) -> dict[str, str]:
        """Each role's folder."""
        settings = self._settings
        for task, section in (("denoise", settings.evaluate), ("inpaint", settings.inpaint)):
            if task == "denoise" or not settings.data.noisy:
                for name in settings.data.test if section.test is None else section.test:
                    for method in section.methods:
                        self._evaluate(task, method, name)
        if settings.restore.input:
            self._restore(settings.restore.input)
        for method in settings.evaluate.methods:
            self._model(method)
        if trials := settings.evaluate.recovery_trials:
            needs = self._jobs.needs("cupy", MANY, trials * 1e11, 0)
            self._add("recovery", "recover_atoms", {"trials": trials, "seed": settings.seed}, **needs)
        drawn = {role: folder for role, folder in self._stages.items() if role.startswith(("model/", "scores/"))}
        self._add("figures", "draw_figures", {}, drawn)
        return self._stages

    def _add(self, role: str, *job: Any, **options: Any) -> str:
        self._stages[role] = self._jobs.add(*job, **options)
        return self._stages[role]

    def _images(self, key: str, source: str) -> tuple[list[InputFile], list[tuple[int, int, int]]]:
        """The files, and their planes as (how many, height, width)."""
        files = self._inventory.files(key, source)
        contents = self._inventory.contents(files, self._settings.data.axes)
        if all(content.blank for content in contents):
            raise InputError(f"{key}: every image in {source} is blank")
        return files, [(count, height, width) for content in contents for count, height, width, _ in content.shapes]

    @cached_property
    def _training(self) -> tuple[list[InputFile], list[tuple[int, int, int]]]:
        return self._images("data.train", self._settings.data.train)

    @cached_property
    def _store(self) -> str:
        (files, planes), data = self._training, self._settings.data
        side = max(2 * self._settings.dictionary.patch_size, MIN_SIDE)
        if all(min(height, width) < side for _, height, width in planes):
            raise InputError(f"data.train: no image in {data.train} is {side} pixels or more on each side")
        settings = (
            self._reading | data.model_dump(include={"validation_share", "normalised_copies"}) | {"min_side": side}
        )
        pixels = [height * width * self._channels for _, height, width in planes]
        needs = self._jobs.needs(None, 1, 1e3 * sum(n * p for (n, _, _), p in zip(planes, pixels)), 40 * max(pixels))
        return self._add("images", "prepare_images", settings, files={"images": files}, **needs)

    @cached_property
    def _patch_count(self) -> int:
        chosen, size = self._settings.dictionary, self._settings.dictionary.patch_size
        there = sum(n * max(height - size + 1, 0) * max(width - size + 1, 0) for n, height, width in self._training[1])
        if there < chosen.n_shards:
            raise InputError(f"dictionary.n_shards ({chosen.n_shards}) exceeds the {there} patches in data.train")
        return min(chosen.n_patches, there)

    @cached_property
    def _patches(self) -> str:
        settings = self._settings.dictionary.model_dump(include={"patch_size", "n_patches", "n_shards"})
        needs = self._jobs.needs(None, 1, 1e5 * self._patch_count, 100 * self._patch_count + 5e8)
        inputs = {"images": self._store}
        return self._add("patches", "extract_patches", settings | {"seed": self._settings.seed}, inputs, **needs)

    def _coding_needs(self, threads: int, passes: int, share: float = 1.0) -> dict[str, Any]:
        chosen = self._settings.dictionary
        flops = sizing.coding_flops(passes * share * self._patch_count, chosen.n_atoms, self._length, chosen.sparsity)
        held = 4 * self._length * self._patch_count / chosen.n_shards * min(10 * threads, chosen.n_shards)
        return self._jobs.needs("cupy", threads, flops, held + 60 * threads * chosen.n_atoms**2)

    def _split_merge(self) -> str:
        chosen = self._settings.dictionary
        s1, s2 = defaults.split_sparsity(chosen.sparsity, chosen.local_sparsity, chosen.merge_sparsity)
        count = chosen.local_atoms or defaults.local_atom_count(chosen.n_atoms, self._length, chosen.n_shards, s1)
        shard_size = self._patch_count // chosen.n_shards
        batches = sizing.shard_batches(chosen.n_shards, shard_size, chosen.shards_per_job, self._jobs.on_gpu("cupy"))
        settings = {"n_atoms": count, "sparsity": s1, "passes": chosen.local_passes}
        needs = self._coding_needs(1, chosen.local_passes, 1 / len(batches))
        inputs = {"patches": self._patches}
        inputs = inputs | {"shards": self._jobs.add("learn_shards", settings, inputs, batches=batches, **needs)}
        settings = chosen.model_dump(include={"n_atoms", "sparsity", "merge_passes", "refine_passes"})
        needs = self._coding_needs(MANY, chosen.refine_passes + 1) | {
            "batches": batches,
            "spread": chosen.refine_as_jobs,
        }
        return self._add("model/split_merge", "merge", settings | {"merge_sparsity": s2}, inputs, **needs)

    @cached_property
    def _network(self) -> tuple[dict[str, Any], dict[str, list[InputFile]]]:
        """The architecture, and the file of a pretrained network."""
        lista = self._settings.lista
        if lista.pretrained is None:
            return lista.model_dump(include=ARCHITECTURE) | {"channels": self._channels}, {}
        _, description = read_model(path := model_path(lista.pretrained))
        if description.get("task") != "denoise" or description["architecture"]["channels"] != self._channels:
            raise InputError(f"lista.pretrained: {path} is not a denoising network for {self._channels} channel(s)")
        return description["architecture"], {"pretrained": [self._inventory.file("model", path)]}

    def _train(self, role: str, rule: str, own: dict[str, Any], inputs: dict[str, str], files: Any) -> str:
        lista, (architecture, _) = self._settings.lista, self._network
        settings = lista.model_dump(include=RECIPE) | {"seed": self._settings.seed} | own
        step_flops = sizing.network_flops(lista.batch_size * lista.crop_size**2, architecture)
        threads = min(max(lista.batch_size, 2), MANY)
        needs = self._jobs.needs("torch", threads, 3 * step_flops * settings["train_steps"], step_flops / 16)
        return self._add(role, rule, settings, inputs | {"images": self._store}, files, "train_lista", **needs)

    def _lista(self) -> str:
        lista, (architecture, files) = self._settings.lista, self._network
        own: dict[str, Any] = {"sigma_range": list(lista.sigma_range)}
        inputs = {}
        if not files:
            own["architecture"] = architecture
            if lista.init != "random":
                inputs["dictionary"] = self._model("split_merge" if lista.init == "dictionary" else "dct")
        return self._train("model/lista", "train_lista", own, inputs, files)

    @cached_property
    def _masks(self) -> dict[str, list[InputFile]]:
        chosen = self._settings.inpaint
        return (
            {"masks": self._inventory.masks("inpaint.masks", chosen.masks, chosen.mask_marks)} if chosen.masks else {}
        )

    @property
    def _mask_settings(self) -> dict[str, Any]:
        return {"mask_marks": self._settings.inpaint.mask_marks} if self._masks else {}

    def _inpainter(self) -> str:
        chosen = self._settings.inpaint
        own = chosen.model_dump(include={"train_steps", "learning_rate"}) | self._mask_settings
        own["missing"] = list(chosen.train_missing or (chosen.missing, chosen.missing))
        return self._train("model/inpaint", "train_inpainting", own, {"denoiser": self._model("lista")}, self._masks)

    def _model(self, name: str) -> str:
        chosen, role = self._settings.dictionary, f"model/{name}"
        if role in self._stages:
            return self._stages[role]
        if name == "dct":
            settings = chosen.model_dump(include={"n_atoms", "patch_size"}) | {"channels": self._channels}
            return self._add(role, "build_dct", settings)
        if name == "standard":
            settings = {
                "n_atoms": chosen.n_atoms,
                "sparsity": chosen.sparsity,
                "passes": chosen.standard_passes,
            }
            needs = self._coding_needs(MANY, chosen.standard_passes)
            return self._add(role, "learn_standard", settings, {"patches": self._patches}, **needs)
        return {"split_merge": self._split_merge, "lista": self._lista, "inpaint": self._inpainter}[name]()

    def _applying(self, method: str, pixels: float, largest: float) -> dict[str, Any]:
        """The code that a job which restores images reaches, and its resources."""
        held = 60 * self._channels * largest + 2**29
        if method == "lista":
            needs = self._jobs.needs("torch", MANY, sizing.network_flops(pixels, self._network[0]), held)
            return needs | {"without": ("dictionary", "coding")}
        flops = sizing.coding_flops(pixels, self._settings.dictionary.n_atoms, self._length, 16)
        return self._jobs.needs("cupy", MANY, flops, held) | {"without": ("lista",)}

    def _refuse_overlap(self, key: str, files: list[InputFile]) -> None:
        training, axes = self._training[0], self._settings.data.axes
        seen = {c.picture: file for file, c in zip(training, self._inventory.contents(training, axes)) if not c.blank}
        for file, content in zip(files, self._inventory.contents(files, axes)):
            if content.picture in seen:
                raise InputError(
                    f"{key}: {file.path} is the same picture as {seen[content.picture].path} in data.train"
                )

    def _evaluate(self, task: str, method: str, name: str) -> None:
        chosen, source = self._settings.evaluate, self._settings.data.test[name]
        images, planes = self._images(f"data.test.{name}", source)
        if not self._settings.data.noisy:  # without clean images, nothing can leak
            self._refuse_overlap(f"data.test.{name}", images)
        files = {"images": images} | (self._masks if task == "inpaint" else {})
        normalised = source in datasets.CONTRAST_NORMALISED and not Path(source).exists()
        settings = self._reading | {"task": task, "draws": chosen.draws, "contrast_normalised": normalised}
        if task == "inpaint":
            settings["missing"] = None if self._masks else self._settings.inpaint.missing
            settings |= self._mask_settings
        elif not self._settings.data.noisy:
            settings["sigmas"] = sorted(set(chosen.sigmas))
        pixels = chosen.draws * len(chosen.sigmas) * sum(count * height * width for count, height, width in planes)
        options = self._applying(method, pixels, max(height * width for _, height, width in planes))
        model = self._model("inpaint" if (task, method) == ("inpaint", "lista") else method)
        self._add(f"scores/{task}/{method}/{name}", "evaluate", settings, {"model": model}, files, **options)

    def _restore(self, source: str) -> None:
        chosen = self._settings.restore
        # Not opened here: one unreadable file must not keep the others from being restored.
        files = self._inventory.files("restore.input", source)
        sizes = [Path(file.path).stat().st_size for file in files]
        on_gpu = self._jobs.on_gpu("torch" if chosen.method == "lista" else "cupy")
        batches = sizing.file_batches(sizes, chosen.files_per_job, on_gpu)
        most = max(sum(sizes[batch.start : batch.stop]) for batch in batches)
        options = self._applying(chosen.method, 4 * most, min(4 * max(sizes), 2**26))
        options["batches"] = [f"{batch.start}-{batch.stop}" for batch in batches] if len(batches) > 1 else []
        options["unreadable"] = self._inventory.unreadable.get(source, [])
        settings = {"sigma": chosen.sigma, "axes": self._settings.data.axes}
        self._add("restored", "restore", settings, {"model": self._model(chosen.method)}, {"images": files}, **options)
