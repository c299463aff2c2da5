"""Give back the light that denoising takes from small bright things, and that stabilising shifts."""

import numpy as np

from sparseloom.arrays.smoothing import dilate, doubled, halved, smooth
from sparseloom.core.simd.vectors import kernel
from sparseloom.noise.variance import Variance

SPOT = (1.0, 2.0)  # in sigmas above their surroundings: where features begin to count, and count in full
SPOT_REACH = 12
UNEVEN = np.float32(3)  # times the range of a ring, that a spot must stand above it: texture is no spot
HALVINGS = 3
MULTIPLE, REACH = 2**HALVINGS, 96


@kernel
def _spot_weights(plane: np.ndarray, faint: float, clear: float, out: np.ndarray) -> None:
    """From how far each pixel stands above all of a ring around it, less how uneven that ring is."""
    for y in range(4, plane.shape[0] - 4):
        top, upper, middle, lower, bottom, target = (
            plane[y - 4],
            plane[y - 3],
            plane[y],
            plane[y + 3],
            plane[y + 4],
            out[y],
        )
        for x in range(4, plane.shape[1] - 4):
            a, b, c, d = top[x], bottom[x], middle[x - 4], middle[x + 4]
            e, f, g, h = upper[x - 3], upper[x + 3], lower[x - 3], lower[x + 3]
            most, least = max(a, b, c, d, e, f, g, h), min(a, b, c, d, e, f, g, h)
            target[x] = min(max((middle[x] - most - UNEVEN * (most - least) - faint) / (clear - faint), 0), 1)


def keep_spots(removed: np.ndarray, restored: np.ndarray) -> None:
    """In place, on planes in units of the noise: around a bright spot, remove only what sums to nothing.

    Shrinkage lowers every feature by about as much, which is a tenth of a faint spot's flux.
    """
    weights = np.zeros(restored.shape, np.float32)
    _spot_weights(np.ascontiguousarray(restored), *map(np.float32, SPOT), weights)
    if weights.any():
        removed -= smooth(dilate(weights, 1, 2), 1) * smooth(removed, 1)


def _broadly(plane: np.ndarray) -> np.ndarray:
    shapes = []
    for _ in range(HALVINGS):
        shapes.append(plane.shape)
        plane = halved(plane)
    plane = smooth(plane, 1, 2)
    for shape in reversed(shapes):
        plane = doubled(plane, shape)
    return plane


def keep_totals(given: np.ndarray, restored: np.ndarray, counted: np.ndarray | None, variance: Variance) -> None:
    """In place: make the sums over broad neighbourhoods the input's. Pixels take a share as large as their variance."""
    lacking, shares = (given - restored) / variance.gain, variance.at(restored) / variance.gain**2
    if counted is not None:
        lacking, shares = np.where(counted, lacking, 0), np.where(counted, shares, 0)
    lacking, shares = lacking.astype(np.float32), shares.astype(np.float32)
    restored += variance.gain * (shares * _broadly(lacking / np.maximum(_broadly(shares), 1e-12))).astype(np.float64)
