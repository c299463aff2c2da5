"""Elad and Aharon's denoiser (2006), whose dictionary K-SVD adapts to the noisy picture itself."""

import numpy as np

from sparseloom.arrays.patches import all_patches, coverage, remove_means
from sparseloom.coding.coder import Objective
from sparseloom.coding.dispatch import coder_for
from sparseloom.core.devices import Array, array_module, to_host
from sparseloom.core.threads import serial_blas
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.engine import DictionaryEngine
from sparseloom.dictionary.loop import Schedule, learn
from sparseloom.dictionary.model import Dictionary
from sparseloom.dictionary.patch_restore import denoise_patches

# The paper's settings.
SIZE, N_ATOMS, PASSES = 8, 256, 10
NOISE_GAIN = 1.15  # of the noise's usual norm, that a residual may keep
TRUST = 30 / 255  # over sigma: as how many patches the noisy pixel counts in the average
SAMPLE = 2**16  # patches to learn from: all those of a picture of 256 × 256
COEFFICIENTS = 2**19  # are enough for all atoms. Under faint noise, far fewer patches give as many
TRIAL = 256  # patches that show how many


def adapted(image: Array, start: Array, bound: float) -> Array:
    xp, count = array_module(image), (image.shape[0] - SIZE + 1) * (image.shape[1] - SIZE + 1)
    places = np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLE), replace=False))
    patches = all_patches(image, SIZE, xp.asarray(places))
    remove_means(patches, 1)
    patches = patches[(patches * patches).sum(axis=1) > bound**2]  # the others would get no atom
    if not len(patches):
        return start
    objective = Objective(bound=bound)
    with serial_blas():
        trial = xp.ascontiguousarray(patches[None, :: -(-len(patches) // TRIAL)])
        coefficients = len(patches) * float(coder_for(start[None]).encode(trial, objective).counts.mean())
        patches = patches[:: max(round(coefficients / COEFFICIENTS), 1)]
        return learn(patches[None], start[None], Schedule(objective, PASSES, "ksvd")).atoms[0]


class AdaptiveEngine(DictionaryEngine):
    tasks = ("denoise",)

    def __init__(self, device: str) -> None:
        super().__init__(Dictionary(dct_atoms(N_ATOMS, SIZE)), device)

    def denoise(self, tile: np.ndarray, sigma: float) -> np.ndarray:
        image, bound = self._placed(tile), NOISE_GAIN * SIZE * sigma
        height, width, _ = tile.shape
        restored = to_host(denoise_patches(image, adapted(image, self._atoms, bound), SIZE, bound))[:height, :width]
        patches = np.outer(*(coverage(side, SIZE) for side in image.shape[:2]))[:height, :width, None]
        return restored + (tile - restored) * TRUST / (TRUST + patches * np.float32(sigma))
