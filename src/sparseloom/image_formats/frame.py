"""What every format has in common."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sparseloom.axes import planes
from sparseloom.errors import InputError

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


class Frame(NamedTuple):
    """As much of a file as is decoded at once."""

    pixels: np.ndarray
    axes: str
    orientation: int = 1

    def planes(self) -> Iterator[np.ndarray]:
        """Upright views: writing to one changes `pixels`, which stay in the file's own order."""
        swap, down, across = _ORIENTATIONS.get(self.orientation, (0, 1, 1))
        for plane in planes(self.pixels, self.axes):
            yield (plane.swapaxes(0, 1) if swap else plane)[::down, ::across]


Change = Callable[[Frame], None]  # edits the pixels in place


def check_size(*sides: int) -> None:
    if math.prod(sides) > MAX_PIXELS:
        claimed = " × ".join(map(str, sides))
        raise InputError(f"its header claims {claimed} pixels, over the limit of {MAX_PIXELS:,} at once")
