"""Colour differences, which mostly change where the brightness does."""

import numpy as np

from sparseloom.arrays.smoothing import smooth

STEPS = (1, 2, 4)
REACH = 6 * sum(STEPS)
DOUBT = 1.0  # in sigmas of the colour: what brightness does not explain is mostly noise below this


def follow_brightness(parts: np.ndarray, sigmas: list[float]) -> None:
    """In place, on restored (height, width, 3) parts: take off faint colour that has no counterpart in brightness.

    Cameras and codecs leave blotches of colour that are too broad to tell from the scene in any other way.
    """
    guide = parts[..., 0] - smooth(parts[..., 0], *STEPS)
    contrast = smooth(guide**2, *STEPS) + sigmas[0] ** 2
    for c in (1, 2):
        detail, doubt = parts[..., c] - smooth(parts[..., c], *STEPS), (DOUBT * sigmas[c]) ** 2
        detail -= guide * smooth(guide * detail, *STEPS) / contrast
        parts[..., c] -= detail * doubt / (doubt + smooth(detail**2, *STEPS))
