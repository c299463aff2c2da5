"""Starting atoms for signals of any kind."""

import numpy as np

from sparseloom.core.devices import to_host
from sparseloom.dictionary.renewal import unit
from sparseloom.dictionary.signals import Signals

SAMPLE = 5000


def principal_start(source: Signals, n_atoms: int) -> np.ndarray:
    """A sample's principal directions, then some of its signals, half whitened. Fewer atoms are the first of more.

    Raw signals all lean towards the strongest directions, and such alike atoms converge slowly.
    """
    sample, random = to_host(source.rows(0, min(SAMPLE, len(source)))), np.random.default_rng(0)
    signals = sample.astype(np.float64)
    signals /= np.abs(signals).max() or 1
    power, directions = np.linalg.eigh(signals.T @ signals)
    power = np.maximum(power, 0) + 1e-4 * power.mean() + 1e-30
    count = max(n_atoms - len(power), 0)
    drawn = unit(signals[np.arange(count) % len(signals)])
    drawn += 1e-2 / len(power) ** 0.5 * random.standard_normal(drawn.shape)  # tells repeats and zeros apart
    whitened = unit(drawn @ (directions * power**-0.25) @ directions.T)
    return np.concatenate([directions.T[::-1][:n_atoms], whitened]).astype(sample.dtype)
