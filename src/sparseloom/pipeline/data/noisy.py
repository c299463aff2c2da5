"""Noisy pictures that have no clean ones: how they are read, and which of their rows training never sees."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparseloom.arrays.hidden_pixels import hidden_errors
from sparseloom.core.files import writing
from sparseloom.io.images import check_pixels, naming, read_stacks
from sparseloom.io.stack import Index, Stack
from sparseloom.noise.counting import counted_pixels
from sparseloom.noise.model import Noise
from sparseloom.noise.picture import Picture
from sparseloom.noise.series import StackNoise
from sparseloom.pipeline.data.pictures import clean_scale, plane_name, with_channels
from sparseloom.pipeline.jobs.job import InputFile

HELD_OUT_SHARE, LEAST_HELD_OUT = 0.2, 8
SPLIT_HEIGHT = 256  # a picture this high leaves room for crops on both sides of its middle
CHECKED_ROWS, CHECKED_COLUMNS = 256, 1024
HELD_OUT = "held-out.npz"


class NoisyPlane(NamedTuple):
    name: str
    stack: Stack
    noises: StackNoise
    place: Index

    def measured(self) -> tuple[Picture, Noise]:
        """As denoising finds them."""
        return self.noises[self.place]

    def scaled(self) -> tuple[np.ndarray, float]:
        """Float32 from about 0 to 255, with NaN where there is no data; and the gain that took it there."""
        plane = self.stack[self.place]
        missing = ~np.isfinite(plane) | (plane == self.stack.no_data)
        low, gain = clean_scale(plane, ~missing) if not missing.all() else (0.0, 1.0)
        return np.where(missing, np.nan, np.subtract(plane, low, dtype=np.float64) * gain).astype(np.float32), gain


def _converted(stack: Stack, channels: int) -> Stack:
    def read(index: Index) -> np.ndarray:
        plane = stack[index]
        return with_channels(
            plane if stack.no_data is None else np.where(plane == stack.no_data, np.nan, plane), channels
        )

    if stack.plane_shape[2] == channels:
        return stack
    shape = (*stack.shape, *stack.plane_shape[:2], channels)
    return Stack(f"{stack.axes}YXS", shape, stack.dtype, read, len(stack.shape))


def noisy_planes(file: InputFile, settings: dict[str, Any]) -> Iterator[NoisyPlane]:
    """Each can be read until the next is asked for. Unlike clean pictures, they may hold NaN."""
    number = 0
    with naming(path := file.checked()):
        for stored in read_stacks(path, settings["axes"]):
            stack = _converted(stored, settings["channels"])
            noises = StackNoise(stack, None)
            for place in stack.indices():
                check_pixels(stack[place], False)
                yield NoisyPlane(plane_name(file, number), stack, noises, place)
                number += 1


def held_out_rows(height: int) -> slice:
    """Through the middle, where the subject usually is."""
    count = max(int(HELD_OUT_SHARE * height), min(LEAST_HELD_OUT, height))
    top = (height - count) // 2 if height >= SPLIT_HEIGHT else height - count
    return slice(top, top + count)


def checked_part(plane: np.ndarray) -> np.ndarray:
    """The middle of the held-out rows."""
    band = plane[held_out_rows(len(plane))]
    top, left = (max(side - most, 0) // 2 for side, most in zip(band.shape, (CHECKED_ROWS, CHECKED_COLUMNS)))
    return band[top : top + CHECKED_ROWS, left : left + CHECKED_COLUMNS].copy()


def write_checked(folder: Path, parts: dict[str, np.ndarray]) -> None:
    with writing(folder / HELD_OUT) as archive:
        np.savez(archive, *parts.values(), names=list(parts))


def read_checked(folder: Path) -> dict[str, np.ndarray]:
    with np.load(folder / HELD_OUT) as saved:
        return {name: saved[f"arr_{number}"] for number, name in enumerate(saved["names"].tolist())}


def check_errors(denoise: Callable[[np.ndarray, None], np.ndarray], part: np.ndarray) -> np.ndarray:
    """A method's `hidden_errors` on a `checked_part`."""
    counted = counted_pixels(part)
    return hidden_errors(lambda given: denoise(given, None), part, np.isfinite(part) if counted is None else counted)
