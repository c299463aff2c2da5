import tracemalloc

import numpy as np
import pytest
from numpy.lib.format import open_memmap
from PIL import Image, PngImagePlugin
from support.samples import camera

from sparseloom.core.errors import InputError
from sparseloom.io.formats import npy
from sparseloom.io.images import read_planes, rewrite_image


def reversing(stack):
    return lambda index: stack[index][::-1]


@pytest.mark.parametrize("kind", ["tEXt", "zTXt", "iTXt"])
@pytest.mark.parametrize("megabytes", [2, 9])
def test_a_png_keeps_megabytes_of_text(tmp_path, monkeypatch, kind, megabytes):
    info, text = PngImagePlugin.PngInfo(), "0123456789" * megabytes * 10**5
    (info.add_itxt if kind == "iTXt" else info.add_text)("notes", text, zip=kind != "tEXt")
    Image.fromarray(camera(16)).save(tmp_path / "a.png", pnginfo=info)
    rewrite_image(tmp_path / "a.png", tmp_path / "b.png", reversing)
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 10**7)
    with Image.open(tmp_path / "b.png") as written:
        assert written.text == {"notes": text} and (np.array(written) == camera(16)[::-1]).all()


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.npy"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    path = tmp_path / name
    np.save(path, camera(24)) if name == "a.npy" else Image.fromarray(camera(24)).save(path)
    whole = path.read_bytes()
    for size in range(0, len(whole) - 2, 7):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=name):
            list(read_planes(path))


def test_an_animated_png_is_refused(tmp_path):
    first, second = Image.fromarray(camera(16)), Image.fromarray(camera(16).T)
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    with pytest.raises(InputError, match="animated"):
        list(read_planes(tmp_path / "a.png"))


@pytest.mark.parametrize("held", [10, npy.HELD_VALUES])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("axes", "dtype"), [("ZYX", ">u2"), ("YXC", "f4"), ("TYCX", "?"), ("SZXY", "f2")])
def test_an_array_of_any_layout_comes_back(tmp_path, monkeypatch, random, axes, dtype, order, held):
    monkeypatch.setattr(npy, "HELD_VALUES", held)
    array = random.integers(0, 3, (3, 5, 6, 7)[: len(axes)]).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    rewrite_image(tmp_path / "a.npy", tmp_path / "b.npy", reversing, axes)
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), np.flip(array, axes.index("Y")), strict=True)


def test_a_stack_over_the_size_limit_streams(tmp_path):
    """The input is a sparse file, and the copy is stopped early, so neither takes a gigabyte."""
    open_memmap(tmp_path / "a.npy", "w+", np.uint8, (1025, 1024, 1024))[-1, 5, 7] = 9

    def stopping(stack):
        assert len(stack) == 1025 and stack[1024,][5, 7] == 9

        def plane_at(index):
            if index == (40,):
                assert next(tmp_path.glob(".partial*")).stat().st_size >= 40 * 2**20
                raise KeyboardInterrupt
            return stack[index]

        return plane_at

    tracemalloc.start()
    with pytest.raises(KeyboardInterrupt):
        rewrite_image(tmp_path / "a.npy", tmp_path / "b.npy", stopping)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20


@pytest.mark.parametrize(("shape", "cause"), [((2**15 + 1, 2**15), "limit"), ((0, 9, 9), "no pixel")])
def test_a_vast_plane_and_an_empty_array_are_refused(tmp_path, shape, cause):
    open_memmap(tmp_path / "a.npy", "w+", np.uint8, shape)
    with pytest.raises(InputError, match=cause):
        rewrite_image(tmp_path / "a.npy", tmp_path / "b.npy", reversing)
