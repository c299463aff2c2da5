"""Small separable filters over float32 (height, width) planes, with mirrored edges. SciPy's take ten times as long."""

import numpy as np

from sparseloom.core.simd.vectors import allocating_kernel
from sparseloom.core.threads import parallel_map

BAND_PIXELS = 2**17


@allocating_kernel
def _filter_rows(
    plane: np.ndarray, rows: np.ndarray, edges: np.ndarray, step: int, largest: bool, out: np.ndarray
) -> None:
    """`rows` lists the plane's rows from two steps above `out`, and `edges` its columns two steps either side."""
    width, margin = plane.shape[1], 2 * step
    line = np.empty(width + 2 * margin, np.float32)
    for y in range(len(out)):
        a, b, c = plane[rows[y]], plane[rows[y + step]], plane[rows[y + margin]]
        d, e, target = plane[rows[y + 3 * step]], plane[rows[y + 2 * margin]], line[margin:]
        for across in (False, True):
            if across:
                for x in range(margin):
                    line[x], line[margin + width + x] = line[margin + edges[x]], line[margin + edges[margin + x]]
                a, b, c, d, e, target = line, line[step:], line[margin:], line[3 * step :], line[2 * margin :], out[y]
            if largest:
                for x in range(width):
                    target[x] = max(b[x], c[x], d[x])
            else:
                for x in range(width):
                    outer, inner = a[x] + e[x], b[x] + d[x]
                    target[x] = np.float32(1 / 16) * outer + np.float32(1 / 4) * inner + np.float32(3 / 8) * c[x]


def _mirrored(length: int, margin: int) -> np.ndarray:
    places = np.arange(-margin, length + margin) % (2 * length)
    return np.minimum(places, 2 * length - 1 - places)


def _filtered(plane: np.ndarray, step: int, largest: bool) -> np.ndarray:
    plane = np.ascontiguousarray(plane, np.float32)
    rows, columns = (_mirrored(side, 2 * step) for side in plane.shape)
    edges, out = np.concatenate([columns[: 2 * step], columns[-2 * step :]]), np.empty_like(plane)
    band = -(-BAND_PIXELS // plane.shape[1])
    parallel_map(
        lambda top: _filter_rows(plane, rows[top:], edges, step, largest, out[top : top + band]),
        range(0, len(out), band),
    )
    return out


def smooth(plane: np.ndarray, *steps: int) -> np.ndarray:
    """The taps (1, 4, 6, 4, 1) / 16, that far apart, for each step in turn. It keeps the total.

    Steps 1, 2, 4 and 8 give about Gaussians of deviation 1, 2.2, 4.6 and 9.2. Each reaches twice its length.
    """
    for step in steps:
        plane = _filtered(plane, step, False)
    return plane


def dilate(plane: np.ndarray, *steps: int) -> np.ndarray:
    """The largest value within the sum of the steps, if each is at most twice the sum before it, plus 1."""
    for step in steps:
        plane = _filtered(plane, step, True)
    return plane


def halved(plane: np.ndarray) -> np.ndarray:
    """Means of 2 × 2 blocks. An odd side's last line stands twice."""
    even = np.pad(plane, [(0, side % 2) for side in plane.shape], "edge")
    return (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]) / 4


def doubled(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A `halved` plane, smoothly back at this shape."""
    return smooth(plane.repeat(2, 0).repeat(2, 1)[: shape[0], : shape[1]], 1)
