"""A plane, with what must be known of it before its noise is measured."""

from typing import NamedTuple

import numpy as np

from sparseloom.noise.counting import counted_pixels
from sparseloom.noise.sampling import MAX_SAMPLE, Sample, sample
from sparseloom.noise.stripes import stripes_in

Window = tuple[slice, slice]


def _is_grey(plane: np.ndarray) -> bool:
    values, masked = np.ma.getdata(plane), np.ma.getmaskarray(plane)
    return all(np.array_equal(each[..., 0], each[..., c], equal_nan=True) for each in (values, masked) for c in (1, 2))


class Picture(NamedTuple):
    values: np.ndarray  # (height, width, channels)
    counted: np.ndarray | None  # None if every pixel counts
    stripes: tuple[np.ndarray, np.ndarray] | None

    @classmethod
    def of(cls, plane: np.ndarray, no_data: float | None = None, find_stripes: bool = True) -> "Picture":
        """`plane` may be a masked array. Grey that was saved as RGB becomes one channel."""
        if plane.shape[2] == 3 and _is_grey(plane[::16]) and _is_grey(plane):
            plane = plane[..., :1]
        values, counted = np.ma.getdata(plane), counted_pixels(plane, no_data)
        with np.errstate(invalid="ignore"):  # at pixels that do not count
            return cls(values, counted, stripes_in(values, counted) if find_stripes else None)

    @property
    def live(self) -> list[bool]:
        """For each channel, whether any of its pixels counts."""
        return [self.counted is None or bool(self.counted[..., c].any()) for c in range(self.values.shape[2])]

    def read(self, window: Window) -> np.ndarray:
        """Without stripes."""
        if self.stripes is None:
            return self.values[window]
        return self.values[window] - self.stripes[0][window[0]] - self.stripes[1][window[1]]

    def sample(self, size: int, most: int = MAX_SAMPLE) -> Sample:
        taken = sample(self.values, self.counted, size, most)
        if self.stripes is None:
            return taken
        down, across = (taken.step * corners[:, None] + np.arange(size) for corners in np.nonzero(taken.kept))
        return taken._replace(patches=taken.patches - self.stripes[0][down] - self.stripes[1][across][:, None])
