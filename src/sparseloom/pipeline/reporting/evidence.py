"""What seeds and images say about a mean, and about a difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # between seeds; None if there is one

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def paired_interval(differences: np.ndarray) -> Interval:
    """For the mean of (seeds, images) differences, with at least two images.

    All images share a seed's model, and all seeds share an image, so the cells are not independent. The variances of
    the seeds' means and of the images' means are added, with Welch's degrees of freedom. That errs on the wide side.
    """
    means = [each for each in (differences.mean(axis=1), differences.mean(axis=0)) if len(each) > 1]
    variances, counts = np.array([each.var(ddof=1) / len(each) for each in means]), np.array(list(map(len, means)))
    mean, total, half = float(differences.mean()), variances.sum(), 0.0
    if total:
        freedom = 1 / ((variances / total) ** 2 / (counts - 1)).sum()
        half = float(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(total))
    return Interval(mean, mean - half, mean + half)
