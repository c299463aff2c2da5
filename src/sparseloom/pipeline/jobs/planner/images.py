"""A setting's images, found and checked."""

from pathlib import Path
from typing import NamedTuple

from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.own_parts import Pairs
from sparseloom.pipeline.data import datasets
from sparseloom.pipeline.data.inventory import Inventory
from sparseloom.pipeline.jobs.job import InputFile


class ImageSet(NamedTuple):
    files: list[InputFile]  # of pairs, the clean ones
    planes: list[tuple[int, int, int]]  # (how many, height, width)
    noisy: list[InputFile]  # of pairs; otherwise empty

    def by_role(self) -> dict[str, list[InputFile]]:
        return {"images": self.files} | ({"noisy": self.noisy} if self.noisy else {})


def _check_pairs(
    key: str, noisy: list[InputFile], clean: list[InputFile], inventory: Inventory, axes: str | None
) -> None:
    """Both lists are sorted by name. Two lone files are a pair whatever their names."""
    if len(noisy) + len(clean) > 2:
        for files, others, kind in ((noisy, clean, "clean"), (clean, noisy, "noisy")):
            names = {file.name for file in others}
            if alone := [file for file in files if file.name not in names]:
                raise InputError(f"{key}: {alone[0].path} has no {kind} image at the same relative path")
    for one, other, *contents in zip(noisy, clean, inventory.contents(noisy, axes), inventory.contents(clean, axes)):
        if contents[0].shapes != contents[1].shapes:
            raise InputError(f"{key}: {one.path} and {other.path} differ in size, channels or number of planes")
        if contents[0].picture == contents[1].picture and not contents[0].blank:
            raise InputError(f"{key}: {one.path} is the same picture as its clean image, {other.path}")


def _check_finite(key: str, files: list[InputFile], inventory: Inventory, axes: str | None) -> None:
    for file, content in zip(files, inventory.contents(files, axes)):
        if not content.finite:
            raise InputError(f"{key}: {file.path} contains NaN or infinity; inpaint those pixels first")


def find_images(key: str, source: str | Pairs, inventory: Inventory, axes: str | None, all_noisy: bool) -> ImageSet:
    """If `all_noisy`, images that are not pairs may have pixels without data."""
    if isinstance(source, str) and source in datasets.PAIRED and not Path(source).exists():
        source = Pairs(noisy=f"{source}/noisy", clean=f"{source}/averaged")
    files, noisy = inventory.files(key, source.clean if isinstance(source, Pairs) else source), []
    if isinstance(source, Pairs):
        _check_pairs(key, noisy := inventory.files(key, source.noisy), files, inventory, axes)
    if noisy or not all_noisy:
        _check_finite(key, [*files, *noisy], inventory, axes)
    contents = inventory.contents(files, axes)
    if all(content.blank for content in contents):
        raise InputError(f"{key}: every image in {getattr(source, 'clean', source)} is blank")
    planes = [(count, height, width) for content in contents for count, height, width, _ in content.shapes]
    return ImageSet(files, planes, noisy)
