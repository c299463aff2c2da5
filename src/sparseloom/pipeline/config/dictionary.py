"""The `dictionary` section of the settings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sparseloom.dictionary import defaults
from sparseloom.pipeline.config.section import Count, Number, Section, Whole, setting

MAX_SHARDS = 100_000


class Dictionary(Section):
    """Dictionary learning. A null follows from the problem."""

    patch_size: Count = setting(8, "Side of a patch", ge=2, le=32)
    patch_depth: Count = setting(1, "Consecutive planes in a patch; over 1, it learns from and denoises stacks", le=8)
    n_patches: Count = setting(100_000, "Drawn without repeats; all there are, if there are fewer")
    n_atoms: Count = setting(256, "Size of the dictionary", le=16384)
    sparsity: Count = setting(10, "Atoms for each patch, s")
    penalty: Annotated[Number, Field(gt=0)] | None = setting(None, "The lasso's, in place of sparsity; try 0.1")
    nonnegative: bool = setting(False, "Learn with no code below zero")
    update: Literal["mod", "ksvd"] = setting("mod", "How atoms are fitted: mod or ksvd")
    n_shards: Count = setting(20, "Disjoint shards, L", le=MAX_SHARDS)
    init: Literal["principal", "patches", "dct"] = setting("principal", "First atoms: principal, patches or dct")
    local_atoms: Count | None = setting(None, "Size of a shard's dictionary")
    local_sparsity: Count | None = setting(None, "s1; s1 x s2 must equal s")
    merge_sparsity: Count | None = setting(None, "s2")
    local_passes: Count = setting(defaults.LOCAL_PASSES, "Over each shard")
    merge_passes: Count = setting(defaults.MERGE_PASSES, "Over the shards' atoms")
    refine_passes: Whole | None = setting(None, "Over all shards, after the merge; 0 is the paper's method")
    standard_passes: Count = setting(defaults.STANDARD_PASSES, "Of the whole-data baseline")
    shards_per_job: Count | None = setting(None, "Job size; does not change the result")
    refine_as_jobs: bool = setting(False, "Make jobs of the refining passes too; does not change the result")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        local, limit = 1, "merge_sparsity"
        if self.penalty is None:
            local, _ = defaults.split_sparsity(self.sparsity, self.local_sparsity, self.merge_sparsity)
            limit = "sparsity"
        for small, large in ((limit, "n_atoms"), ("n_shards", "n_patches"), ("local_atoms", "n_atoms")):
            if (getattr(self, small) or 0) > getattr(self, large):
                raise ValueError(f"{small} ({getattr(self, small)}) exceeds {large} ({getattr(self, large)})")
        if local > (self.local_atoms or local):
            raise ValueError(f"local_sparsity ({local}) exceeds local_atoms ({self.local_atoms})")
        return self
