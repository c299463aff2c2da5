"""What a mask means, alike to the commands, the workflow and Python.

A value is bright if it is over half of the mask's largest. Bright marks known pixels, unless `marks` is "missing".
"""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.io.images import check_pixels, naming, read_stacks
from sparseloom.io.stack import Stack

MARKS = ("known", "missing")
MOST_MISSING = 0.9  # beyond this share, a mask is more likely the other way round

_log = logging.getLogger(__name__)


def _checked_peak(plane: np.ndarray) -> float:
    if plane.dtype.kind == "f" and not np.isfinite(plane).all():
        raise InputError("the mask contains NaN or infinity")
    check_pixels(plane)
    return float(plane.max())


def merged_colours(known: np.ndarray) -> np.ndarray:
    """Colours stay apart only if they differ."""
    return known[..., :1].copy() if (known == known[..., :1]).all() else known


def known_planes(stacks: Callable[[], Iterable[Stack]], marks: str | None) -> list[np.ndarray]:
    """(height, width, 1 or 3) planes that are true where a pixel is known."""
    if marks not in (None, *MARKS):
        raise InputError(f"mask_marks must be 'known' or 'missing', not {marks!r}")
    middle, planes = max(0, *(_checked_peak(plane) for stack in stacks() for plane in stack)) / 2, []
    for stack in stacks():
        for plane in stack:
            planes.append(merged_colours((plane > middle) ^ (stack.white_is_zero != (marks == "missing"))))
    missing = 1 - np.mean([plane.mean() for plane in planes])
    if missing == 1:
        raise InputError(f"the mask has no known pixel: its true, or bright, pixels are taken as {marks or 'known'}")
    if missing > MOST_MISSING and marks is None:
        raise InputError(
            f"the mask would replace {missing:.1%} of the picture. If its true, or bright, pixels mark the defects, "
            "set mask_marks (--mask-marks on the command line) to missing; if they mark what to keep, to known"
        )
    return planes


def mask_axes(axes: str) -> list[str]:
    """The axes that a mask can have, for an image with these."""
    return [axes, axes.replace("S", ""), "".join(letter for letter in axes if letter in "YX")]


def _axes_of_file(path: Path, image_axes: str | None) -> str | None:
    """A bare array follows the image, as it does in Python. Other files do where their own axes are unclear."""
    fitting = mask_axes(image_axes.upper()) if image_axes else []
    for axes in (*fitting, None) if path.suffix.lower() == ".npy" else (None, *fitting):
        try:
            list(read_stacks(path, axes))
        except InputError:
            continue
        return axes
    return None


def read_mask(path: Path, marks: str | None, image_axes: str | None = None) -> list[np.ndarray]:
    """The `known_planes` of a file, as it shows on screen."""
    with naming(path):
        axes = _axes_of_file(path, image_axes) if image_axes else None
        planes = known_planes(lambda: read_stacks(path, axes), marks)
    if all(plane.all() for plane in planes):
        _log.warning("%s marks no pixel as missing", path)
    return planes


def read_flat_masks(path: Path, marks: str | None) -> list[np.ndarray]:
    """(height, width) planes, for training and scoring, where all channels share a mask."""
    planes = read_mask(path, marks)
    if any(plane.shape[2] > 1 for plane in planes):
        raise InputError(f"{path}: the mask's colours differ, but all channels share it here: save it in grey")
    return [plane[..., 0] for plane in planes]
