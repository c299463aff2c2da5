"""The `ksvd` model on the nine images of Sreter and Giryes, beside their column and the same job over SPAMS."""

import numpy as np
import spams

from benchmarks.common import compare, pictures, timed, with_noise
from benchmarks.papers import KSVD
from sparseloom import denoise
from sparseloom.arrays.metrics import psnr
from sparseloom.arrays.patches import all_patches, coverage, remove_means, sum_patches
from sparseloom.core.threads import thread_count
from sparseloom.dictionary.adaptive import NOISE_GAIN, PASSES, SAMPLE
from sparseloom.dictionary.dct import dct_atoms

SIGMA = 20


def over_spams(image):
    """SPAMS codes, and NumPy updates the atoms. It gets our patch kernels, and learns from as many patches."""
    means = remove_means(patches := all_patches(image, 8), 1)
    sample, atoms = np.random.default_rng(0).permutation(patches)[:SAMPLE], dct_atoms(256, 8)
    options = {"eps": (NOISE_GAIN * 8 * SIGMA) ** 2, "numThreads": thread_count()}
    for _ in range(PASSES):
        codes = spams.omp(sample.T, atoms.T, **options).T.tocsc()
        residuals = sample - codes @ atoms
        for k in np.flatnonzero(np.diff(codes.indptr)):
            users, values = (each[codes.indptr[k] : codes.indptr[k + 1]] for each in (codes.indices, codes.data))
            left = residuals[users] + np.outer(values, atoms[k])
            atoms[k] = values @ left / np.linalg.norm(values @ left)
            residuals[users] = left - np.outer(left @ atoms[k], atoms[k])
    total = sum_patches(spams.omp(patches.T, atoms.T, **options).T @ atoms + means, 8, image.shape)
    counts = np.outer(*(coverage(side, 8) for side in image.shape[:2]))[..., None]
    return (total + 30 / SIGMA * image) / (counts + 30 / SIGMA)


def main():
    rows = []
    for seed, (name, published) in enumerate(KSVD.items()):
        given = with_noise(clean := pictures("acsc9")[f"{name}.png"], SIGMA, seed)
        restored, ours = timed(lambda: denoise(given, SIGMA, model="ksvd", device="cpu"), 2)  # noqa: B023
        theirs, peer = timed(lambda: over_spams(given), 1, False)  # noqa: B023
        rows.append([*(psnr(clean, each.clip(0, 255)) for each in (restored, theirs)), published])
        assert abs(rows[-1][0] - rows[-1][1]) < 0.5
        compare(f"{name}, {len(clean)}²", ours, "SPAMS", peer, "{:.2f} dB, {:.2f}; paper {:.2f}".format(*rows[-1]))
    print("Means: ours {:.2f} dB, over SPAMS {:.2f}, the paper {:.2f} in 4.21 s".format(*np.mean(rows, axis=0)))
