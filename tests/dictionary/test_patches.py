import tracemalloc

import numpy as np
import pytest
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d
from sklearn.linear_model import orthogonal_mp
from support.samples import camera, cat, noisy, unit_atoms

from sparseloom import Dictionary, denoise
from sparseloom.arrays import patches as patches_module
from sparseloom.arrays.patches import all_patches, coverage, sum_patches
from sparseloom.coding.cpu import CpuCoder
from sparseloom.core.devices import to_device, to_host
from sparseloom.dictionary import patch_restore
from sparseloom.dictionary.dct import dct_atoms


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
    ours = patch_restore.denoise_patches(to_device(given, device), to_device(atoms, device), 8, bound)
    np.testing.assert_allclose(to_host(ours), expected, atol=0.01)


def test_inpainting_is_a_weighted_average_over_scikit_learn(random, device):
    image, known = camera(15)[..., None] / np.float32(255), random.random((15, 15)) < 0.7
    learned = unit_atoms(random, 100, 16, np.float32)
    atoms, (total, shares) = np.vstack([np.full(16, 0.25), learned[:-1]]), np.zeros((2, 15, 15))
    for top, left in np.ndindex(12, 12):
        window = np.s_[top : top + 4, left : left + 4]
        if (top + left) % 2 == 0 or {top, left} & {0, 11}:
            values, usable = image[window].ravel().astype(float), known[window].ravel()
            mean, lengths = values[usable].mean(), np.linalg.norm(atoms[:, usable], axis=1)
            fits = (
                orthogonal_mp(atoms[:, usable].T / lengths, values[usable] - mean, n_nonzero_coefs=n) if n else 0
                for n in range(9)
            )
            for fit in fits:
                estimate = (fit / lengths) @ atoms + mean
                if (error := np.square(estimate - values)[usable].sum()) <= 0.01**2 * 8:
                    break
            weight = usable.sum() / (error / usable.sum() + 0.01**2)
            total[window] += weight * estimate.reshape(4, 4)
            shares[window] += weight
    given = (image * known[..., None], known[..., None].astype(np.float32), ~known, learned)
    ours = to_host(patch_restore.inpaint_patches(*(to_device(each, device) for each in given), 4, 0.01))
    np.testing.assert_allclose(ours[~known, 0], (total / shares)[~known], atol=1e-4)


@pytest.mark.parametrize("size", [1, 2, 5, 8])
@pytest.mark.parametrize("shape", [(8, 8), (9, 14), (21, 20)])
def test_every_wanted_pixel_is_covered_by_a_coded_patch(random, shape, size, device):
    image, wanted = np.full((*shape, 1), 3, np.float32), random.random(shape) < 0.3
    wanted[:: shape[0] - 1, :: shape[1] - 1] = True
    given = (image, np.ones_like(image), wanted, unit_atoms(random, 70, size * size, np.float32))
    ours = to_host(patch_restore.inpaint_patches(*(to_device(each, device) for each in given), size, 0.01))
    np.testing.assert_allclose(ours[wanted], 3, rtol=1e-5)


@pytest.mark.parametrize("chunk", [7, 100])
def test_the_chunk_size_does_not_matter(monkeypatch, random, chunk):
    image, atoms = noisy(camera(40))[..., None], dct_atoms(256, 8)
    mask = (random.random(image.shape) < 0.5).astype(np.float32)

    def both():
        return patch_restore.denoise_patches(image, atoms, 8, 200), patch_restore.inpaint_patches(
            image, mask, mask[..., 0] == 0, atoms, 8, 1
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
    patch_restore.denoise_patches(image[:16, :16], atoms, 8, 200)
    tracemalloc.start()
    patch_restore.denoise_patches(image, atoms, 8, 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * image.nbytes  # the patches are 64 times as large


@pytest.mark.parametrize("side", [6, 64])
def test_a_picture_with_less_contrast_than_its_stated_noise_is_flattened(side):
    given = noisy(np.full((side, side), 100), 2)
    assert denoise(given, 20, model=Dictionary(dct_atoms(256, 8))).std() < 0.5
