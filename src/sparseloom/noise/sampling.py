"""The patches that noise is measured on, and their cosine coefficients."""

from typing import Any, NamedTuple

import numpy as np

from sparseloom.arrays.cosines import cosine_basis

SIZE = 8
MAX_SAMPLE = 2**14
FREQUENCY = np.add.outer(np.arange(SIZE), np.arange(SIZE)).ravel()  # of each coefficient: the ring that it lies on
_WAVES = np.kron(cosine_basis(SIZE), cosine_basis(SIZE)).astype(np.float32)
_OBLIQUE = np.minimum.outer(np.arange(SIZE), np.arange(SIZE)).ravel() >= 2  # slopes and curves leak into the others
_BANDS = np.stack(
    [(FREQUENCY > 0) & ~_OBLIQUE & (FREQUENCY < SIZE), _OBLIQUE & (FREQUENCY < SIZE), _OBLIQUE & (FREQUENCY >= SIZE)], 1
)
_BAND_MEANS = (_BANDS / _BANDS.sum(axis=0)).astype(np.float32)


class Sample(NamedTuple):
    """Those patches of an even grid in which every pixel counts."""

    patches: np.ndarray  # (count, size, size, channels)
    kept: np.ndarray  # (rows, columns): which of the grid's they are
    step: int

    def only(self, chosen: np.ndarray) -> "Sample":
        if chosen.all():
            return self
        kept = self.kept.copy()
        kept[self.kept] = chosen
        return Sample(self.patches[chosen], kept, self.step)


class Energies(NamedTuple):
    """One number for each patch of one channel."""

    mean: np.ndarray
    low: np.ndarray  # the mean squared coefficient at low frequencies, along the axes
    middle: np.ndarray  # at the other low ones, which texture fills and shading does not
    high: np.ndarray
    clipped: np.ndarray  # whether it holds one of the sample's extreme values
    repetitive: np.ndarray  # whether most of its pixels equal their neighbour


def sample(plane: np.ndarray, counted: np.ndarray | None, size: int = SIZE, most: int = MAX_SAMPLE) -> Sample:
    """Of a (height, width, channels) plane. A channel in which nothing counts rules no patch out."""
    if min(plane.shape[:2]) < size:
        return Sample(np.empty((0, size, size, plane.shape[2]), plane.dtype), np.empty((0, 0), bool), 1)
    usable: Any = None if counted is None else counted[..., counted.any(axis=(0, 1))].all(axis=2)
    area = plane.shape[0] * plane.shape[1] if usable is None else np.count_nonzero(usable)
    step = max(int(np.ceil((area / most) ** 0.5)), 1 if area < 4096 else 3)

    def windows(array: np.ndarray) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(array, (size, size), (0, 1))[::step, ::step]

    grid = np.moveaxis(windows(plane), 2, -1)
    kept: Any = np.ones(grid.shape[:2], bool) if usable is None else windows(usable).all(axis=(2, 3))
    return Sample(grid[kept], kept, step)


def coefficients(patches: np.ndarray) -> np.ndarray:
    """(count, 64), of (count, 8, 8) float32 patches. Each is centred first, or a bright one would lose its detail."""
    rows = patches.reshape(len(patches), SIZE * SIZE)
    found = (rows - rows[:, :1]) @ _WAVES.T
    found[:, 0] += SIZE * rows[:, 0]
    return found


def in_pieces(patches: np.ndarray) -> list[np.ndarray]:
    """Small enough for the cache: in one piece, the work on them takes three times as long."""
    return np.array_split(patches, len(patches) // 512 + 1)


def energies(patches: np.ndarray, level: float) -> Energies:
    """Of one channel's (count, 8, 8) patches, in any dtype, with means taken from `level`."""
    least, most = (patches.min(), patches.max()) if len(patches) else (level, level)
    unit = max(level - float(least), float(most) - level) or 1.0  # keeps squares in single precision's range

    def of_piece(piece: np.ndarray) -> Energies:
        rows = piece.reshape(len(piece), SIZE * SIZE)
        found = coefficients((np.subtract(rows, level, dtype=np.float64) * (1 / unit)).astype(np.float32))
        clipped = ((rows == least) | (rows == most)).any(axis=1)
        repetitive = (rows[:, 1:] == rows[:, :-1]).sum(axis=1, dtype=np.uint8) >= SIZE * SIZE // 2
        low, middle, high = (found**2 @ _BAND_MEANS).T * np.float64(unit**2)
        return Energies(found[:, 0] * np.float64(unit / SIZE), low, middle, high, clipped, repetitive)

    return Energies(*map(np.concatenate, zip(*map(of_piece, in_pieces(patches)))))
