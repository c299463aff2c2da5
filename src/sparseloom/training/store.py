"""Training pictures in one flat file, so that patches and crops come from any number of them in fixed memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparseloom.core.files import read_json, replacing, write_json


class Entry(NamedTuple):
    offset: int
    height: int
    width: int
    channels: int
    sigma: float  # of the noise that the picture already has; 0 if it is clean
    held_out: bool
    twin_sigma: float = 0.0  # of the noisy twin that follows a pair's clean picture
    spectra: list[list[float]] | None = None  # as in `Noisy`
    holes: bool = False  # whether some pixels do not count


@dataclass(frozen=True)
class Pair:
    """Two pictures of one shape, which are sliced together."""

    clean: np.ndarray
    noisy: np.ndarray

    def __len__(self) -> int:
        return len(self.clean)

    def __getitem__(self, rows: slice) -> "Pair":
        return Pair(self.clean[rows], self.noisy[rows])


@dataclass(frozen=True)
class Noisy:
    """A picture that has no clean one, and what its noise is like, relative to its sigma."""

    pixels: np.ndarray
    deviation: np.ndarray  # at each pixel; 0 where it does not count. It is stored as the twin.
    spectra: np.ndarray | None = None  # (channels, 64) variances of the cosines, in brightness and colour differences

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: slice) -> "Noisy":
        return Noisy(self.pixels[rows], self.deviation[rows], self.spectra)


Stored = np.ndarray | Pair | Noisy


def write_store(folder: Path, pictures: Iterable[tuple[Stored, float, bool]]) -> None:
    """Store (pixels as (height, width, channels) in unit range, sigma, held out) triples."""
    entries = []
    with replacing(folder / "pixels.f32") as partial, partial.open("wb") as file:
        for pixels, sigma, held_out in pictures:
            if isinstance(pixels, Pair):
                entries.append([file.tell(), *pixels.clean.shape, 0.0, held_out, sigma])
                pixels = np.concatenate([pixels.clean, pixels.noisy])
            elif isinstance(pixels, Noisy):
                spectra, holes = None if pixels.spectra is None else pixels.spectra.tolist(), not pixels.deviation.all()
                entries.append([file.tell(), *pixels.pixels.shape, sigma, held_out, 0.0, spectra, holes])
                pixels = np.concatenate([pixels.pixels, pixels.deviation])
            else:
                entries.append([file.tell(), *pixels.shape, sigma, held_out])
            file.write(np.ascontiguousarray(pixels, "<f4").data)
    write_json(folder / "index.json", entries)


class Store:
    """The training pictures of a store, or those held out for validation."""

    def __init__(self, folder: Path, held_out: bool = False) -> None:
        self._path = str(folder / "pixels.f32")
        self.entries = [e for e in starmap(Entry, read_json(folder / "index.json")) if e.held_out == held_out]
        self.channels = self.entries[0].channels
        self.noisy = any(entry.sigma > 0 for entry in self.entries)
        self.paired = any(entry.twin_sigma > 0 for entry in self.entries)

    def pixels(self, index: int, twin: bool = False) -> np.ndarray:
        """Map one picture, or its twin. Its pages leave memory with the array."""
        entry = self.entries[index]
        offset = entry.offset + twin * 4 * entry.height * entry.width * entry.channels
        return np.asarray(np.memmap(self._path, "<f4", "r", offset, entry[1:4]))

    def places(self, index: int, size: int) -> np.ndarray:
        """The numbers, in reading order, of a noisy picture's squares in which every pixel counts."""
        counted = self.pixels(index, twin=True).any(axis=2)
        if min(counted.shape) < size:
            return np.empty(0, int)
        for axis in (0, 1):
            counted = sliding_window_view(counted, size, axis).all(axis=-1)
        return np.flatnonzero(counted)

    def placements(self, size: int) -> np.ndarray:
        """For each picture, in how many places a square of this size fits."""
        return np.array(
            [
                len(self.places(index, size)) if e.holes else max(e.height - size + 1, 0) * max(e.width - size + 1, 0)
                for index, e in enumerate(self.entries)
            ]
        )
