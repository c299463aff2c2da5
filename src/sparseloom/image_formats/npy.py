"""NumPy arrays."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sparseloom.axes import checked_axes
from sparseloom.image_formats.frame import Change, Frame, check_size


def read(path: Path, axes: str | None) -> Iterator[Frame]:
    shape = np.load(path, mmap_mode="r").shape
    check_size(*shape)
    yield Frame(np.load(path), checked_axes(axes, shape))


def rewrite(source: Path, target: Path, change: Change, axes: str | None) -> None:
    (frame,) = read(source, axes)
    change(frame)
    with target.open("wb") as file:
        np.save(file, frame.pixels)
