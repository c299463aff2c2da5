"""Patch denoising, beside the same job with SPAMS as its coder."""

import numpy as np
import spams

from benchmarks.common import compare, patch_problem, pictures, timed, with_noise
from sparseloom import Dictionary, DictionaryLearner, denoise
from sparseloom.arrays.metrics import psnr
from sparseloom.arrays.patches import all_patches, coverage, remove_means, sum_patches
from sparseloom.core.threads import thread_count

SIGMA = 25


def over_spams(image, atoms):
    """It gets our own patch kernels, so that only the coding and its data layout differ."""
    patches = all_patches(image, 8)
    means = remove_means(patches, 1)
    codes = spams.omp(patches.T, atoms.T, eps=(8.5 * SIGMA) ** 2, numThreads=thread_count())
    counts = np.outer(*(coverage(side, 8) for side in image.shape[:2]))[..., None]
    return sum_patches(codes.T @ atoms + means, 8, image.shape) / counts


def main():
    model = Dictionary(DictionaryLearner(random_state=0).fit(patch_problem()[0]).components_)
    for name, file in (("Lena", "08.png"), ("Boats", "10.png")):
        clean = pictures("set12")[file]
        given = with_noise(clean, SIGMA)
        restored, ours = timed(lambda: denoise(given, SIGMA, model=model, device="cpu"), 5)  # noqa: B023
        theirs, peer = timed(lambda: over_spams(given, model.atoms))  # noqa: B023
        compare(
            f"{name}, 512², σ=25", ours, "SPAMS", peer, f"{psnr(clean, restored):.2f} dB, {psnr(clean, theirs):.2f} dB"
        )
