"""The overcomplete discrete cosine dictionary."""

import math

import numpy as np

from sparseloom.arrays.cosines import cosine_basis


def dct_atoms(n_atoms: int, size: int, channels: int = 1, depth: int = 1) -> np.ndarray:
    """Unit-norm (n_atoms, size * size * depth * channels) rows, from low frequencies to high."""
    side = math.ceil(math.sqrt(n_atoms / (depth * channels)))
    side = max(side, size) if depth > 1 else side  # too few atoms for a block keep its low frequencies
    waves = np.cos(np.pi * np.outer(np.arange(side), np.arange(size)) / side)
    waves[1:] -= waves[1:].mean(axis=1, keepdims=True)
    mixtures = np.kron(cosine_basis(depth), cosine_basis(channels))
    atoms = np.einsum("ay,bx,ck->abcyxk", waves, waves, mixtures).reshape(side * side * len(mixtures), -1)
    down, across, along, _ = np.indices((side, side, depth, channels)).reshape(4, -1)
    atoms = atoms[np.argsort(down**2 + across**2 + (along * side / depth) ** 2, kind="stable")[:n_atoms]]
    return (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(np.float32)
