"""After training on noisy pictures alone: keep the trained network only if it is better than its start beyond doubt."""

from typing import Any, NamedTuple

import numpy as np

from sparseloom.pipeline.data.noisy import check_errors
from sparseloom.restoration.api import Restorer

BEYOND_DOUBT, HARMED = 3.0, -2.0  # in standard errors: the gain over all pictures, and on any one
BLOCK = 16  # errors nearer than this to each other may be alike
MIN_BLOCKS = 4


class Choice(NamedTuple):
    trained: bool
    reason: str
    metrics: dict[str, float]

    @property
    def kept(self) -> str:
        return "trained" if self.trained else "untrained"


def gain_of(before: np.ndarray, after: np.ndarray) -> tuple[float, float] | None:
    """In dB, with its standard error, from two maps of squared errors. None if they show too little."""
    rows, columns, _ = np.nonzero(scored := np.isfinite(before))
    _, blocks = np.unique(rows // BLOCK * before.shape[1] + columns // BLOCK, return_inverse=True)
    first, second = (np.bincount(blocks, errors[scored]) for errors in (before, after))
    if len(first) < MIN_BLOCKS or not first.any() or not second.any():
        return None
    shares = first / first.sum() - second / second.sum()
    error = 10 / np.log(10) * shares.std(ddof=1) * len(shares) ** 0.5
    return float(10 * np.log10(first.sum() / second.sum())), float(error)


def decide(gains: dict[str, tuple[float, float]]) -> Choice:
    """From each picture's gain: which network to keep, and the figures and words that say why."""
    if not gains:
        reason = "Kept the untrained network: too few pixels are held out to check the trained one."
        return Choice(False, reason, {"kept_trained": 0})
    each, errors = np.transpose(list(gains.values()))
    gain, error = float(each.mean()), float(np.linalg.norm(errors) / len(errors))
    harmed = [name for name, (own, doubt) in gains.items() if own < HARMED * doubt]
    why = f"worse on {harmed[0]}" if harmed else "" if gain > BEYOND_DOUBT * error else "not better beyond doubt"
    verdict = f"untrained network, as the trained one is {why}" if why else "trained network"
    found = f"the prediction of hidden pixels by {gain:+.3f} ± {error:.3f} dB, over {len(gains)} held-out strip(s)"
    metrics = {"kept_trained": int(not why), "hidden_gain": gain, "hidden_gain_error": error}
    return Choice(not why, f"Kept the {verdict}. Training changed {found}.", metrics)


def choose(start: Any, trained: Any, parts: dict[str, np.ndarray], device: str) -> Choice:
    """Both networks go through the code that restores users' images."""
    restorers = [Restorer("denoise", network, device) for network in (start, trained)]
    gains = {name: gain_of(*(check_errors(each.denoise, part) for each in restorers)) for name, part in parts.items()}
    return decide({name: gain for name, gain in gains.items() if gain})
