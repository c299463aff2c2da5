"""Denoise the planes of a stack in the order that they are asked for: alone, or with their neighbours."""

import logging
import math
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.threads import serial_blas
from sparseloom.io.stack import Index, Stack
from sparseloom.noise.findings import Tally, findings_of
from sparseloom.noise.series import SEQUENCES, StackNoise
from sparseloom.restoration.blocks import Blocks
from sparseloom.restoration.denoising import Denoising
from sparseloom.restoration.guarded_engine import GuardedEngine
from sparseloom.restoration.neighbours import DEPTH, MIN_SIDE, Neighbours

LARGEST_PLANE = 2**23  # values; with its neighbours, each takes up to 800 bytes
MOST_HELD = 2**23  # values of a plane, times the sequences under way

_log = logging.getLogger(__name__)


def neighbours_axis(stack: Stack, depth: int = 1) -> int | None:
    """The innermost axis along which planes show one scene and fill a window; or else the longest.

    For a model of this `depth`, it has that many planes at least.
    """
    axes = [axis for axis, letter in enumerate(stack.axes) if letter in SEQUENCES and stack.shape[axis] > 1]
    usable = [axis for axis in axes if stack.shape[axis] >= depth]
    if depth == 1 and min(stack.plane_shape[:2]) < MIN_SIDE:
        return None
    return max(usable, key=lambda axis: (min(stack.shape[axis], DEPTH), axis), default=None)


class StackDenoising:
    """Call it with an index for that plane. `check` sees each plane first, and `tally` is told what was done."""

    def __init__(
        self,
        stack: Stack,
        sigma: float | None,
        engine: GuardedEngine,
        dtype: np.dtype,
        neighbours: bool,
        check: Callable[[np.ndarray], None],
        tally: Tally | None,
    ) -> None:
        self._stack, self._engine, self._dtype, self._check, self._tally = stack, engine, dtype, check, tally
        self._noises, self._axis = (
            StackNoise(stack, sigma),
            neighbours_axis(stack, engine.depth) if neighbours else None,
        )
        if engine.depth > 1 and self._axis is None:
            raise InputError(
                f"a dictionary of depth {engine.depth} needs a stack of {engine.depth} planes or more along Z, T or "
                f"its pages, but the image is {stack.stored_axes} of shape {stack.stored_shape}"
            )
        if engine.depth == 1 and self._axis is not None and math.prod(stack.plane_shape) > LARGEST_PLANE:
            _log.warning("planes of over %s values are denoised alone, to bound the memory", f"{LARGEST_PLANE:,}")
            self._axis = None
        self._under_way: dict[Index, Callable[[int], np.ndarray]] = {}

    def _denoising(self, index: Index) -> Denoising:
        self._check(self._stack[index])
        return Denoising(*self._noises[index], self._engine)

    def _finished(self, index: Index, denoising: Denoising, estimate: np.ndarray | None = None) -> np.ndarray:
        out = denoising.result(self._dtype, estimate)
        if self._tally is not None:
            self._tally.add(self._noises.label_of(index), list(findings_of(denoising.picture, denoising.noise, out)))
        return np.broadcast_to(out, self._stack.plane_shape)

    def _sequence(self, before: Index, after: Index) -> Callable[[int], np.ndarray]:
        shape, count = self._stack.shape, self._stack.shape[len(before)]
        together = partial(Blocks, self._engine) if self._engine.depth > 1 else Neighbours
        neighbours = together(count, lambda number: self._denoising((*before, number, *after)))

        def plane(number: int) -> np.ndarray:
            out = self._finished((*before, number, *after), *neighbours[number])
            if number == count - 1:
                neighbours.release()
            return out

        interleaved = math.prod(shape[len(before) + 1 :])
        if interleaved == 1 or interleaved * math.prod(self._stack.plane_shape) <= MOST_HELD:
            return plane
        with tempfile.TemporaryFile() as file:  # too many to keep open, so each is done whole, and waits on disk
            for number in range(count):
                file.write(plane(number).tobytes())
            file.flush()
            return np.memmap(file, self._dtype, "r", shape=(count, *self._stack.plane_shape)).__getitem__

    def __call__(self, index: Index) -> np.ndarray:
        with serial_blas():
            if (axis := self._axis) is None:
                return self._finished(index, self._denoising(index))
            before, number, after = index[:axis], index[axis], index[axis + 1 :]
            sequence = self._under_way.pop(before + after, None) or self._sequence(before, after)
            if number < self._stack.shape[axis] - 1:
                self._under_way[before + after] = sequence
            return sequence(number)
