import numpy as np
import pytest
import tifffile
from support.samples import SHARED_DATA, camera, cat, needs_shared_data, noisy

from sparseloom import denoise
from sparseloom.cli import main

GREY, RGB = (noisy(picture).clip(0, 255).astype(np.uint8) for picture in (camera(32)[:, :28], cat(32)[:, :28]))
DEEP = GREY.astype(np.uint16) * 16
STACK = np.stack([DEEP, DEEP[::-1], DEEP[:, ::-1], DEEP + 99, DEEP // 2, DEEP * 2])
MICRONS = {"resolution": (10, 10)}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()


def run(*arguments):
    return main(["denoise", *map(str, arguments)])


@pytest.mark.parametrize(
    ("pixels", "axes", "options"),
    [
        (
            STACK,
            "TYX",
            {"imagej": True, "metadata": {"axes": "TYX", "unit": "um", "Labels": list("abcdef")}, **MICRONS},
        ),
        (STACK, "TYX", {"imagej": True, "truncate": True, "byteorder": ">", "metadata": {"axes": "TYX"}}),
        (STACK.reshape(2, 3, 32, 28), "ZCYX", {"imagej": True, "metadata": {"axes": "ZCYX", "spacing": 0.5}}),
        (STACK.reshape(3, 2, 32, 28), "TCYX", {"ome": True, "metadata": {"axes": "TCYX", "PhysicalSizeX": 0.1}}),
        (STACK, "QYX", {"compression": "lzw", "predictor": True}),
        (STACK.astype(np.float32), "QYX", {"compression": "zstd", "tile": (16, 16), "bigtiff": True}),
        (STACK.astype(np.int16) - 900, "QYX", {"metadata": None}),
        (STACK.transpose(1, 2, 0), "YXC", {"metadata": {"axes": "YXC"}}),
        (STACK.transpose(1, 2, 0), "YXC", {"photometric": "minisblack", "planarconfig": "contig"}),
        (np.dstack([RGB, GREY]), "YXS", {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
        (RGB.transpose(2, 0, 1), "SYX", {"photometric": "rgb", "planarconfig": "separate"}),
        (GREY, "YX", {"imagej": True, "colormap": np.tile(np.arange(256, dtype=np.uint16) * 200, (3, 1))}),
        (GREY, "YX", {"photometric": "miniswhite", "description": "5 µm".encode(), "resolutionunit": 3, **MICRONS}),
    ],
)
def test_a_tiff_keeps_its_layout_and_calibration(pixels, axes, options):
    tifffile.imwrite("in/a.tif", pixels, **options)
    assert run("in/a.tif", "-o", "b.tif") == 0
    with tifffile.TiffFile("in/a.tif") as before, tifffile.TiffFile("b.tif") as after:
        for name in ("imagej_metadata", "ome_metadata", "shaped_metadata"):
            np.testing.assert_equal(getattr(after, name), getattr(before, name))
        for name in ("resolution", "resolutionunit", "photometric", "extrasamples", "compression", "description"):
            assert getattr(after.pages[0], name) == getattr(before.pages[0], name)
        assert (after.series[0].axes, after.series[0].dtype) == (before.series[0].axes, before.series[0].dtype)
        assert (after.series[0].dataoffset is None) == (before.series[0].dataoffset is None)  # as ImageJ needs
        restored = after.asarray()
    assert (restored == denoise(pixels, axes=axes)).all() and (restored != pixels).any()


def test_pages_of_different_sizes_all_come_back():
    for pixels in (DEEP, RGB, DEEP.T):
        tifffile.imwrite("in/a.tif", pixels, append=True)
    assert run("in", "-o", "out") == 0
    for index, pixels in enumerate((DEEP, RGB, DEEP.T)):
        assert (tifffile.imread("out/a.tif", series=index) == denoise(pixels)).all()


@needs_shared_data
def test_every_microscopy_file_keeps_its_shape_and_depth(tmp_path):
    assert run(SHARED_DATA / "microscopy", "-o", "out") == 0
    for path in (SHARED_DATA / "microscopy").iterdir():
        before, after = tifffile.imread(path), tifffile.imread(tmp_path / "out" / path.name)
        assert (after.shape, after.dtype) == (before.shape, before.dtype)
        assert after.mean() == pytest.approx(before.mean(), abs=0.02 * before.std())
