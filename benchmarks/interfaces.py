"""Start-up, and each feature through Python, the command line and the workflow, on a small and a large input."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import tifffile
import yaml

from benchmarks.common import SPARSELOOM, timed, timed_command, with_noise
from sparseloom import Dictionary, denoise, inpaint
from sparseloom.core.files import read_json
from sparseloom.dictionary.dct import dct_atoms

FIRST_RESULT = "import numpy, sparseloom; sparseloom.sparse_encode(numpy.ones((9, 4), 'f'), numpy.eye(4), sparsity=2)"
ONLY_RESTORE = {"data": {"test": {}}, "evaluate": {"methods": []}, "restore": {"input": "in.tif", "method": "dct"}}


def best_of_three(*command, cwd=None):
    return min(timed_command(*command, cwd=cwd)[0] for _ in range(3))


def features(folder, name, clean):
    given, known = (
        with_noise(clean * 16.0, 300).clip(0).astype(np.uint16),
        np.random.default_rng(0).random(clean.shape[:2]) < 0.5,
    )
    tifffile.imwrite(folder / "in.tif", given)
    tifffile.imwrite(folder / "mask.tif", known * np.uint8(255))
    for model in (None, str(folder / "dct.safetensors")):
        calls = {
            "denoise": lambda m=model: denoise(given, model=m),
            "inpaint": lambda m=model: inpaint(given, known, model=m),
        }
        for task, call in calls.items():
            flags = [*(["--model", model] if model else []), *(["--mask", "mask.tif"] if task == "inpaint" else [])]
            python = timed(call, 1)[1]
            command = timed_command(*SPARSELOOM, task, "in.tif", "-o", "out.tif", "--overwrite", *flags, cwd=folder)[0]
            print(
                f"{name}, {task}, {'DCT' if model else 'shipped':<8} Python {python:6.2f} s, command {command:6.2f} s",
                flush=True,
            )
    dead = np.random.default_rng(0).random(known.shape) < 0.001
    seconds = timed(lambda: inpaint(given, ~dead, model=folder / "dct.safetensors"), 1)[1]
    print(f"{name}, inpaint 0.1% of pixels, DCT: Python {seconds:.2f} s")
    whole = timed_command(*SPARSELOOM, "run", cwd=folder)[0]
    job = read_json(max(folder.glob("results/restore/*/record.json"), key=lambda path: path.stat().st_mtime))[
        "job_seconds"
    ]
    print(f"{name}, denoise, dictionary: the workflow's job {job:.2f} s, its whole run {whole:.1f} s", flush=True)


def main():
    print(f"sparseloom --help: {best_of_three(*SPARSELOOM, '--help'):.2f} s")
    print(f"a new process's first sparse code: {best_of_three(sys.executable, '-c', FIRST_RESULT):.2f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Dictionary(dct_atoms(256, 8)).save(folder / "dct.safetensors")
        (folder / "config.yaml").write_text(yaml.safe_dump(ONLY_RESTORE))
        features(folder, "303 × 384 grey", skimage.data.coins())
        features(folder, "1411² colour", skimage.data.retina())
