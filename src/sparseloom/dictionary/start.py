"""Starting atoms for signals of any kind."""

import numpy as np

from sparseloom.core.devices import to_host
from sparseloom.dictionary.renewal import unit
from sparseloom.dictionary.signals import Signals

SAMPLE = 5000


def _sample(source: Signals, count: int) -> tuple[np.ndarray, np.dtype]:
    sample = to_host(source.rows(0, min(count, len(source))))
    signals = sample.astype(np.float64)
    return signals / (np.abs(signals).max() or 1), sample.dtype


def _drawn(signals: np.ndarray, count: int) -> np.ndarray:
    drawn = unit(signals[np.arange(count) % len(signals)])
    jitter = np.random.default_rng(0).standard_normal(drawn.shape)  # tells repeats and zeros apart
    return drawn + 1e-2 / signals.shape[1] ** 0.5 * jitter


def signal_start(source: Signals, n_atoms: int) -> np.ndarray:
    """Some of the signals, as K-SVD and SPAMS start."""
    signals, dtype = _sample(source, n_atoms)
    return unit(_drawn(signals, n_atoms)).astype(dtype)


def principal_start(source: Signals, n_atoms: int) -> np.ndarray:
    """A sample's principal directions, then some of its signals, half whitened. Fewer atoms are the first of more.

    Raw signals all lean towards the strongest directions, and such alike atoms converge slowly.
    """
    signals, dtype = _sample(source, SAMPLE)
    if n_atoms <= len(signals) < signals.shape[1]:  # few long signals, such as whole pictures
        _, singular, rows = np.linalg.svd(signals, full_matrices=False)
        power, directions = singular[::-1] ** 2, rows[::-1].T
    else:
        power, directions = np.linalg.eigh(signals.T @ signals)
    power = np.maximum(power, 0) + 1e-4 * power.mean() + 1e-30
    directions = directions * np.copysign(1, signals.sum(axis=0) @ directions)  # the side that non-negative codes need
    whitened = unit(_drawn(signals, max(n_atoms - len(power), 0)) @ (directions * power**-0.25) @ directions.T)
    return np.concatenate([directions.T[::-1][:n_atoms], whitened]).astype(dtype)
