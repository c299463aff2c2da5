"""What the parts of a variant's planning share: its settings, its jobs so far and its training images."""

from functools import cached_property
from typing import Any

from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.data.inventory import Inventory
from sparseloom.pipeline.jobs.job import InputFile
from sparseloom.pipeline.jobs.job_set import JobSet

MANY = 16  # threads; Snakemake lowers it to the cores that there are
MIN_SIDE = 16


class Context:
    def __init__(self, settings: Settings, jobs: JobSet, inventory: Inventory) -> None:
        self.settings, self.jobs, self.inventory = settings, jobs, inventory
        self.channels = 3 if settings.data.colour else 1
        self.reading = {"channels": self.channels, "axes": settings.data.axes, "noisy": settings.data.noisy}
        self.length = settings.dictionary.patch_size**2 * self.channels
        self.stages: dict[str, str] = {}

    def add(self, role: str, *job: Any, **options: Any) -> str:
        self.stages[role] = self.jobs.add(*job, **options)
        return self.stages[role]

    def images(self, key: str, source: str) -> tuple[list[InputFile], list[tuple[int, int, int]]]:
        """The files, and their planes as (how many, height, width)."""
        files = self.inventory.files(key, source)
        contents = self.inventory.contents(files, self.settings.data.axes)
        if all(content.blank for content in contents):
            raise InputError(f"{key}: every image in {source} is blank")
        return files, [(count, height, width) for content in contents for count, height, width, _ in content.shapes]

    @cached_property
    def training(self) -> tuple[list[InputFile], list[tuple[int, int, int]]]:
        return self.images("data.train", self.settings.data.train)

    @cached_property
    def store(self) -> str:
        (files, planes), data = self.training, self.settings.data
        side = max(2 * self.settings.dictionary.patch_size, MIN_SIDE)
        if all(min(height, width) < side for _, height, width in planes):
            raise InputError(f"data.train: no image in {data.train} is {side} pixels or more on each side")
        settings = (
            self.reading | data.model_dump(include={"validation_share", "normalised_copies"}) | {"min_side": side}
        )
        pixels = [height * width * self.channels for _, height, width in planes]
        needs = self.jobs.needs(None, 1, 1e3 * sum(n * p for (n, _, _), p in zip(planes, pixels)), 40 * max(pixels))
        return self.add("images", "prepare_images", settings, files={"images": files}, **needs)
