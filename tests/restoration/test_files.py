import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support.samples import SHARED_DATA, camera, cat, needs_shared_data, noisy

from sparseloom import denoise
from sparseloom.arrays.metrics import psnr
from sparseloom.cli import main
from sparseloom.io.images import read_planes
from sparseloom.restoration import api as restore

GREY, RGB = (noisy(picture).clip(0, 255).astype(np.uint8) for picture in (camera(32)[:, :28], cat(32)[:, :28]))
DEEP = GREY.astype(np.uint16) * 16
STACK = np.stack([DEEP, DEEP[::-1], DEEP[:, ::-1], DEEP + 99, DEEP // 2, DEEP * 2])


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()


def run(*arguments):
    return main(["denoise", *map(str, arguments)])


def test_every_bit_is_read(tmp_path):
    values, pixel = np.array([[0, 300, 4095, 65535]], np.uint16), np.array([[[1000, 1001, 4095]]], np.uint16)
    for name, pixels in {"a.png": values, "a.tif": values, "b.png": pixel}.items():
        imagecodecs.imwrite(name, pixels)
        assert (next(read_planes(tmp_path / name)) == np.atleast_3d(pixels)).all()


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("P", "tif"), ("1", "png"), ("1", "tif"), ("CMYK", "jpg")])
def test_palettes_and_bits_keep_their_look(mode, suffix):
    Image.fromarray(RGB).convert(mode).save(f"in/a.{suffix}")
    assert run("in", "-o", "out", "--sigma", 0) == 0
    before, after = (np.array(Image.open(f"{folder}/a.{suffix}").convert("RGB")) for folder in ("in", "out"))
    assert psnr(before, after) > (38 if suffix == "jpg" else 99)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_exif_rotation_and_resolution_are_honoured(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(GREY).save(f"in/a.{suffix}", exif=exif, dpi=(300, 300), compression="tiff_lzw")
    upright = np.array(ImageOps.exif_transpose(Image.open(f"in/a.{suffix}")))
    assert (next(read_planes(tmp_path / f"in/a.{suffix}"))[..., 0] == upright).all()
    assert run("in", "-o", "out", "--sigma", 25) == 0
    written = Image.open(f"out/a.{suffix}")
    assert written.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert psnr(denoise(upright, 25), np.array(ImageOps.exif_transpose(written))) > 45


def test_a_folder_keeps_its_tree_and_loads_the_model_once(tmp_path, monkeypatch, caplog):
    names = ["Été 1/cell é.PNG", "a.b.Tiff", "deep/er/x.npy"]
    for name in [*names, ".DS_Store", "._a.b.Tiff", "notes.txt", "__MACOSX/a.png"]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text("stray")
    Image.fromarray(np.dstack([GREY, GREY[:, :1].repeat(28, 1)])).save(f"in/{names[0]}")
    tifffile.imwrite(f"in/{names[1]}", DEEP)
    np.save(f"in/{names[2]}", STACK)
    loads, read = [], restore.read_model
    monkeypatch.setattr(restore, "read_model", lambda path: loads.append(path.stem) or read(path))
    assert run("in", "-o", "out", "--model", "grey") == 0
    assert {str(path.relative_to(tmp_path / "out")) for path in tmp_path.glob("out/**/[!.]*.*")} == set(names)
    assert loads == ["grey"] and "[3/3]" in caplog.text and "notes.txt" in caplog.text
    assert (np.array(Image.open(f"out/{names[0]}")) == np.dstack([denoise(GREY), GREY[:, :1].repeat(28, 1)])).all()


def test_bad_files_are_named_and_the_rest_are_done(tmp_path, capsys):
    Image.fromarray(GREY).save("in/good.png")
    png = (tmp_path / "in/good.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 10**6, 10**6) + png[24:29]
    (tmp_path / "in/huge.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    (tmp_path / "in/cut.png").write_bytes(png[:200])
    (tmp_path / "in/empty.tif").touch()
    for name, options in {"short.tif": {"metadata": None}, "shortij.tif": {"imagej": True}, "vast.tif": {}}.items():
        tifffile.imwrite(f"in/{name}", STACK, **options)
    for name in ("short.tif", "shortij.tif"):
        (tmp_path / "in" / name).write_bytes((tmp_path / "in" / name).read_bytes()[:6000])
    with tifffile.TiffFile("in/vast.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(10**6)
    np.save("in/complex.npy", np.full((9, 9), 1j))
    np.save("in/axes.npy", np.zeros((40, 30, 7)))
    assert run("in", "-o", "out") == 1
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"good.png", ".sparseloom.jsonl"}
    errors = dict(line.split(": ", 2)[1:] for line in capsys.readouterr().err.splitlines() if line.startswith("error"))
    causes = {
        "huge.png": "limit",
        "vast.tif": "limit",
        "complex.npy": "real numbers",
        "axes.npy": "--axes",
        "short.tif": "cut short",
    }
    assert len(errors) == 8 and all(cause in errors[f"in/{name}"] for name, cause in causes.items())
    assert run("in/axes.npy", "-o", "out", "--axes", "YXC") == 0


def test_nothing_is_overwritten_unasked(tmp_path, capsys):
    Image.fromarray(GREY).save("in/a.png")
    original = (tmp_path / "in/a.png").read_bytes()
    (tmp_path / "alias").symlink_to("in")
    (tmp_path / "hard.png").hardlink_to("in/a.png")
    for source, target in [
        ("in", "in"),
        ("in", "in/out"),
        ("in", "alias"),
        ("in/a.png", "in"),
        ("in/a.png", "hard.png"),
    ]:
        assert run(source, "-o", target, "--overwrite") == 1
    assert run("in/a.png", "-o", "a.jpg") == 1
    (tmp_path / "b.png").write_text("mine")
    assert run("in/a.png", "-o", "b.png") == 1 and (tmp_path / "b.png").read_text() == "mine"
    assert "--overwrite" in capsys.readouterr().err
    assert run("in/a.png", "-o", "b.png", "--overwrite") == 0
    assert (tmp_path / "in/a.png").read_bytes() == original
    (tmp_path / "in/A.PNG").write_bytes(original)
    assert run("in", "-o", "out") == 1 and not (tmp_path / "out").exists()


@needs_shared_data
def test_every_pngsuite_file_keeps_its_shape_and_depth(tmp_path):
    assert run(SHARED_DATA / "pngsuite", "-o", "out") == 0
    for path in (SHARED_DATA / "pngsuite").iterdir():
        before, after = Image.open(path), Image.open(tmp_path / "out" / path.name)
        after.load()
        assert after.size == before.size
        assert (tmp_path / "out" / path.name).read_bytes()[24] == max(path.read_bytes()[24], 8)
        assert imagecodecs.imread(path).shape == imagecodecs.imread(tmp_path / "out" / path.name).shape
