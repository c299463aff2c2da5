"""Where a network's filters lie on an image."""

from typing import NamedTuple


class Geometry(NamedTuple):
    """Square filters at every `stride`-th pixel. Image sides are multiples of the stride, with zeros beyond."""

    size: int
    stride: int

    @property
    def overlap(self) -> int:
        """Pixels that a filter shares with the next: the padding of both sides together."""
        return self.size - self.stride

    @property
    def before(self) -> int:
        """Padding above and to the left."""
        return self.overlap // 2

    @property
    def reach(self) -> int:
        """How many later filter positions overlap one, along an axis."""
        return -(-self.overlap // self.stride)
