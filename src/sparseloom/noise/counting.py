"""Which pixels count: the others are no measurement, come back as they were, and affect nothing else."""

import numpy as np

from sparseloom.arrays.holes import missing_pixels
from sparseloom.core.simd.vectors import kernel

RECURRENCE = 0.15  # an area is not noise if, just beyond its edge, its value is rarer than this
LARGE_AREA = 256  # pixels: what an area of neither extreme value must have


@kernel
def _flat_blocks(plane: np.ndarray, centres: np.ndarray) -> None:
    """Mark the middle of each 3 × 3 block of one value."""
    for y in range(1, plane.shape[0] - 1):
        above, row, below, marks = plane[y - 1], plane[y], plane[y + 1], centres[y]
        for x in range(1, len(row) - 1):
            v = row[x]
            sides = (row[x - 1] == v) & (row[x + 1] == v) & (above[x] == v) & (below[x] == v)
            marks[x] = sides & (above[x - 1] == v) & (above[x + 1] == v) & (below[x - 1] == v) & (below[x + 1] == v)


def _areas(equal: np.ndarray, centres: np.ndarray, least: int) -> np.ndarray:
    """The connected parts of `equal` that hold a flat block and end at a clean edge.

    Noise makes flat areas too, where photons are few or values are clipped, but then their value recurs all around.
    """
    from scipy import ndimage

    labels, count = ndimage.label(equal)
    edges, recurring = np.zeros((2, count + 1))
    for turned, same in ((labels, equal), (labels.T, equal.T)):
        for numbers, flags in ((turned, same), (turned[::-1], same[::-1])):
            leaving = flags[:-2] & ~flags[1:-1]
            edges += np.bincount(numbers[:-2][leaving], minlength=count + 1)
            recurring += np.bincount(numbers[:-2][leaving & flags[2:]], minlength=count + 1)
    blocks = np.bincount(labels[centres & equal], minlength=count + 1)
    return ((blocks >= least) & (recurring <= RECURRENCE * edges))[labels]


def _mark_borders(plane: np.ndarray, idle: np.ndarray) -> None:
    """Whole lines of one value along an edge, if the line after them has little of it: padding too thin for a block."""
    for lines, marks in ((plane, idle), (plane[::-1], idle[::-1]), (plane.T, idle.T), (plane.T[::-1], idle.T[::-1])):
        depth, value = 0, lines[0, 0]
        while depth < min(len(lines) - 1, 3) and (lines[depth] == value).all():
            depth += 1
        if depth and lines.shape[1] >= 16 and np.mean(lines[depth] == value) < RECURRENCE:
            marks[:depth] = True


def _idle_in(channel: np.ndarray) -> np.ndarray:
    """Padding, saturated areas and a drawing's ground."""
    bits = np.ascontiguousarray(channel).view(f"u{min(channel.itemsize, 8)}")[:, :: -(-channel.itemsize // 8)]
    idle, centres = np.zeros((2, *channel.shape), bool)
    _flat_blocks(bits, centres)
    if centres.any():
        flat = channel[centres]
        values, counts = np.unique(flat[:: max(len(flat) // 4096, 1)], return_counts=True)
        least = {values[counts.argmax()]: LARGE_AREA} | {f.reduce(channel, None): 1 for f in (np.fmin, np.fmax)}
        for value, blocks in least.items():
            if np.count_nonzero(flat == value) >= blocks:
                idle |= _areas(channel == value, centres, blocks)
    _mark_borders(channel, idle)
    return idle


def counted_pixels(plane: np.ndarray, no_data: float | None = None) -> np.ndarray | None:
    """True where a pixel of a (height, width, channels) plane, which may be a masked array, counts. None if all do."""
    values = np.ma.getdata(plane)
    missing = missing_pixels(plane, no_data)
    for c in range(values.shape[2]):
        channel = values[..., c]
        if missing[..., c].any() and not missing[..., c].all():  # so that they hide no extreme
            channel = np.where(missing[..., c], channel[~missing[..., c]].min(), channel)
        missing[..., c] |= _idle_in(channel)
    return ~missing if missing.any() else None
