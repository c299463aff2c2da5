"""Overviews, masks, palettes, doubtful axes and damage."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.transform import downscale_local_mean
from support.tiffs import add_one, noise, page_tags, stacks, tag

from sparseloom.core.errors import InputError
from sparseloom.io.formats.tiff import file as tiff


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("storage", [{}, {"tile": (16, 16), "compression": "zlib"}])
@pytest.mark.parametrize(
    "kind", [{"subifds": 2}, {"subifds": 2, "ome": True}, {}, {"metadata": None}], ids=["sub", "ome", "array", "plain"]
)
def test_overviews_are_rebuilt_from_the_restored_picture(kind, storage):
    pixels, options = noise(2, 32, 48, dtype="f4"), {"metadata": kind.get("metadata", {}), **storage}
    with tifffile.TiffWriter("in.tif", ome=kind.get("ome", False)) as file:
        file.write(pixels, subifds=kind.get("subifds"), **options)
        for step in (2, 4):
            file.write(pixels[:, ::step, ::step], subfiletype=1, **options)
    add_one()
    assert len(stacks()) == 1 and page_tags("out.tif") == page_tags("in.tif")
    with tifffile.TiffFile("out.tif") as file:
        for level, step in zip(file.series[0].levels, (1, 2, 4), strict=True):
            np.testing.assert_allclose(level.asarray(), downscale_local_mean(pixels + 1, (1, step, step)))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_masks_are_copied_and_overviews_leave_out_no_data(compression):
    pixels, mask = np.full((31, 33), 7, "i2"), noise(31, 33) > 50
    pixels[:5, :5] = -9999
    options = {"metadata": None, "compression": compression}
    with tifffile.TiffWriter("in.tif") as file:
        file.write(pixels, extratags=[(42113, "s", 0, "-9999")], **options)
        file.write(mask, photometric="mask", subfiletype=4, **options)
        file.write(pixels[::2, ::2] * 0, subfiletype=1, **options)
        file.write(mask[::2, ::2], photometric="mask", subfiletype=5, **options)
    assert [stack.no_data for stack in tiff.read(Path("in.tif"), None)] == [-9999]
    tiff.rewrite(Path("in.tif"), Path("out.tif"), lambda stack: stack.__getitem__, None, None, "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        _, full_mask, overview, small_mask = (page.asarray() for page in file.pages)
    assert (full_mask == mask).all() and (small_mask == mask[::2, ::2]).all() and set(overview.flat) == {7, -9999}


def test_a_thumbnail_that_cannot_be_rebuilt_is_copied_and_mentioned(caplog):
    with tifffile.TiffWriter("in.tif") as file:
        file.write(noise(8, 8, 3), subfiletype=1, metadata=None)
        file.write(noise(24, 20, dtype="u2"), metadata=None, compression="zlib")
    add_one()
    assert (tifffile.imread("out.tif", key=0) == noise(8, 8, 3)).all() and "thumbnail" in caplog.text
    assert (tifffile.imread("out.tif", key=1) == noise(24, 20) + 1).all()


def test_a_lone_page_that_is_marked_as_reduced_is_restored():
    tifffile.imwrite("in.tif", noise(24, 20), subfiletype=1)
    add_one()
    assert (tifffile.imread("out.tif") == noise(24, 20) + 1).all()


@pytest.mark.parametrize("bits", [4, 8])
def test_a_grey_palette_stays_grey(bits):
    greys, indices = np.random.default_rng(0).permutation(250)[: 2**bits], noise(24, 20) % 16
    table = np.tile(np.resize(greys, 256).astype("u2") * 257, (3, 1))
    packed = indices[:, ::2] << 4 | indices[:, 1::2] if bits == 4 else indices
    tifffile.imwrite("in.tif", packed, colormap=table, metadata=None)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        for code, value in {256: 20, 258: bits, 320: table[:, : 2**bits].ravel().tolist()}.items():
            file.pages[0].tags[code].overwrite(value)
    add_one()
    written = Image.open("out.tif")
    assert written.mode == "L" and (np.array(written) == np.array(Image.open("in.tif").convert("L")) + 1).all()


def test_a_colour_palette_becomes_rgb_with_its_axes():
    table = noise(3, 256, dtype="u2")
    tifffile.imwrite("in.tif", noise(2, 24, 20), colormap=table * 257, metadata={"axes": "TYX"})
    add_one()
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "TYXS" and (file.asarray() == table.T[noise(2, 24, 20)] + 1).all()


def test_jpeg_is_not_compressed_with_loss_again():
    tifffile.imwrite("in.tif", noise(40, 36, 3), compression="jpeg", tile=(16, 16))
    add_one()
    assert (tag("out.tif", 259), tag("out.tif", 262), tag("out.tif", 530)) == (8, 2, None)
    assert (np.array(Image.open("out.tif")) == tifffile.imread("in.tif") + 1).all()


def test_a_volume_in_one_page_is_a_stack():
    tifffile.imwrite("in.tif", noise(5, 24, 20), volumetric=True, tile=(2, 16, 16), compression="zlib")
    add_one()
    assert stacks() == [("Z", (5,), (24, 20, 1))] and (tifffile.imread("out.tif") == noise(5, 24, 20) + 1).all()


def test_a_picture_that_shows_inverted_says_so():
    falling = np.tile(np.arange(255, -1, -1, dtype="u2") * 257, (3, 1))
    for options in ({"photometric": "miniswhite"}, {"colormap": falling}, {"colormap": falling[:, ::-1]}, {}):
        tifffile.imwrite("in.tif", noise(24, 20), append=True, **options)
    assert [stack.white_is_zero for stack in tiff.read(Path("in.tif"), None)] == [True, True, False, False]


@pytest.mark.parametrize("metadata", [{}, None])
@pytest.mark.parametrize("shape", [(40, 40, 5), (48, 36, 8), (36, 48, 2)])
def test_channels_last_need_their_axes(shape, metadata):
    tifffile.imwrite("in.tif", noise(*shape, dtype="f4"), metadata=metadata)
    with pytest.raises(InputError, match="--axes"):
        add_one()
    add_one(axes="YXC")
    assert stacks(axes="YXC") == [("C", shape[2:], (*shape[:2], 1))]
    assert (tifffile.imread("out.tif") == noise(*shape) + 1).all()


def test_a_long_stack_needs_no_axes():
    tifffile.imwrite("in.tif", noise(50, 24, 20))
    assert stacks() == [("Q", (50,), (24, 20, 1))]


def test_a_fourth_channel_is_named_as_alpha_and_can_be_restored(caplog):
    pixels = noise(4, 24, 20, dtype="u2")
    tifffile.imwrite("in.tif", pixels, photometric="rgb", planarconfig="separate")
    add_one(axes="CYX")
    assert not caplog.text and (tifffile.imread("out.tif") == pixels + 1).all()
    add_one()
    assert "alpha" in caplog.text and "CYX" in caplog.text and (tifffile.imread("out.tif")[3] == pixels[3]).all()


def test_cut_jpeg_data_are_refused():
    tifffile.imwrite("in.tif", noise(64, 64), compression="jpeg")
    os.truncate("in.tif", Path("in.tif").stat().st_size - 100)
    with pytest.raises(InputError, match="cut short"):
        add_one()


@pytest.mark.parametrize(("count", "back_to"), [(1, 0), (5, 2), (150, 120)])
def test_pages_that_form_a_loop_are_refused(count, back_to):
    tifffile.imwrite("in.tif", noise(count, 20, 20), metadata=None)
    with tifffile.TiffFile("in.tif") as file:
        target, link = file.pages[back_to].offset, file.pages.next_page_offset
    with Path("in.tif").open("r+b") as file:
        file.seek(link)
        file.write(struct.pack("<I", target))
    with pytest.raises(InputError, match=r"in\.tif.*loop"):
        add_one()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_full_disk_is_an_error(compression):
    tifffile.imwrite("in.tif", noise(24, 20), compression=compression)
    with pytest.raises(OSError, match="No space"):
        tiff.rewrite(Path("in.tif"), Path("/dev/full"), lambda stack: stack.__getitem__, None, None, "out.tif")
