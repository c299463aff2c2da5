"""Cut a large picture into tiles whose margins cover a model's whole reach, so that they join without seams."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

Window = tuple[slice, slice]


class Tile(NamedTuple):
    window: Window  # what to read
    core: Window  # the part of the picture that it settles
    inner: Window  # that part, within the window


def _cuts(length: int, count: int, halo: int, multiple: int) -> list[tuple[slice, slice, slice]]:
    step, halo = -(-length // (count * multiple)) * multiple, -(-halo // multiple) * multiple
    cuts = []
    for start in range(0, length, step):
        stop, first = min(start + step, length), max(start - halo, 0)
        cuts.append((slice(first, min(stop + halo, length)), slice(start, stop), slice(start - first, stop - first)))
    return cuts


def tiles(shape: tuple[int, ...], halo: int, multiple: int, max_pixels: int) -> Iterator[Tile]:
    """Tiles of at most `max_pixels`, if the halo allows it, that start at multiples of `multiple`."""
    counts = [1, 1]
    while True:
        cuts = [_cuts(length, count, halo, multiple) for length, count in zip(shape, counts)]
        sides = [max(window.stop - window.start for window, _, _ in along) for along in cuts]
        cores = [along[0][1].stop for along in cuts]
        if sides[0] * sides[1] <= max_pixels or max(cores) <= max(halo, multiple):
            return (Tile(*zip(down, across)) for down, across in product(*cuts))
        counts[cores[1] >= cores[0]] += 1
