"""The jobs that make dictionaries."""

from functools import cached_property
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.dictionary import defaults
from sparseloom.dictionary.signals import PIECE
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.planner.context import MANY, Context

SHARED_SETTINGS = {"init", "penalty", "nonnegative", "update"}
MERGE_SETTINGS = ("n_atoms", "sparsity", "merge_sparsity", "merge_passes", "refine_passes")


class Dictionaries:
    def __init__(self, context: Context) -> None:
        self._context, self._settings, self._jobs = context, context.settings, context.jobs

    def model(self, name: str) -> str:
        """The folder of `dct`, `standard` or `split_merge`."""
        chosen, role = self._settings.dictionary, f"model/{name}"
        if role in self._context.stages:
            return self._context.stages[role]
        if name == "dct":
            settings = chosen.model_dump(include={"n_atoms", "patch_size", "patch_depth"})
            settings["channels"] = self._context.channels
            return self._context.add(role, "build_dct", settings)
        if name == "standard":
            settings = chosen.model_dump(include={"n_atoms", *SHARED_SETTINGS}) | {"passes": chosen.standard_passes}
            settings["sparsity"] = defaults.objective_of(vars(chosen)).sparsity
            needs = self._coding_needs(MANY, chosen.standard_passes)
            return self._context.add(role, "learn_standard", settings, {"patches": self._patches}, **needs)
        return self._split_merge()

    @cached_property
    def _patch_count(self) -> int:
        chosen, size = self._settings.dictionary, self._settings.dictionary.patch_size
        there = sum(
            n * max(height - size + 1, 0) * max(width - size + 1, 0) for n, height, width in self._context.patch_planes
        )
        if there < chosen.n_shards:
            raise InputError(f"dictionary.n_shards ({chosen.n_shards}) exceeds the {there} patches in data.train")
        return min(chosen.n_patches, there)

    @cached_property
    def _patches(self) -> str:
        settings = self._settings.dictionary.model_dump(include={"patch_size", "patch_depth", "n_patches", "n_shards"})
        needs = self._jobs.needs(None, 1, 1e5 * self._patch_count, 100 * self._patch_count + 5e8)
        inputs = {"images": self._context.patch_store}
        return self._context.add(
            "patches", "extract_patches", settings | {"seed": self._settings.seed}, inputs, **needs
        )

    def _coding_needs(self, threads: int, passes: int, share: float = 1.0) -> dict[str, Any]:
        chosen = self._settings.dictionary
        length, count = self._context.length, share * self._patch_count
        sparsity = chosen.sparsity if chosen.penalty is None else min(length, chosen.n_atoms)
        flops = sizing.coding_flops(passes * count, chosen.n_atoms, length, sparsity)
        held = (
            4
            * self._context.length
            * min(10 * threads * max(self._patch_count / chosen.n_shards, PIECE), self._patch_count)
        )
        if chosen.update == "ksvd":  # every residual and code, twice over while they are gathered
            held += count * (8 * (length + 64) + 48 * sparsity)
        return self._jobs.needs("cupy", threads, flops, held + 60 * threads * chosen.n_atoms**2)

    def _split_merge(self) -> str:
        chosen = self._settings.dictionary
        recipe = defaults.Recipe.completed(chosen.model_dump(), self._patch_count, self._context.length)
        shard_size = self._patch_count // chosen.n_shards
        batches = sizing.shard_batches(chosen.n_shards, shard_size, chosen.shards_per_job, self._jobs.on_gpu("cupy"))
        local = {"n_atoms": recipe.local_atoms, "sparsity": recipe.local_sparsity, "passes": recipe.local_passes}
        needs = self._coding_needs(1, recipe.local_passes, 1 / len(batches))
        inputs, start = {"patches": self._patches}, chosen.model_dump(include=SHARED_SETTINGS)
        inputs = inputs | {"shards": self._jobs.add("learn_shards", local | start, inputs, batches=batches, **needs)}
        settings = {name: getattr(recipe, name) for name in MERGE_SETTINGS}
        # Only a pass with a single MOD update can be spread. With fewer patches, these passes still have one.
        cuts = defaults.refining_cuts(chosen.n_patches, recipe.n_atoms, recipe.refine_passes)
        needs = self._coding_needs(MANY, recipe.refine_passes + 1) | {
            "batches": batches,
            "spread": chosen.refine_as_jobs,
            "first_whole_pass": sum(parts > 1 or chosen.update == "ksvd" for parts in cuts),
        }
        return self._context.add("model/split_merge", "merge", settings | start, inputs, **needs)
