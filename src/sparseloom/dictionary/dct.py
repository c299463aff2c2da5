"""The overcomplete discrete cosine dictionary."""

import math

import numpy as np

from sparseloom.arrays.cosines import cosine_basis


def dct_atoms(n_atoms: int, size: int, channels: int = 1) -> np.ndarray:
    """Unit-norm (n_atoms, size * size * channels) rows, from low frequencies to high."""
    side = math.ceil(math.sqrt(n_atoms / channels))
    waves = np.cos(np.pi * np.outer(np.arange(side), np.arange(size)) / side)
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    atoms = np.einsum("ay,bx,ck->abcyxk", waves, waves, cosine_basis(channels)).reshape(side * side * channels, -1)
    down, across, _ = np.indices((side, side, channels)).reshape(3, -1)
    atoms = atoms[np.argsort(down**2 + across**2, kind="stable")[:n_atoms]]
    return (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(np.float32)
