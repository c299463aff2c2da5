"""What the commands do with paths and folders, whatever is in the files."""

import hashlib
import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.project import SPARSELOOM, wait_for
from support.samples import camera, noisy

from sparseloom import Dictionary, denoise
from sparseloom.cli import main
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.io.modelfile import model_path, read_model, write_model
from sparseloom.io.stack import Stack
from sparseloom.lista.engine import NetworkEngine
from sparseloom.pipeline.jobs import job_set
from sparseloom.restoration.folders import _reporting

GREY = noisy(camera(24)).clip(0, 255).astype(np.uint8)


@pytest.fixture(autouse=True)
def two_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/sub").mkdir(parents=True)
    Image.fromarray(GREY).save("in/a.png")
    Image.fromarray(GREY.T).save("in/sub/b.png")


def run(*arguments):
    return main(["denoise", *map(str, arguments)])


def state(folder="."):
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_ino) for path in Path(folder).rglob("*")}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("in/a.png", "absent/../in/a.png"),
        ("in/a.png", "in/absent/.."),
        ("in/a.png", "in/absent/deeper/../../a.png"),
        ("in/a.png", "shortcut/../a.png"),
        ("in/a.png", "absent/../shortcut/../a.png"),
        ("in/a.png", "links/a.png"),
        ("links/a.png", "in/a.png"),
        ("links/a.png", "absent/../links/a.png"),
        ("in", "absent/../in"),
        ("in", "absent/../in/new"),
        ("in", "links"),
        ("links", "in"),
        ("in", "nested"),
        ("in", "recorded"),
        ("nested", "in/sub/new"),
    ],
)
def test_no_spelling_and_no_link_reaches_an_input(source, target, capsys):
    for link, to in {
        "shortcut": "in/sub",
        "links/a.png": "in/a.png",
        "nested/sub": "in/sub",
        "recorded/.sparseloom.jsonl": "in/a.png",
    }.items():
        Path(link).parent.mkdir(exist_ok=True)
        Path(link).symlink_to(Path(to).absolute())
    before = state()
    assert run(source, "-o", target, "--overwrite") == 1
    assert state() == before and "input" in capsys.readouterr().err


def test_masks_models_and_what_is_no_file_are_not_replaced():
    Image.fromarray(GREY > 40).save("mask.png")
    Dictionary(dct_atoms(64, 8)).save("model.png")
    Path("dangling.png").symlink_to("nowhere")
    os.mkfifo("pipe.png")
    before = state()
    assert main(["inpaint", "in/a.png", "--mask", "mask.png", "-o", "x/../mask.png", "--overwrite"]) == 1
    assert run("in/a.png", "--model", "model.png", "-o", "model.png", "--overwrite") == 1
    assert run("in/a.png", "-o", "dangling.png") == run("in/a.png", "-o", "pipe.png", "--overwrite") == 1
    assert state() == before
    assert run("in/a.png", "-o", "absent/../new.png") == 0 and set(state()) - set(before) == {Path("new.png")}


def test_every_tiff_is_done_and_every_other_image_is_named(capsys):
    tiffs = ["a.ome.btf", "b.TF8", "c.lsm", "d.stk"]
    for name in tiffs:
        tifffile.imwrite(f"in/{name}", GREY)
    advice = {"e.nd2": "bfconvert", "f.CZI": "bfconvert", "g.lif": "bfconvert", "h.mrc": "mrcfile"}
    advice |= {"i.fits.gz": "astropy", "j.ome.zarr/0/0.png": "zarr", "k/zarr.json": "zarr", "l.bmp": "magick"}
    for name in [*advice, "notes.txt"]:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text("a stand-in")
    os.mkfifo("in/m.tif")
    Path("in/n.png").symlink_to("gone.png")
    assert run("in", "-o", "out") == 1
    said = capsys.readouterr()
    errors = dict(line.split(": ", 2)[1:] for line in said.err.splitlines() if line.startswith("error"))
    for name, word in (advice | {"m.tif": "pipe", "n.png": "No such file"}).items():
        assert word in errors[f"in/{Path(name).parts[0]}"]
    assert "6 of 16" in said.out
    assert all((tifffile.imread(f"out/{name}") == denoise(GREY)).all() for name in tiffs)
    for name, word in {"e.nd2": "bfconvert", "j.ome.zarr": "zarr package", "m.tif": "pipe"}.items():
        assert run(f"in/{name}", "-o", "alone") == 1 and word in capsys.readouterr().err
    assert main(["inpaint", "in/a.png", "--mask", "in/m.tif", "-o", "alone"]) == 1 and "pipe" in capsys.readouterr().err


def test_a_folder_goes_on_where_it_stopped(capsys):
    assert run("in", "-o", "out", "--sigma", 20) == 0
    first = json.loads(Path("out/.sparseloom.jsonl").read_text().splitlines()[0])
    assert (first["output"], first["input"], first["settings"]["sigma"]) == ("a.png", "in/a.png", 20)
    assert first["version"] == job_set.code_version()
    for role, path in {"input": Path("in/a.png"), "output": Path("out/a.png"), "model": model_path("grey")}.items():
        assert first["sha256"][role] == hashlib.sha256(path.read_bytes()).hexdigest()
    Path("out/sub/b.png").unlink()
    os.truncate("out/.sparseloom.jsonl", Path("out/.sparseloom.jsonl").stat().st_size - 20)
    Path("in").rename("moved")
    kept = state("out")[Path("out/a.png")]
    assert run("moved", "-o", "out", "--sigma", 20) == 0 and "(1 of them earlier)" in capsys.readouterr().out
    assert (np.array(Image.open("out/sub/b.png")) == denoise(GREY.T, 20)).all()
    assert run("moved", "-o", "out", "--sigma", 20, "--overwrite") == 0 and "(2 of them" in capsys.readouterr().out
    assert state("out")[Path("out/a.png")] == kept


@pytest.mark.parametrize("change", ["sigma", "model", "input", "version", "changed", "record"])
def test_an_output_that_does_not_match_is_refused(change, monkeypatch, capsys):
    Dictionary(dct_atoms(64, 8)).save("m.safetensors")
    command = ["in", "-o", "out", "--model", "m.safetensors"]
    assert run(*command) == 0
    {
        "sigma": lambda: command.extend(["--sigma", 9]),
        "model": lambda: Dictionary(dct_atoms(81, 8)).save("m.safetensors"),
        "input": lambda: Image.fromarray(GREY[::-1]).save("in/a.png"),
        "version": lambda: monkeypatch.setattr(job_set, "code_version", lambda: "99"),
        "changed": lambda: Path("out/a.png").write_text("retouched"),
        "record": Path("out/.sparseloom.jsonl").unlink,
    }[change]()
    before = state()
    assert run(*command) == 1 and change in capsys.readouterr().err and state() == before
    assert run(*command, "--overwrite") == 0 and run(*command) == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_no_partial_file(ending):
    np.save("in/sub/c.npy", np.stack([GREY] * 20000))
    process = subprocess.Popen([*SPARSELOOM, "denoise", "in", "-o", "out"], stderr=subprocess.DEVNULL)
    wait_for(lambda: list(Path("out").glob("sub/.partial*.npy")))
    process.send_signal(ending)
    assert process.wait() != 0 and bool(list(Path("out").rglob(".partial*"))) == (ending == signal.SIGKILL)
    np.save("in/sub/c.npy", GREY)
    Path("out/sub/.partial-mine.npy").touch()
    assert run("in", "-o", "out") == 0
    assert {path.name for path in Path("out/sub").iterdir()} == {"b.png", "c.npy", ".partial-mine.npy"}


def test_progress_moves_within_a_compressed_stack():
    stack, reported = Stack.of_array(np.stack([GREY] * 4), "ZYX"), []
    stack.restored(_reporting(lambda stack: stack.__getitem__, 100, reported.append))
    assert reported == [25, 50, 75, 100]


def test_a_failing_model_is_not_blamed_on_the_file(monkeypatch, capsys):
    arrays, description = read_model(model_path("grey"))
    write_model(Path("wild.safetensors"), {k: v.astype("f4") * 1e9 for k, v in arrays.items()}, **description)
    assert run("in", "-o", "out", "--model", "wild.safetensors") == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: wild.safetensors: the model gave values")
    monkeypatch.setattr(NetworkEngine, "denoise_any", lambda *_: 1 / 0)
    assert run("in", "-o", "out") == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: grey: the model failed (ZeroDivisionError")
    assert not list(Path("out").iterdir())


def test_running_out_of_memory_is_not_blamed_on_the_file(monkeypatch, capsys):
    Image.fromarray(GREY[:16, :16]).save("in/a.png")
    monkeypatch.setattr(NetworkEngine, "denoise_any", lambda _, tile, *rest: tile if len(tile) > 16 else np.ones(2**55))
    assert run("in", "-o", "out") == 1 and Path("out/sub/b.png").exists()
    assert "error: memory ran out while restoring in/a.png" in capsys.readouterr().err
