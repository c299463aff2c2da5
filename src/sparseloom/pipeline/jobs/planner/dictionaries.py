"""The jobs that make dictionaries."""

from functools import cached_property
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.dictionary import defaults
from sparseloom.pipeline.jobs import sizing
from sparseloom.pipeline.jobs.planner.context import MANY, Context


class Dictionaries:
    def __init__(self, context: Context) -> None:
        self._context, self._settings, self._jobs = context, context.settings, context.jobs

    def model(self, name: str) -> str:
        """The folder of `dct`, `standard` or `split_merge`."""
        chosen, role = self._settings.dictionary, f"model/{name}"
        if role in self._context.stages:
            return self._context.stages[role]
        if name == "dct":
            settings = chosen.model_dump(include={"n_atoms", "patch_size"}) | {"channels": self._context.channels}
            return self._context.add(role, "build_dct", settings)
        if name == "standard":
            settings = {
                "n_atoms": chosen.n_atoms,
                "sparsity": chosen.sparsity,
                "passes": chosen.standard_passes,
            }
            needs = self._coding_needs(MANY, chosen.standard_passes)
            return self._context.add(role, "learn_standard", settings, {"patches": self._patches}, **needs)
        return self._split_merge()

    @cached_property
    def _patch_count(self) -> int:
        chosen, size = self._settings.dictionary, self._settings.dictionary.patch_size
        there = sum(
            n * max(height - size + 1, 0) * max(width - size + 1, 0) for n, height, width in self._context.training[1]
        )
        if there < chosen.n_shards:
            raise InputError(f"dictionary.n_shards ({chosen.n_shards}) exceeds the {there} patches in data.train")
        return min(chosen.n_patches, there)

    @cached_property
    def _patches(self) -> str:
        settings = self._settings.dictionary.model_dump(include={"patch_size", "n_patches", "n_shards"})
        needs = self._jobs.needs(None, 1, 1e5 * self._patch_count, 100 * self._patch_count + 5e8)
        inputs = {"images": self._context.store}
        return self._context.add(
            "patches", "extract_patches", settings | {"seed": self._settings.seed}, inputs, **needs
        )

    def _coding_needs(self, threads: int, passes: int, share: float = 1.0) -> dict[str, Any]:
        chosen = self._settings.dictionary
        flops = sizing.coding_flops(
            passes * share * self._patch_count, chosen.n_atoms, self._context.length, chosen.sparsity
        )
        held = 4 * self._context.length * self._patch_count / chosen.n_shards * min(10 * threads, chosen.n_shards)
        return self._jobs.needs("cupy", threads, flops, held + 60 * threads * chosen.n_atoms**2)

    def _split_merge(self) -> str:
        chosen = self._settings.dictionary
        s1, s2 = defaults.split_sparsity(chosen.sparsity, chosen.local_sparsity, chosen.merge_sparsity)
        count = chosen.local_atoms or defaults.local_atom_count(
            chosen.n_atoms, self._context.length, chosen.n_shards, s1
        )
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
        return self._context.add("model/split_merge", "merge", settings | {"merge_sparsity": s2}, inputs, **needs)
