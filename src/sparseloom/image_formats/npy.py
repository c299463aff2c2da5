"""NumPy arrays."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sparseloom.axes import checked_axes
from sparseloom.image_formats.stack import Restore, Stack, check_size


def read(path: Path, axes: str | None) -> Iterator[Stack]:
    shape = np.load(path, mmap_mode="r").shape
    check_size(*shape)
    yield Stack.of_array(np.load(path), checked_axes(axes, shape))


def rewrite(source: Path, target: Path, restore: Restore, axes: str | None, dtype: np.dtype | None, name: str) -> None:
    (stack,) = read(source, axes)
    stack.mention_alpha(source)
    with target.open("wb") as file:
        np.save(file, stack.restored(restore, dtype))
