"""Offsets that a sensor or a scanner adds to whole rows or columns."""

import numpy as np

from sparseloom.arrays.smoothing import smooth

MOST_COLUMNS, MIN_SIDE = 512, 32
FIRST_LOOK = 192  # rows, which is enough to see that a picture has none
PARTS = 4
SIGNIFICANCE = 1.5  # of the offsets' deviation, over the error with which a part of a row measures them


def _deviation(values: np.ndarray) -> float:
    return 1.483 * float(np.median(np.abs(values)))


def _steps(channel: np.ndarray, counted: np.ndarray | None, rounds: int) -> np.ndarray:
    """From each row to the next, as (parts, rows - 1): the mean over each part of the width, where that is flat."""
    columns = np.s_[:, :: -(-channel.shape[1] // MOST_COLUMNS)]
    width = channel[columns].shape[1] // PARTS * PARTS
    picked = channel[columns][:, :width]
    differences = np.subtract(picked[1:], picked[:-1], dtype=np.result_type(picked, np.float32)).astype(np.float32)
    usable = np.broadcast_to(True, picked.shape) if counted is None else counted[columns][:, :width]
    flat = usable = usable[1:] & usable[:-1]
    np.copyto(differences, 0, where=~usable)

    def means(parts: int) -> np.ndarray:
        sums, counts = (each.reshape(len(flat), parts, -1).sum(axis=2) for each in (differences * flat, flat))
        return sums / np.maximum(counts, 1, dtype=np.float32)

    for number in range(rounds if usable.any() else 0):
        usual = means(1) if number else np.sort(differences[:, ::4])[:, [width // 8]]
        slopes = np.abs(smooth((differences - usual) * usable, 1, 2))
        flat = usable & (slopes <= 4 * _deviation(slopes[::4, ::4]) + 4 * np.finfo(np.float32).tiny)
    return means(PARTS).T


def _shown(parts: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The steps and their deviation, if they are those of offsets.

    Offsets show alike in every part of a row, are in most rows, and are independent from one row to the next.
    Edges, slopes and regular patterns each lack one of these.
    """
    steps = parts.mean(axis=0, dtype=np.float64)
    steps -= np.median(steps)
    deviation, error = _deviation(steps), _deviation(parts - parts.mean(axis=0))
    if not deviation > SIGNIFICANCE * error:
        return None
    steps = np.where(np.abs(steps) < 4 * deviation, steps, 0)
    first, *later = (steps[lag:] @ steps[:-lag] / (steps @ steps) for lag in range(1, 9))
    return (steps, deviation) if first < -0.25 and max(np.abs(later)) < 0.15 + 3 / len(steps) ** 0.5 else None


def row_offsets(channel: np.ndarray, counted: np.ndarray | None) -> np.ndarray | None:
    """What to take from each row of a (height, width) plane, if they have offsets of their own."""
    if min(channel.shape) < MIN_SIDE:
        return None
    first = max(len(channel) - FIRST_LOOK, 0) // 2
    some = np.s_[first : first + FIRST_LOOK]
    if not _shown(_steps(channel[some], None if counted is None else counted[some], 1)):
        return None
    if not (shown := _shown(parts := _steps(channel, counted, 3))):
        return None
    from scipy import fft

    steps, deviation = shown
    parts = np.where(steps == 0, 0, parts - parts.mean(axis=0) + steps)
    waves = fft.dct(
        np.cumsum(np.pad(parts - parts.mean(axis=1, keepdims=True), [(0, 0), (1, 0)]), axis=1), norm="ortho"
    )
    # A Wiener filter. A wave on which the parts disagree, or that is too strong for offsets, is the picture's own.
    mean, power = waves.mean(axis=0), deviation**2 / 2
    doubt = smooth(waves.var(axis=0, ddof=1, keepdims=True) / power, 1)[0] / 2 + (mean**2 / (9 * power)) ** 2
    return fft.idct(np.r_[0, (mean / (1 + doubt))[1:]], norm="ortho")


def stripes_in(plane: np.ndarray, counted: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Offsets of (height, 1, channels) and (width, channels) to take from a plane, if it has any."""
    rows, columns = np.zeros((len(plane), 1, plane.shape[2])), np.zeros(plane.shape[1:])
    for c in range(plane.shape[2]):
        for out, turn in ((rows[:, 0], np.asarray), (columns, np.transpose)):
            found = row_offsets(turn(plane[..., c]), None if counted is None else turn(counted[..., c]))
            out[:, c] = 0 if found is None else found
    return (rows, columns) if rows.any() or columns.any() else None
