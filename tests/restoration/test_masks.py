from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.samples import camera, cat

from sparseloom import inpaint
from sparseloom.cli import main
from sparseloom.core.errors import InputError
from sparseloom.io.masks import read_flat_masks

GREY, RGB = camera(24), cat(24)
KNOWN = np.random.default_rng(0).random(GREY.shape) < 0.6
BY_COLOUR = np.dstack([KNOWN, KNOWN.T, KNOWN[::-1]])


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(image, mask_file, *options):
    """The output, or None if it was refused."""
    np.save("in.npy", image)
    failed = main(["inpaint", "in.npy", "--mask", mask_file, "-o", "out.npy", "--overwrite", *options])
    return None if failed else np.load("out.npy")


@pytest.mark.parametrize(
    ("image", "known", "axes"),
    [
        (GREY, KNOWN, "YX"),
        (RGB, KNOWN[..., None], "YXS"),
        (RGB, BY_COLOUR, "YXS"),
        (RGB, BY_COLOUR, "YXC"),
        (RGB.transpose(2, 0, 1), BY_COLOUR.transpose(2, 0, 1), "ZYX"),
        (RGB.transpose(2, 0, 1), KNOWN, "ZYX"),
    ],
)
@pytest.mark.parametrize(("dark", "bright"), [(False, True), (np.uint8(9), np.uint8(250)), (0.1, 0.9)])
def test_the_command_and_python_fill_the_same_pixels(image, known, axes, dark, bright):
    mask, holed = np.where(known, bright, dark).squeeze(), np.where(known, image, np.nan).astype(np.float32)
    np.save("mask.npy", mask)
    filled = inpaint(holed, mask, axes=axes)
    assert ((filled == holed) == known).all() and np.abs(filled - image).mean() < 8
    assert (command(holed, "mask.npy", "--axes", axes) == filled).all()


@pytest.mark.parametrize("stored", [~KNOWN, np.uint8(255) * ~KNOWN])
def test_a_white_is_zero_mask_reads_as_it_shows(stored):
    tifffile.imwrite("mask.tif", stored, photometric="miniswhite")
    assert ((np.array(Image.open("mask.tif").convert("L")) > 127) == KNOWN).all()
    assert (read_flat_masks(Path("mask.tif"), None)[0] == KNOWN).all()
    assert (command(GREY, "mask.tif") == inpaint(GREY, KNOWN)).all()


def test_a_mask_that_would_replace_nearly_everything_needs_its_sense_said(capsys):
    defect = np.zeros(GREY.shape, bool)
    defect[11] = True
    Image.fromarray(defect).save("fiji.png")
    assert command(GREY, "fiji.png") is None and "95.8%" in capsys.readouterr().err
    for call in (lambda: inpaint(GREY, defect), lambda: read_flat_masks(Path("fiji.png"), None)):
        with pytest.raises(InputError, match="mask_marks"):
            call()
    for marks, known in {"missing": ~defect, "known": defect}.items():
        holed = np.where(known, GREY, np.nan)
        filled = inpaint(holed, defect, mask_marks=marks)
        assert ((filled == holed) == known).all() and (
            command(holed, "fiji.png", "--mask-marks", marks) == filled
        ).all()


def test_masks_that_do_not_fit_are_refused(capsys):
    Image.fromarray(BY_COLOUR * np.uint8(255)).save("colours.png")
    assert command(GREY, "colours.png") is None and "colours differ" in capsys.readouterr().err
    tifffile.imwrite("seven.tif", np.stack([KNOWN] * 7))
    assert command(np.stack([GREY] * 6), "seven.tif") is None and "its mask has 7" in capsys.readouterr().err
    with pytest.raises(InputError, match="mask contains NaN"):
        inpaint(GREY, np.where(KNOWN, 1, np.nan))
    with pytest.raises(InputError, match="mask_marks must be"):
        inpaint(GREY, KNOWN, mask_marks="white")


def test_a_folder_of_masks_is_matched_by_name_and_recorded(capsys):
    for folder, pictures in {"in": (GREY, GREY), "masks": (KNOWN, KNOWN.T)}.items():
        Path(folder).mkdir()
        for name, picture in zip("ab", pictures):
            Image.fromarray(picture).save(f"{folder}/{name}.png")
    arguments = ["inpaint", "in", "--mask", "masks", "-o", "out"]
    assert main(arguments) == main(arguments) == 0
    assert (np.array(Image.open("out/b.png")) == inpaint(GREY, KNOWN.T)).all()
    Image.fromarray(KNOWN).save("masks/b.png")
    assert main(arguments) == 1 and "another mask" in capsys.readouterr().err
