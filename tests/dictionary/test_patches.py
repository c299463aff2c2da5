import tracemalloc

import numpy as np
import pytest
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d
from sklearn.linear_model import orthogonal_mp
from support.samples import camera, cat, noisy

from sparseloom import patches as patches_module
from sparseloom.backend import to_device, to_host
from sparseloom.coding.omp_cpu import CpuCoder
from sparseloom.dictionary import patch_restore
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.patches import all_patches, coverage, sum_patches


@pytest.mark.parametrize("gpu_code", [False, True])
@pytest.mark.parametrize(("shape", "size"), [((8, 20, 1), 8), ((10, 20, 1), 8), ((13, 9, 3), 5)])
def test_extracting_then_averaging_is_the_identity(random, monkeypatch, shape, size, gpu_code):
    monkeypatch.setattr(patches_module, "on_gpu", lambda array: gpu_code)
    for image in (np.ones(shape, np.float32), random.random(shape, np.float32)):
        patches = all_patches(image, size)
        assert (patches == extract_patches_2d(image, (size, size)).reshape(patches.shape)).all()
        counts = np.outer(coverage(shape[0], size), coverage(shape[1], size))[..., None]
        np.testing.assert_allclose(sum_patches(patches, size, shape) / counts, image, rtol=1e-5)


@pytest.mark.parametrize("image", [camera(24)[..., None], cat(16)], ids=["grey", "colour"])
def test_denoising_is_section_3_2_2_over_scikit_learn(image, device):
    given, channels = noisy(image, 10), image.shape[2]
    atoms = dct_atoms(256 * channels, 8, channels)
    patches = extract_patches_2d(given.astype(np.float64), (8, 8)).reshape(-1, 8, 8, channels)
    means = patches.mean(axis=(1, 2), keepdims=True)
    centred, bound = (patches - means).reshape(len(patches), -1), 10 * (8.5 if channels == 1 else 192**0.5 + 0.5)
    codes = orthogonal_mp(atoms.T.astype(np.float64), centred.T, tol=bound**2).T
    codes[np.linalg.norm(centred, axis=1) <= bound] = 0  # scikit-learn always picks one atom
    expected = reconstruct_from_patches_2d((codes @ atoms).reshape(patches.shape) + means, given.shape)
    ours = patch_restore.denoise_patches(to_device(given, device), to_device(atoms, device), 8, 10)
    np.testing.assert_allclose(to_host(ours), expected, atol=0.01)


@pytest.mark.parametrize("chunk", [7, 100])
def test_the_chunk_size_does_not_matter(monkeypatch, random, chunk):
    image, atoms = noisy(camera(40))[..., None], dct_atoms(256, 8)
    mask = (random.random(image.shape) < 0.5).astype(np.float32)

    def both():
        return patch_restore.denoise_patches(image, atoms, 8, 25), patch_restore.inpaint_patches(
            image, mask, atoms, 8, 1
        )

    def small_coder(stack):
        coder = CpuCoder(stack)
        coder.chunk = chunk
        return coder

    expected = both()
    monkeypatch.setattr(patch_restore, "coder_for", small_coder)
    np.testing.assert_allclose(both(), expected, atol=1e-2)


def test_patches_are_never_all_held(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    image, atoms = noisy(np.zeros((4096, 4096, 1), np.float32), 20), dct_atoms(256, 8)
    patch_restore.denoise_patches(image[:16, :16], atoms, 8, 25)
    tracemalloc.start()
    patch_restore.denoise_patches(image, atoms, 8, 25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * image.nbytes  # the patches are 64 times as large
