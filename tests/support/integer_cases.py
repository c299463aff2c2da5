"""Problems for the integer kernel. Run as a script, it saves its answers on the instruction set that Numba targets."""

import sys

import numpy as np

from sparseloom.lista.executors.cpu_integers import fastest_banks
from sparseloom.lista.executors.cpu_passes import Batch, infer

# Filter size, channels and the most filters. Each costs a compilation; all other sizes are drawn.
KINDS = [(8, 1, 64), (5, 3, 128)]


def drawn(seed):
    random = np.random.default_rng(seed)
    size, channels, most = KINDS[seed % len(KINDS)]
    steps, filters, stride = random.integers([1, most - 63, 1], [5, most + 1, size + 1]).tolist()
    height, width = stride * random.integers(1, [45, 60])
    image = random.standard_normal((1, channels, height, width), np.float32)
    mask = random.random((1, 1, height, width)) < 0.6 if random.random() < 0.5 else None
    banks = random.standard_normal((2, steps, filters, channels, size, size)) * stride / size / (filters + 8) ** 0.5
    thresholds = random.random((steps, 1, filters)) * stride / (filters + 8) ** 0.5
    return image, mask, *(banks / channels**0.5).astype("f4"), thresholds.astype("f4"), stride


def aligned(pattern):
    """Patches that are parallel to every filter, and codes that add up at every pixel: the largest sums there are."""
    image = np.block([[pattern, -pattern], [0 * pattern, 3 * pattern]]).astype("f4")[None, None]
    bank = np.broadcast_to(pattern, (1, 64, 1, 8, 8)).astype("f4")
    return image, None, bank, bank, np.zeros((1, 1, 64), "f4"), 8


def problems():
    places = np.arange(64).reshape(8, 8)
    patterns = [places >= 0, places % 4 < 2, places < 1, places < 2, places < 4, (places == 0) * 1.0 - (places == 1)]
    return [*map(drawn, range(24)), *(aligned(1.0 * pattern) for pattern in patterns)]


def solved(image, mask, analysis, synthesis, thresholds, stride):
    return infer(Batch(fastest_banks(analysis, synthesis, stride), image, mask, thresholds))


if __name__ == "__main__":
    np.savez(sys.argv[1], *(solved(*problem) for problem in problems()))
