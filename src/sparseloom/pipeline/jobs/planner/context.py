"""What the parts of a variant's planning share: its settings, its jobs so far and its training images."""

import os
from functools import cached_property
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.own_parts import Pairs
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.data.inventory import Inventory
from sparseloom.pipeline.jobs.job_set import JobSet
from sparseloom.pipeline.jobs.planner.images import ImageSet, find_images

MANY = 16  # threads; Snakemake lowers it to the cores that there are
MIN_SIDE = 16


class Context:
    def __init__(self, settings: Settings, jobs: JobSet, inventory: Inventory) -> None:
        self.settings, self.jobs, self.inventory = settings, jobs, inventory
        self.channels = 3 if settings.data.colour else 1
        self.reading = {"channels": self.channels, "axes": settings.data.axes, "noisy": settings.data.noisy}
        self.depth = settings.dictionary.patch_depth
        self.length = settings.dictionary.patch_size**2 * self.depth * self.channels
        self._min_side = max(2 * settings.dictionary.patch_size, MIN_SIDE)
        self.stages: dict[str, str] = {}
        self._images: dict[str | Pairs, ImageSet] = {}

    def add(self, role: str, *job: Any, **options: Any) -> str:
        self.stages[role] = self.jobs.add(*job, **options)
        return self.stages[role]

    def images(self, key: str, source: str | Pairs) -> ImageSet:
        if source not in self._images:
            data = self.settings.data
            self._images[source] = find_images(key, source, self.inventory, data.axes, data.noisy)
        return self._images[source]

    @cached_property
    def training(self) -> ImageSet:
        found = self.images("data.train", self.settings.data.train)
        if found.noisy and self.settings.data.noisy:
            return ImageSet(found.noisy, found.planes, [])
        if found.noisy and self.settings.data.normalised_copies:
            raise InputError("data.normalised_copies needs clean images alone, but data.train is pairs")
        return found

    @cached_property
    def patch_planes(self) -> list[tuple[int, int, int]]:
        """The training planes at which a patch can start, as (how many, height, width)."""
        if self.depth == 1:
            return self.training.planes
        data = self.settings.data
        found = [
            (count // longest * (longest - self.depth + 1), height, width)
            for file in self.training.files
            for count, longest, height, width in self.inventory.sequences(file, data.axes)
            if longest >= self.depth and min(height, width) >= self._min_side
        ]
        if not found:
            raise InputError(
                f"dictionary.patch_depth is {self.depth}, but no image in data.train has that many planes along Z, T "
                f"or its pages, of {self._min_side} pixels or more on each side"
            )
        return found

    @cached_property
    def patch_store(self) -> str:
        """For 3-D patches, one of its own, which keeps the planes of clean stacks in order."""
        if self.depth == 1:
            return self.store
        settings = self.reading | {"depth": self.depth, "min_side": self._min_side}
        settings["normalised_copies"] = self.settings.data.normalised_copies
        sizes = [(count, height * width * self.channels) for count, height, width in self.patch_planes]
        needs = self.jobs.needs(None, 1, 1e3 * sum(n * size for n, size in sizes), 100 * max(size for _, size in sizes))
        folder = self.jobs.add("prepare_images", settings, files={"images": self.training.files}, **needs)
        self.stages.setdefault("images", folder)
        return folder

    @cached_property
    def store(self) -> str:
        planes, data, side = self.training.planes, self.settings.data, self._min_side
        if all(min(height, width) < side for _, height, width in planes):
            raise InputError(f"data.train: no image in {os.fspath(data.train)} is {side} pixels or more on each side")
        settings = (
            self.reading | data.model_dump(include={"validation_share", "normalised_copies"}) | {"min_side": side}
        )
        pixels = [height * width * self.channels for _, height, width in planes]
        needs = self.jobs.needs(None, 1, 1e3 * sum(n * p for (n, _, _), p in zip(planes, pixels)), 100 * max(pixels))
        needs["without"] = () if data.noisy or self.training.noisy else ("restoration",)
        return self.add("images", "prepare_images", settings, files=self.training.by_role(), **needs)
