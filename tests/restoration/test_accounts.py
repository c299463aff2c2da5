"""What the commands say that they did: in the log, in the folder's record and on the preview page."""

import io
import json
import logging
import os
import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.samples import camera, noisy

from sparseloom import denoise
from sparseloom.cli import main
from sparseloom.restoration import preview

NOISY = np.rint(noisy(camera(64), 20)).astype(np.int16)
FLAT = np.full((64, 64), 7, np.int16)


@pytest.fixture(autouse=True)
def two_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    np.save("in/flat.npy", FLAT)
    tifffile.imwrite("in/noisy.tif", NOISY)


def run(*options):
    return main(["denoise", "in", "-o", "out", *options])


class Page(HTMLParser):
    def __init__(self, path="page.html"):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            picture = Image.open(io.BytesIO(b64decode(source.removeprefix("data:image/png;base64,"), validate=True)))
            self.pictures.setdefault(dict(attributes)["alt"], []).append(np.array(picture))

    def handle_data(self, data):
        self.text += data


def test_each_file_has_its_account_also_when_it_is_up_to_date(caplog, capsys):
    for closing in ("out, but 1 left unchanged\n", "out (2 of them earlier), but 1 left unchanged\n"):
        caplog.clear()
        assert run() == 0 and capsys.readouterr().out.endswith(closing)
        sigma, removed = map(float, re.search(r"white noise, sigma ([\d.]+); removed ([\d.]+)", caplog.text).groups())
        assert sigma == pytest.approx(20, 0.15)
        assert removed == pytest.approx((tifffile.imread("out/noisy.tif") - NOISY).std(), 0.01)
        assert "nothing removed: all of it is flat" in caplog.text
    lines = map(json.loads, Path("out/.sparseloom.jsonl").read_text().splitlines())
    assert {line["output"]: line["account"]["changed"] for line in lines} == {"flat.npy": False, "noisy.tif": True}


@pytest.mark.parametrize(("sigma", "why"), [("0", "sigma is 0"), ("0.001", "any change was too small to store")])
def test_a_sigma_that_changes_nothing_is_no_success(sigma, why, caplog, capsys):
    assert run("--sigma", sigma) == 0
    assert f"nothing removed: {why}" in caplog.text and "2 left unchanged" in capsys.readouterr().out


def test_planes_and_channels_without_noise_are_named(caplog):
    stack = np.array([[NOISY, FLAT]] * 3 + [[FLAT, FLAT]])
    tifffile.imwrite("in/noisy.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    assert run("--preview", "page.html") == 0
    for text in (caplog.text, Page().text):
        assert re.search(r"C1: white noise.*none in 25% of the planes", text) and "C2: nothing removed" in text
    assert "Z 3 of 4, C 2 of 2" in Page().text and len(Page().pictures["after"]) == 3


def test_dtype_gives_floats_and_is_part_of_the_record(capsys):
    assert run("--dtype", "float32") == 0 and "1 left unchanged" in capsys.readouterr().out
    out = tifffile.imread("out/noisy.tif")
    assert out.dtype == np.float32 and (out % 1).any() and (out == denoise(NOISY, dtype="float32")).all()
    assert run("--dtype", "float64") == 1 and "another dtype" in capsys.readouterr().err
    Image.fromarray(camera(24)).save("in/a.png")
    assert run("--dtype", "float32") == 1 and "cannot hold float32" in capsys.readouterr().err


def test_the_preview_shows_the_files_own_pixels_also_of_those_that_are_up_to_date():
    assert run() == 0 and run("--preview", "page.html") == 0
    page, out = Page(), tifffile.imread("out/noisy.tif")
    for name, expected in {"before": NOISY, "after": out, "difference": NOISY - out}.items():
        flat, shown = page.pictures[name]
        assert np.ptp(flat) == 0 and np.corrcoef(shown.ravel(), expected.ravel())[0, 1] > 0.995
    assert "flat.npy left unchanged" in page.text and "; removed" in page.text


def test_names_stay_text_and_missing_pixels_set_no_contrast(monkeypatch):
    monkeypatch.setattr(logging.getLogger("sparseloom"), "propagate", False)  # xdist cannot send the odd name on
    picture = NOISY.astype(np.float32)
    picture[:8], picture[8:16] = np.nan, -9999
    tifffile.imwrite("in/<script>&amp;.tif", picture, extratags=[(42113, "s", 0, "-9999", True)])
    Path("in/<b>.png").write_text("no")
    np.save(os.fsdecode(b"in/z\xff.npy"), FLAT)
    assert run("--preview", "page.html") == 1
    page = Page()
    assert not {"script", "b"} & page.tags and "<script>&amp;.tif" in page.text and "Not written: in/<b>" in page.text
    shown = page.pictures["before"][0]
    assert (shown[:16] == preview.NO_VALUE).all() and shown[16:].std() > 30


def test_the_preview_has_a_fixed_number_of_pixels_for_any_number_of_files(monkeypatch):
    monkeypatch.setattr(preview, "PAGE_PIXELS", 3 * 96**2)
    for number in range(8):
        np.save(f"in/{number}.npy", np.tile(NOISY, (5, 3, 4)))
    assert run("--sigma", "0", "--preview", "page.html") == 0
    page = Page()
    assert 2 * 96**2 <= sum(each.size for each in page.pictures["before"]) <= 3 * 96**2
    assert all(f"in/{number}.npy" in page.text for number in range(8)) and "One in 4" in page.text


@pytest.mark.parametrize("page", ["in/noisy.tif", "link.html", "out/noisy.tif", "notes.txt", "in/flat.npy/a.html"])
def test_a_preview_that_would_do_harm_is_refused_before_any_work(page):
    Path("link.html").symlink_to("in/noisy.tif")
    assert run("--preview", page, "--overwrite") == 1
    assert not Path("out").exists() and (tifffile.imread("link.html") == NOISY).all()


def test_an_existing_page_needs_overwrite():
    Path("page.html").write_text("mine")
    assert run("--preview", "absent/../page.html") == 1 and Path("page.html").read_text() == "mine"
    assert run("--preview", "page.html", "--overwrite") == 0 and Page().pictures
