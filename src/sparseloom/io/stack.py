"""What formats and restoration share: a series of planes, in a file or in memory."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from sparseloom.core.errors import InputError
from sparseloom.io.axes import outer_axes, plane_view

MAX_PIXELS = 2**30

# For each EXIF orientation: whether to swap Y and X, then the steps down and across.
_ORIENTATIONS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}

Index = tuple[int, ...]  # a position along each of a stack's axes
PlaneAt = Callable[[Index], np.ndarray]
Restore = Callable[["Stack"], PlaneAt]  # its planes have the stack's shape, and the dtype that is being written

_log = logging.getLogger(__name__)


def check_size(*sides: int) -> None:
    if math.prod(sides) > MAX_PIXELS:
        claimed = " × ".join(map(str, sides))
        raise InputError(f"its header claims {claimed} pixels, over the limit of {MAX_PIXELS:,} at once")


class Stack:
    """Upright (height, width, 1 or 3) planes, read on demand as `stack[index]`. They must not be written to.

    axes, shape: a letter and a length for each axis that counts planes, such as "TZC"; Q is an axis with no name.
        A single picture has none, and its index is ().
    plane_shape, dtype: those of every plane.
    no_data: the value that the file declares to mean "no data", if any.
    white_is_zero: whether low values show as bright. Planes hold the stored values either way.
    """

    def __init__(
        self,
        stored_axes: str,
        stored_shape: tuple[int, ...],
        dtype: DTypeLike,
        read_block: Callable[[Index], np.ndarray],
        outer: int,
        *,
        orientation: int = 1,
        no_data: float | None = None,
        white_is_zero: bool = False,
    ) -> None:
        """`read_block` indexes the first `outer` axes of the stored array. Only the latest block is kept."""
        self.stored_axes, self.stored_shape, self.dtype = stored_axes, stored_shape, np.dtype(dtype)
        self.no_data, self.white_is_zero = no_data, white_is_zero
        self._read_block, self._outer = lru_cache(1)(read_block), outer
        self._turn = _ORIENTATIONS.get(orientation, (0, 1, 1))
        view = self._upright(np.broadcast_to(False, stored_shape), stored_axes)
        self.axes = "".join(letter for letter in stored_axes if letter not in "YXS")
        self.shape, self.plane_shape = view.shape[:-3], view.shape[-3:]

    @classmethod
    def of_array(cls, array: np.ndarray, axes: str, orientation: int = 1) -> "Stack":
        """`axes` has a letter for each of the array's. Nothing is copied, so a mapped file stays on disk."""
        return cls(axes, array.shape, array.dtype, array.__getitem__, outer_axes(axes), orientation=orientation)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, index: Index) -> np.ndarray:
        return self._planes(self._read_block(index[: self._outer]))[index[self._outer :]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in self.indices())

    def indices(self) -> Iterator[Index]:
        return np.ndindex(self.shape)

    def number(self, index: Index) -> int:
        """The place of `index` among `indices()`."""
        return sum(position * math.prod(self.shape[axis + 1 :]) for axis, position in enumerate(index))

    def _upright(self, array: np.ndarray, axes: str) -> np.ndarray:
        swap, down, across = self._turn
        view = plane_view(array, axes)
        return (view.swapaxes(-3, -2) if swap else view)[..., ::down, ::across, :]

    def _planes(self, block: np.ndarray) -> np.ndarray:
        return self._upright(block, self.stored_axes[self._outer :])

    def restored_block(
        self, at: Index, plane_at: PlaneAt, dtype: DTypeLike | None = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """One block as it is stored, with its planes replaced and its alpha kept."""
        out = np.empty(self.stored_shape[self._outer :], dtype or self.dtype) if out is None else out
        planes = self._planes(out)
        if planes.size < out.size:
            out[...] = self._read_block(at)
        for index in np.ndindex(planes.shape[:-3]):
            np.copyto(planes[index], plane_at(at + index), casting="same_kind")
        return out

    def restored_blocks(self, restore: Restore, dtype: DTypeLike | None = None) -> Iterator[np.ndarray]:
        """The stored array in C order, in pieces that are as small as whole planes allow."""
        plane_at = restore(self)
        return (self.restored_block(at, plane_at, dtype) for at in np.ndindex(self.shape[: self._outer]))

    def restored(self, restore: Restore, dtype: DTypeLike | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """The whole stored array: a new one, or `out`, which may be a mapped file."""
        out, plane_at = np.empty(self.stored_shape, dtype or self.dtype) if out is None else out, restore(self)
        for at in np.ndindex(self.shape[: self._outer]):
            self.restored_block(at, plane_at, out=out[at])
        return out

    def mention_alpha(self, name: object) -> None:
        """For formats in which a channel of measurements can pass for alpha."""
        samples = dict(zip(self.stored_axes, self.stored_shape)).get("S")
        if samples in (2, 4):
            _log.warning(
                f"{name}: the last of {samples} samples is taken for alpha and left as it is. "
                f"If it is a channel, set axes (--axes on the command line) to {self.stored_axes.replace('S', 'C')}"
            )
