"""The `ksvd` model."""

import numpy as np
import pytest
import skimage.data
import tifffile
from support.samples import camera, cat, noisy

from sparseloom import Dictionary, cli, denoise, inpaint, load
from sparseloom.arrays.metrics import psnr
from sparseloom.dictionary.dct import dct_atoms


def test_adapting_beats_the_dictionary_that_it_starts_from():
    clean = skimage.data.brick()[:256, :256]
    adapted, fixed = (denoise(noisy(clean, 20), 20, model=each) for each in ("ksvd", Dictionary(dct_atoms(256, 8))))
    assert psnr(clean, adapted) > psnr(clean, fixed) + 0.5


@pytest.mark.parametrize("clean", [cat(), camera(6), np.full((64, 64), 100.0)], ids=["colour", "tiny", "flat"])
def test_any_picture_gains(clean):
    given = noisy(clean, 20)
    assert psnr(clean, denoise(given, 20, model="ksvd")) > psnr(clean, given) + 2


def test_the_units_do_not_matter():
    given = noisy(camera(), 20)
    plain, scaled = denoise(given, 20, model="ksvd"), denoise(given * 256 + 1024, 20 * 256, model="ksvd")
    assert psnr(plain, (scaled - 1024) / 256) > 45


@pytest.mark.cupy
def test_both_devices_give_the_same():
    cpu, gpu = (denoise(noisy(camera(14), 5), 5, model="ksvd", device=device) for device in ("cpu", "cuda"))
    assert psnr(cpu, gpu) > 50


def test_the_command_takes_it_by_name_and_tells_its_outputs_from_anothers(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", given := noisy(camera(), 20))
    command = ["denoise", str(tmp_path / "in"), "-o", str(tmp_path / "out")]
    assert [cli.main([*command, *more]) for more in (["--model", "ksvd"], ["--model", "ksvd"], [])] == [0, 0, 1]
    assert "another model" in capsys.readouterr().err
    assert (tifffile.imread(tmp_path / "out/a.tif") == denoise(given, model="ksvd")).all()


def test_it_only_denoises():
    with pytest.raises(ValueError, match="no weights"):
        load("ksvd")
    with pytest.raises(ValueError, match="not to inpaint"):
        inpaint(camera(), camera() > 50, model="ksvd")
