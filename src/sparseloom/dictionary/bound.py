"""How large a residual noise alone explains."""

import math


def noise_bound(length: int, sigma: float) -> float:
    """The paper's 8.5σ for 64 pixels: the noise's usual norm, plus 0.7 of that norm's spread."""
    return (math.sqrt(length) + 0.5) * sigma
