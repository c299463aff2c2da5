"""`--preset microscopy` against plain `denoise`. The clean pictures are only used here, to score the results."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from support.scenes import crystal

from benchmarks.common import SPARSELOOM
from sparseloom import denoise
from sparseloom.arrays.metrics import psnr
from sparseloom.core.files import read_json
from sparseloom.pipeline.data.datasets import fetch

PHOTON = 8  # in grey levels


def confocal():
    noisy, averaged = fetch("confocal/noisy"), fetch("confocal/averaged")
    return {name: (tifffile.imread(noisy[name]), tifffile.imread(averaged[name])) for name in noisy}


def crystals():
    random, clean = np.random.default_rng(0), {f"crystal{seed}.tif": crystal(384, seed) for seed in range(4)}
    return {name: (np.uint16(PHOTON * random.poisson(each / PHOTON)), each) for name, each in clean.items()}


def gains(pictures):
    """Of the preset over plain `denoise`, for each picture, and which network it kept."""
    with tempfile.TemporaryDirectory() as name:
        (images := Path(name, "images")).mkdir()
        for file, (noisy, _) in pictures.items():
            tifffile.imwrite(images / file, noisy)
        run = subprocess.run([*SPARSELOOM, "run", "--preset", "microscopy"], cwd=name, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        restored, (record,) = (
            Path(name, "results/by-name/microscopy/restored"),
            Path(name).glob("*/train_lista/*/record.json"),
        )
        found = [
            psnr(clean, tifffile.imread(restored / file)) - psnr(clean, denoise(noisy))
            for file, (noisy, clean) in pictures.items()
        ]
        return found, read_json(record)["reason"]


def main():
    for label, pictures in (("confocal", confocal()), ("simulated crystals", crystals())):
        found, reason = gains(pictures)
        print(
            f"{label:<20} over plain denoise: mean {np.mean(found):+.2f} dB, least {min(found):+.2f} dB. {reason}",
            flush=True,
        )
