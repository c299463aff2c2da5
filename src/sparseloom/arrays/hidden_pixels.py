"""Score a denoiser without a clean picture or a model of the noise: by how well it predicts pixels that it cannot see.

A prediction cannot depend on the hidden pixel's own noise, so its squared error is the error against the clean picture
plus a constant (Batson and Royer, 2019). Neighbours that share the pixel's noise are hidden with it.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from scipy import ndimage

from sparseloom.arrays.correlation import FARTHEST, noise_correlations

CLEARANCE = 3  # visible pixels between two hidden places
PIXEL_BUDGET, MIN_PASSES = 2**18, 2  # for one picture; each pass denoises it twice


def gaps_of(plane: np.ndarray, counted: np.ndarray) -> list[int]:
    """How many pixels to hide above and below, and on either side."""
    return [1 if each is None else len(each) for each in noise_correlations(plane, counted)]


def _passes(shape: tuple[int, ...], gaps: list[int]) -> Iterator[np.ndarray]:
    """Grids of the pixels to predict, none of them twice."""
    down, across = (2 * gap + 1 + CLEARANCE for gap in gaps)
    starts = np.random.default_rng(0).permutation(list(product(range(down), range(across))))
    for top, left in starts[: max(PIXEL_BUDGET // (shape[0] * shape[1]), MIN_PASSES)]:
        centres = np.zeros((*shape[:2], 1), bool)
        centres[top::down, left::across] = True
        yield centres


def _stand_ins(plane: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Means of the nearest visible pixels; NaN if none is near."""
    sums, shares = (
        ndimage.gaussian_filter(each, 0.5, output=np.float64, radius=FARTHEST + 1, axes=(0, 1))
        for each in (np.where(visible, plane, 0), visible.astype(np.float32))
    )
    return (sums / np.where(shares > 0, shares, np.nan)).astype(plane.dtype)


def hidden_errors(denoise: Callable[[np.ndarray], np.ndarray], plane: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Squared errors at the hidden pixels of a (height, width, channels) plane, and NaN at the others.

    Which pixels are hidden depends on the plane alone, so two denoisers' errors can be compared pixel by pixel.
    """
    errors, gaps = np.full(plane.shape, np.nan), gaps_of(plane, counted)
    for centres in _passes(plane.shape, gaps):
        lines = (ndimage.maximum_filter1d(centres, 2 * gap + 1, axis) for axis, gap in enumerate(gaps))
        hidden = np.logical_or(*lines) & counted
        predicted = denoise(np.where(hidden, _stand_ins(plane, counted & ~hidden), plane))
        # Again, with its own guesses: blurred stand-ins would favour a denoiser that smooths too much.
        predicted = denoise(np.where(hidden, predicted, plane))
        np.copyto(errors, np.square(predicted - plane, dtype=np.float64), where=centres & counted)
    return errors
