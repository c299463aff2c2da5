"""Clean and paired files as stacks, whose planes are converted as they are read."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sparseloom.io.images import naming, read_stacks
from sparseloom.io.stack import Index, PlaneAt, Stack
from sparseloom.noise.series import StackNoise
from sparseloom.pipeline.data.pairs import at_exposure_of
from sparseloom.pipeline.data.pictures import as_clean, clean_scale, with_channels
from sparseloom.pipeline.jobs.job import InputFile


def laid_out_as(stack: Stack, channels: int, read: PlaneAt) -> Stack:
    """A stack of other planes, which are float32."""
    shape = (*stack.shape, *stack.plane_shape[:2], channels)
    return Stack(f"{stack.axes}YXS", shape, np.float32, read, len(stack.shape))


class CleanStack(NamedTuple):
    stack: Stack  # from 0 to 255
    first: int  # the number of its first plane in the file
    stored: PlaneAt  # in the file's units
    scale: Callable[[Index], tuple[float, float]]


def _clean(stack: Stack, first: int, channels: int) -> CleanStack:
    """The planes of one channel and position share a scale: one for each would make a film flicker."""
    sequence_of = StackNoise(stack, None).sequence_of

    def stored(index: Index) -> np.ndarray:
        return with_channels(stack[index], channels)

    @cache
    def shared(sequence: Index) -> tuple[float, float]:
        if stack.dtype == np.uint8 or len(stack) == 1:
            return clean_scale(stored(sequence))
        planes = (stored(index) for index in stack.indices() if sequence_of(index) == sequence)
        scales = [clean_scale(plane) for plane in planes if (plane != plane[:1, :1]).any()]
        if len(scales) < 2:
            return scales[0] if scales else clean_scale(stored(sequence))
        low = min(low for low, _ in scales)
        return low, 255 / (max(own + 255 / gain for own, gain in scales) - low)

    def scale(index: Index) -> tuple[float, float]:
        return shared(sequence_of(index))

    clean = laid_out_as(stack, channels, lambda index: as_clean(stored(index), scale(index)))
    return CleanStack(clean, first, stored, scale)


def clean_stacks(file: InputFile, settings: dict[str, Any]) -> Iterator[CleanStack]:
    """Each can be read until the next is asked for."""
    first = 0
    with naming(path := file.checked()):
        for stack in read_stacks(path, settings["axes"]):
            yield _clean(stack, first, settings["channels"])
            first += len(stack)


def _twin(noisy: CleanStack, clean: CleanStack, name: str) -> Stack:
    places = list(clean.stack.indices())

    def read(index: Index) -> np.ndarray:
        low, gain = clean.scale(place := places[noisy.stack.number(index)])
        given = at_exposure_of(clean.stored(place).astype(np.float64), noisy.stored(index).astype(np.float64), name)
        return ((given - low) * gain).astype(np.float32)

    return laid_out_as(noisy.stack, clean.stack.plane_shape[2], read)


def paired_stacks(noisy: InputFile, clean: InputFile, settings: dict[str, Any]) -> Iterator[tuple[Stack, CleanStack]]:
    """Each noisy stack on its clean one's scale. The files must be `divided_alike`."""
    for given, truth in zip(clean_stacks(noisy, settings), clean_stacks(clean, settings), strict=True):
        yield _twin(given, truth, noisy.path), truth


def divided_alike(one: InputFile, other: InputFile, settings: dict[str, Any]) -> bool:
    """Whether their planes fall into stacks of the same lengths."""
    lengths = [[len(each.stack) for each in clean_stacks(file, settings)] for file in (one, other)]
    return lengths[0] == lengths[1]
