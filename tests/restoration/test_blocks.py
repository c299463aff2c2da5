"""Dictionaries of 3-D patches."""

import numpy as np
import pytest
import tifffile
from sklearn.linear_model import orthogonal_mp
from support.stacks import film, volume

from sparseloom import Dictionary, denoise, inpaint, load
from sparseloom.arrays.metrics import psnr
from sparseloom.core.errors import InputError
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.engine import DictionaryEngine
from sparseloom.io.modelfile import read_model
from sparseloom.io.stack import Stack
from sparseloom.restoration.api import Restorer
from sparseloom.restoration.folders import denoiser, restore_files
from sparseloom.restoration.pairing import Pair


def cosines(depth=3, channels=1, size=4):
    return Dictionary(dct_atoms(size * size * depth * channels, size, channels, depth), channels, depth)


def noisy(clean, sigma=25):
    return (clean + sigma * np.random.default_rng(0).standard_normal(clean.shape)).astype(np.float32)


def test_it_is_the_average_of_every_block_coded_alone(random):
    given, model = noisy(film(5, 10)), Dictionary(random.normal(size=(96, 48)), depth=3)
    levels = Restorer("denoise", model).denoising(25)(Stack.of_array(given, "ZYX"))
    planes = [levels._denoising((z,)) for z in range(5)]
    means = np.array([each.noise.variances[0].restore(each.passes[0].means) for each in planes])[..., None]
    total, count = np.zeros((2, *given.shape))
    for z, y, x in np.ndindex(3, 7, 7):
        place = np.s_[z : z + 3, y : y + 4, x : x + 4]
        block, bound = np.moveaxis((given - means)[place], 0, 2).astype(float), (25 * (48**0.5 + 0.5)) ** 2
        centred = block.ravel() - block.mean()
        code = orthogonal_mp(model.atoms.T.astype(float), centred, tol=bound) * (centred @ centred > bound)
        total[place] += np.moveaxis((code @ model.atoms).reshape(4, 4, 3), 2, 0) + block.mean()
        count[place] += 1
    expected = np.clip(total / count + means, given.min((1, 2), keepdims=True), given.max((1, 2), keepdims=True))
    np.testing.assert_allclose(denoise(given, 25, model=model, axes="ZYX"), expected, atol=0.5)


@pytest.mark.parametrize("kind", ["given", "estimated", "photons", "colour", "colour model", "grey in colour"])
def test_blocks_beat_single_planes(kind, random):
    clean = film(5, 64)
    if "colour" in kind:
        clean = clean[..., None] * ([1, 1, 1] if kind == "grey in colour" else [1, 0.8, 0.5])
    given = random.poisson(clean / 4) * 4.0 if kind == "photons" else noisy(clean)
    given = given[..., :1].repeat(3, axis=3) if kind == "grey in colour" else given
    options = {"sigma": 25 if kind == "given" else None, "axes": "TYXS"[: clean.ndim]}
    channels = 3 if kind in ("colour model", "grey in colour") else 1
    deep = denoise(given, model=cosines(3, channels), **options)
    alone = denoise(given, model=cosines(1, channels), neighbours=False, **options)
    assert psnr(clean, deep) > psnr(clean, alone) + 0.5


def test_channels_never_mix_and_tiles_leave_no_trace(monkeypatch):
    given = noisy(np.stack([film(4, 64), volume(4, 64)], axis=1))
    together = denoise(given, 25, model=cosines(), axes="ZCYX")
    monkeypatch.setattr(DictionaryEngine, "tile_pixels", lambda self: 40**2)
    for c in range(2):
        np.testing.assert_allclose(together[:, c], denoise(given[:, c], 25, model=cosines(), axes="ZYX"), atol=0.01)


def test_blank_planes_and_holes_stay_and_harm_no_other():
    given = noisy(clean := film(6, 64))
    given[2], given[4, :9, :9] = 0, np.nan
    out = denoise(given, model=cosines(), axes="ZYX")
    assert not out[2].any() and (np.isnan(out) == np.isnan(given)).all()
    assert all(psnr(clean[z], out[z]) > psnr(clean[z], given[z]) + 5 for z in (0, 1, 3, 5))


def test_planes_are_read_only_as_their_windows_come():
    given, read = noisy(film(12, 16)), []
    stack = Stack("ZYX", given.shape, given.dtype, lambda at: read.append(at[0]) or given[at], 1)
    plane_at = Restorer("denoise", cosines()).denoising(25)(stack)
    for z in range(10):
        plane_at((z,))
        assert max(read) == z + 2


def test_files_keep_the_depth_in_a_shape_that_older_releases_refuse(tmp_path):
    cosines(4).save(deep := tmp_path / "deep.safetensors")
    cosines(1).save(flat := tmp_path / "flat.safetensors")
    assert load(deep).depth == 4 and (load(deep).atoms == cosines(4).atoms).all() and load(flat).depth == 1
    assert "depth" not in read_model(flat)[1] and read_model(flat)[0]["atoms"].ndim == 2
    with pytest.raises(InputError, match="not square patches"):
        Dictionary(read_model(deep)[0]["atoms"], 1)  # as they read it


def test_a_file_gets_what_its_array_gets_and_a_single_picture_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", given := noisy(volume(5, 32)), photometric="minisblack")
    tifffile.imwrite(tmp_path / "b.tif", given[0])
    pairs = [Pair(tmp_path / name, tmp_path / f"out-{name}") for name in ("a.tif", "b.tif")]
    _, (failure,) = restore_files(
        pairs, denoiser(Restorer("denoise", cosines()), 25, None, True), None, None, lambda *_: None
    )
    assert (tifffile.imread(pairs[0].target) == denoise(given, 25, model=cosines(), axes="ZYX")).all()
    assert "needs a stack of 3 planes" in failure and not pairs[1].target.exists()


def test_what_blocks_cannot_do_is_refused():
    given = noisy(film(4, 16))
    for image, axes in ((given[0], "YX"), (given[:2], "ZYX"), (given, "CYX")):
        with pytest.raises(InputError, match="needs a stack of 3 planes"):
            denoise(image, model=cosines(), axes=axes)
    with pytest.raises(InputError, match="each plane alone"):
        denoise(given, model=cosines(), axes="ZYX", neighbours=False)
    with pytest.raises(InputError, match="cannot inpaint"):
        inpaint(given, given > 50, model=cosines(), axes="ZYX")
    with pytest.raises(InputError, match="3 planes"):
        Dictionary(np.eye(64), depth=3)


@pytest.mark.cupy
def test_the_gpu_agrees():
    given = noisy(film(4, 24))
    on_each = [denoise(given, 25, model=cosines(), axes="ZYX", device=each) for each in ("cpu", "cuda")]
    assert psnr(*on_each) > 55
