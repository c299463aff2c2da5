"""The orthonormal cosine transform."""

import numpy as np


def cosine_basis(length: int) -> np.ndarray:
    """Rows from low frequency to high. Across colour channels, they give brightness and two opponent colours."""
    rows = np.cos(np.pi * np.outer(np.arange(length), np.arange(length) + 0.5) / length)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
