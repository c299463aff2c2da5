"""However little room is left, a file is written whole or reported, and the one that it would replace stays."""

import errno
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.samples import camera, cat, noisy

from sparseloom import Dictionary
from sparseloom.core.files import write_json
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.io.formats import npy
from sparseloom.io.images import rewrite_image
from sparseloom.training.store import write_store

GREY, RGB = (noisy(picture).clip(0, 255).astype(np.uint8) for picture in (camera(100), cat(100)))
STACK, PAGE = np.stack([GREY] * 5).astype(np.uint16), 4096


def copying(save, axes=None):
    def prepare(name):
        save(source := Path(f"source-{name}"))
        return lambda target: rewrite_image(source, target, lambda stack: stack.__getitem__, axes)

    return prepare


WRITERS = {
    "a.png": copying(Image.fromarray(RGB).save),
    "a.jpg": copying(Image.fromarray(RGB).save),
    "plane.npy": copying(lambda path: np.save(path, GREY)),
    "stack.npy": copying(lambda path: np.save(path, STACK)),
    "interleaved.npy": copying(lambda path: np.save(path, np.dstack(STACK)), "YXC"),
    "page.tif": copying(lambda path: tifffile.imwrite(path, GREY)),
    "imagej.tif": copying(lambda path: tifffile.imwrite(path, STACK, imagej=True)),
    "tiled.ome.tif": copying(lambda path: tifffile.imwrite(path, STACK, tile=(32, 32), compression="zlib")),
    "model.safetensors": lambda name: Dictionary(dct_atoms(100, 8)).save,
    "record.json": lambda name: lambda target: write_json(target, list(range(3000))),
    "pixels.f32": lambda name: lambda target: write_store(target.parent, [(GREY[..., None], 0.0, False)]),
}


def sweep(name, folder, leaving, step):
    """`leaving(room)` holds the free space to that many bytes."""
    write, target = WRITERS[name](name), folder / name
    write(target)
    whole, outcomes = target.read_bytes(), set()
    for room in sorted({*range(0, len(whole), step), len(whole) - 1, len(whole) + 3 * PAGE}):
        target.write_bytes(b"good")
        try:
            with leaving(room):
                write(target)
            assert target.read_bytes() == whole, (name, room)
            outcomes.add("written")
        except OSError as error:
            assert error.errno in (errno.ENOSPC, errno.EFBIG) and Path(error.filename).parent == folder
            assert target.read_bytes() == (b"good" if error.filename == str(target) else whole), (name, room)
            outcomes.add("refused")
        assert not list(folder.glob(".*"))
    assert outcomes == {"written", "refused"}


@contextmanager
def size_limit(room):
    """The kernel then takes part of a write and refuses the next, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", WRITERS)
def test_under_every_size_limit(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(npy, "HELD_VALUES", GREY.size)
    sweep(name, Path("out"), size_limit, 1500)


def test_on_a_small_disk(tmp_path):
    (tmp_path / "disk").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none disk && exec "$@"', "sh"]
    if sys.platform != "linux" or subprocess.run([*mounted, "true"], cwd=tmp_path).returncode:
        pytest.skip("cannot mount a small file system here")
    script = f"import runpy, sys; sys.path[:0] = {sys.path}; runpy.run_path({__file__!r})['sweep_the_disk']()"
    subprocess.run([*mounted, sys.executable, "-c", script], cwd=tmp_path, check=True)


def sweep_the_disk():
    @contextmanager
    def leaving(room):
        (filler := Path("disk/filler")).write_bytes(bytes(shutil.disk_usage("disk").free - room))
        try:
            yield
        finally:
            filler.unlink()

    npy.HELD_VALUES = GREY.size
    for name in WRITERS:
        sweep(name, Path("disk"), leaving, PAGE)
        Path("disk", name).unlink()
