"""Which axes of an array are a picture's.

Y is down and X across. S holds colour samples: grey, grey and alpha, RGB or RGBA. Any other letter counts
separate planes, such as times, depths or fluorescence channels.
"""

import numpy as np

from sparseloom.core.errors import InputError


def infer_axes(shape: tuple[int, ...]) -> str:
    """For an array without metadata, if only one reading is plausible."""
    if len(shape) < 2:
        raise InputError(f"an image has at least two axes, not shape {shape}")
    if len(shape) == 2:
        return "YX"
    if shape[-1] in (1, 3) and min(shape[-3:-1]) > 4:
        return "Q" * (len(shape) - 3) + "YXS"
    if shape[-1] > 4 and (shape[-2] == shape[-1] or max(shape[:-2]) < min(shape[-2:])):
        return "Q" * (len(shape) - 2) + "YX"
    raise InputError(
        f"the axes of shape {shape} are ambiguous: set axes (--axes on the command line), "
        "such as ZYX for a stack, YXC for separate channels or YXS for RGB or RGBA"
    )


def checked_axes(axes: str | None, shape: tuple[int, ...]) -> str:
    if axes is None:
        return infer_axes(shape)
    axes = axes.upper()
    if len(axes) != len(shape) or axes.count("Y") != 1 or axes.count("X") != 1 or axes.count("S") > 1:
        raise InputError(f"axes {axes!r} do not fit shape {shape}: give one letter an axis, with one Y and one X")
    if "S" in axes and shape[axes.index("S")] > 4:
        raise InputError(f"axis S of shape {shape} is too long for colour: call it C for separate channels")
    return axes


def outer_axes(axes: str) -> int:
    """How many axes come before the first of a picture's own."""
    return min(axes.index(letter) for letter in "YXS" if letter in axes)


def plane_view(array: np.ndarray, axes: str) -> np.ndarray:
    """A view of (..., height, width, 1 or 3), without alpha."""
    if "S" not in axes:
        array, axes = array[..., None], axes + "S"
    array = np.moveaxis(array, [axes.index(letter) for letter in "YXS"], [-3, -2, -1])
    return array[..., : 3 if array.shape[-1] >= 3 else 1]
