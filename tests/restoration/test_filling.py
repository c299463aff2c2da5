"""Inpainting of pixels that have no value, and beside those that are no measurement."""

import numpy as np
import pytest
import tifffile
from support.samples import camera, cat

from sparseloom import inpaint
from sparseloom.arrays.metrics import psnr
from sparseloom.cli import main

GREY = camera(64).astype(np.float32)
KNOWN = np.random.default_rng(0).random(GREY.shape) < 0.6


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(image, no_data, *options):
    tifffile.imwrite("in.tif", image, extratags=[(42113, "s", 0, str(no_data), True)])
    assert main(["inpaint", "in.tif", "-o", "out.tif", "--overwrite", *options]) == 0
    return tifffile.imread("out.tif")


def test_whatever_has_no_value_is_filled_as_under_a_mask(caplog):
    expected = inpaint(GREY, KNOWN)
    for holed in (
        np.where(KNOWN, GREY, np.nan),
        np.where(KNOWN, GREY, -np.inf),
        np.ma.array(GREY * KNOWN, mask=~KNOWN),
    ):
        assert type(out := inpaint(holed)) is np.ndarray and (out == expected).all()
    for value, declared in ((-9999, -9999), (np.nan, "nan"), (np.nan, -9999)):
        assert (command(np.where(KNOWN, GREY, value), declared) == expected).all()
    assert f"filled in {(~KNOWN).sum():,} pixel(s)" in caplog.text


def test_each_plane_and_colour_has_its_own_holes():
    known, colour = np.dstack([KNOWN, KNOWN.T, KNOWN[::-1]]), cat(64).astype(np.float32)
    for axes in ("YXS", "YXC"):
        assert (inpaint(np.where(known, colour, np.nan), axes=axes) == inpaint(colour, known, axes=axes)).all()
    with pytest.raises(ValueError, match="whole plane or colour is NaN"):
        inpaint(colour * [1, np.nan, 1])


def test_with_a_mask_nan_is_filled_too_and_no_data_stays():
    assert (inpaint(np.where(KNOWN.T, GREY, np.nan), KNOWN) == inpaint(GREY, KNOWN & KNOWN.T)).all()
    land = np.indices(GREY.shape)[0] >= 20
    np.save("mask.npy", KNOWN | ~land)
    out = command(np.where(land, GREY, -9999), -9999, "--mask", "mask.npy")
    assert (out[~land] == -9999).all() and (out[land] == inpaint(GREY, KNOWN & land)[land]).all()


def test_a_filled_pixel_does_not_read_as_no_data():
    ramp = np.tile(np.arange(-20, 21, dtype=np.int16), (30, 1))
    assert (np.abs(command(ramp, 0)[:, 20]) == 1).all()


def test_nothing_to_fill_is_said(caplog, capsys):
    assert (inpaint(GREY) == GREY).all() and "nothing was filled in" in caplog.text
    assert (command(GREY, -9999) == GREY).all() and "there is no --mask" in caplog.text
    assert "1 left unchanged" in capsys.readouterr().out
    with pytest.raises(ValueError, match="there is no mask"):
        inpaint(GREY, mask_marks="missing")


@pytest.mark.parametrize("value", [0, 65535])
def test_padding_and_saturation_set_no_scale_and_are_filled_flat(value, random):
    padded = np.pad(GREY + 30000, [(0, 0), (32, 0)], constant_values=value)
    known = np.hstack([random.random((64, 32)) < 0.6, KNOWN])
    out = inpaint(padded * known, known)
    assert psnr(GREY[:, 6:], out[:, 38:] - 30000) > psnr(GREY[:, 6:], inpaint(GREY, KNOWN)[:, 6:]) - 0.3
    assert np.abs(out[:, :30] - value).max() < 0.1


def test_the_scale_of_specks_on_a_flat_ground_is_their_own():
    specks, known = np.zeros((192, 192)), np.tile(KNOWN, (3, 3))
    specks[50:53, 50:53] = 1
    np.testing.assert_allclose(inpaint(specks * 1e-6, known) * 1e6, inpaint(specks, known), atol=1e-3)
