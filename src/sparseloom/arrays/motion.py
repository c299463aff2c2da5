"""How a scene moves from one (height, width) float32 plane to another.

A flow is (2, rows, columns): steps down and across. It is smooth, so it is kept at half a plane's size, in its units.
"""

import numpy as np

from sparseloom.arrays.smoothing import doubled, halved, smooth
from sparseloom.core.simd.vectors import kernel

STEPS = (1, 2)
ROUNDS, MOST_HALVINGS, MIN_SIDE = 2, 4, 12
FAINT = 0.5  # in sigmas a step: a slope below this shows little of the motion
PULL = 0.15  # towards no motion, so that the flow does not follow the noise
PHASES, TAPS = 64, 6


def _lanczos() -> np.ndarray:
    distances = np.arange(TAPS) - (TAPS // 2 - 1) - np.arange(PHASES)[:, None] / PHASES
    weights = np.sinc(distances) * np.sinc(distances / (TAPS // 2))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


_LANCZOS = _lanczos()


@kernel
def _sample_sharply(padded: np.ndarray, steps: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    height, width = out.shape
    for y in range(height):
        for x in range(width):
            row = min(max(int((y + steps[0, y, x]) * PHASES + 0.5), 0), (height - 1) * PHASES)
            column = min(max(int((x + steps[1, y, x]) * PHASES + 0.5), 0), (width - 1) * PHASES)
            top, down = np.uint64(row // PHASES), np.uint64(row % PHASES)  # unsigned: no test for negative indices
            left, across = np.uint64(column // PHASES), np.uint64(column % PHASES)
            total = np.float32(0)
            for i in range(np.uint64(TAPS)):
                line = np.float32(0)
                for j in range(np.uint64(TAPS)):
                    line += padded[top + i, left + j] * table[across, j]
                total += line * table[down, i]
            out[y, x] = total


@kernel
def _sample_linearly(plane: np.ndarray, steps: np.ndarray, out: np.ndarray) -> None:
    height, width = out.shape
    for y in range(height):
        for x in range(width):
            row, column = y + steps[0, y, x], x + steps[1, y, x]
            top, left = min(max(int(row), 0), height - 2), min(max(int(column), 0), width - 2)
            down, across = min(max(row - top, 0), 1), min(max(column - left, 0), 1)
            upper = plane[top, left] + across * (plane[top, left + 1] - plane[top, left])
            lower = plane[top + 1, left] + across * (plane[top + 1, left + 1] - plane[top + 1, left])
            out[y, x] = upper + down * (lower - upper)


def moved(plane: np.ndarray, steps: np.ndarray, sharp: bool = False) -> np.ndarray:
    """The plane's values at each pixel's place plus its steps. Sharp interpolation keeps noise nearly white."""
    plane, out = np.ascontiguousarray(plane, np.float32), np.empty(plane.shape, np.float32)
    if sharp:
        _sample_sharply(np.pad(plane, (TAPS // 2 - 1, TAPS // 2), "symmetric"), steps, _LANCZOS, out)
    else:
        _sample_linearly(plane, steps, out)
    return out


def steps_of(flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A flow at full size."""
    return np.stack([doubled(2 * part, shape) for part in flow])


def chained(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first + np.stack([moved(part, first) for part in second])


def reversed_flow(flow: np.ndarray) -> np.ndarray:
    back = -flow
    for _ in range(2):
        back = back - chained(back, flow)
    return back


def _flow(start: np.ndarray, end: np.ndarray, halvings: int) -> np.ndarray:
    """Lucas and Kanade's method, from coarse to fine."""
    if halvings and min(start.shape) >= 2 * MIN_SIDE:
        flow = steps_of(_flow(halved(start), halved(end), halvings - 1), start.shape)
    else:
        flow = np.zeros((2, *start.shape), np.float32)
    for _ in range(ROUNDS):
        arrived = moved(end, flow)
        down, across = np.gradient((arrived + start) / 2)
        change = start - arrived
        change += down * flow[0] + across * flow[1] - smooth(change, *STEPS, 4)  # a change of light is no motion
        yy, xx = (smooth(slope**2, *STEPS) + FAINT**2 * (1 + PULL) for slope in (down, across))
        xy = smooth(down * across, *STEPS)
        u, v = (smooth(slope * change + FAINT**2 * part, *STEPS) for slope, part in zip((down, across), flow))
        flow = np.stack([xx * u - xy * v, yy * v - xy * u]) / np.maximum(yy * xx - xy**2, 1e-4 * yy * xx)
    return flow


def flow_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Where each part of `start` lies in `end`. Both are denoised, and in units of the noise that they had."""
    first, second = (np.clip(halved(plane) - np.median(plane[::4, ::4]), -1e5, 1e5) for plane in (start, end))
    return _flow(first, second, MOST_HALVINGS)
